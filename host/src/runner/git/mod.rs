//! Git sources: resolving a reference, and checking out a commit with its submodules.

mod cli;
#[cfg(test)]
mod fuzz;
mod logins;
mod remote;
mod repository;
mod submodules;

use std::path::{Path, PathBuf};

use self::cli::fetch;
pub use self::cli::{list, ls_remote};
pub use self::logins::Logins;
pub use self::remote::{Advertisement, ResolveError, advertise, resolve};
pub use self::repository::{Auth, Reference, Repository, identity};
use super::engine::{Console, Error};
use super::folder;
use crate::api::stack::footprint::Listing;

/// How many submodules a source may have, at any depth.
const MAX_SUBMODULES: usize = 200;

/// Puts the files of a commit and of its submodules in `destination`, and returns the commit's id,
/// its listing and its author. `logins` have the credentials for submodules on other servers.
///
/// Fails unless every file is there, because an engine destroys what a missing file declared.
pub async fn checkout(
    repository: &Repository,
    reference: &Reference,
    logins: &[Repository],
    destination: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<(String, Listing, Option<String>), Error> {
    let top = fetch(repository, reference, destination, scratch, console).await?;
    let mut parents = vec![(repository.clone(), PathBuf::new(), top.submodules)];
    let mut count = 0;
    while let Some((parent, folder, listed)) = parents.pop() {
        count += listed.len();
        if count > MAX_SUBMODULES {
            return Err(folder::Error::TooLarge(format!("{MAX_SUBMODULES} submodules")).into());
        }
        for submodule in listed {
            let path = folder.join(&submodule.path);
            let (commit, target) = (Reference::Commit(submodule.commit), destination.join(&path));
            let routes = submodule.url.map(|url| submodules::routes(&parent, &url));
            let mut fetched = Err(Error::misconfigured(".gitmodules gives no URL for it"));
            for route in with_logins(routes.unwrap_or_default(), logins) {
                let found = fetch(&route, &commit, &target, scratch, console).await;
                fetched = found.map(|it| (route, path.clone(), it.submodules));
                if fetched.is_ok() {
                    break;
                }
            }
            let context = format!("cannot fetch the submodule {}", path.display());
            parents.push(fetched.map_err(|error| error.context(&context))?);
        }
    }
    Ok((top.commit, top.files, top.author))
}

/// Adds a way to each of these repositories with each login that is for its server.
fn with_logins(mut routes: Vec<Repository>, logins: &[Repository]) -> Vec<Repository> {
    for route in routes.clone() {
        let fitting = logins.iter().filter(|login| login.logs_in_to(&route));
        routes.extend(fitting.map(|login| Repository {
            url: route.url.clone(),
            auth: login.auth.clone(),
        }));
    }
    routes
}

//! Git sources: resolving a reference, and checking out a commit with its submodules.

mod cli;
mod remote;
mod repository;
mod submodules;

use std::path::{Path, PathBuf};

use self::cli::fetch;
pub use self::cli::ls_remote;
pub use self::remote::{ResolveError, resolve};
pub use self::repository::{Auth, Reference, Repository};
pub use self::submodules::identity;
use super::engine::{Console, Error};
use super::folder;

/// How many submodules a source may have, at any depth.
const MAX_SUBMODULES: usize = 200;

/// Puts the files of a commit and of its submodules in `destination`, and returns the commit's id.
///
/// Fails unless every file is there, because an engine destroys what a missing file declared.
pub async fn checkout(
    repository: &Repository,
    reference: &Reference,
    destination: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<String, Error> {
    let (commit, listed) = fetch(repository, reference, destination, scratch, console).await?;
    let mut parents = vec![(repository.clone(), PathBuf::new(), listed)];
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
            for route in routes.unwrap_or_default() {
                let found = fetch(&route, &commit, &target, scratch, console).await;
                fetched = found.map(|(_, listed)| (route, path.clone(), listed));
                if fetched.is_ok() {
                    break;
                }
            }
            let context = format!("cannot fetch the submodule {}", path.display());
            parents.push(fetched.map_err(|error| error.context(&context))?);
        }
    }
    match submodules::lfs_pointer(destination)? {
        Some(path) => Err(Error::misconfigured(format!(
            "{} is in Git LFS, which is not fetched, so the source is incomplete: commit the file itself",
            path.display()
        ))),
        None => Ok(commit),
    }
}

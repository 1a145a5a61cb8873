//! Checks a commit out with the image's `git`. No credential reaches its arguments or the log.

mod remote;
mod repository;
mod submodules;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Url;

pub use self::remote::{ResolveError, resolve};
use self::repository::is_commit;
pub use self::repository::{Auth, Reference, Repository};
use self::submodules::Submodule;
pub use self::submodules::identity;
use super::engine::process::Program;
use super::engine::{Console, Error};
use super::folder::{self, cannot};

/// How many submodules a source may have, at any depth.
const MAX_SUBMODULES: usize = 200;

/// Puts the files of a commit and of its submodules in `destination`, and returns the commit's id.
///
/// It fails unless all are there: to an engine, a file that is missing has been removed.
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
            let (path, commit) = (
                folder.join(&submodule.path),
                Reference::Commit(submodule.commit),
            );
            let mut fetched = Err(Error::misconfigured(".gitmodules gives no URL for it"));
            for route in submodule
                .url
                .iter()
                .flat_map(|url| submodules::routes(&parent, url))
            {
                let found =
                    fetch(&route, &commit, &destination.join(&path), scratch, console).await;
                fetched = found.map(|(_, listed)| (route, path.clone(), listed));
                if fetched.is_ok() {
                    break;
                }
            }
            let context = format!("cannot fetch the submodule {}", path.display());
            parents.push(fetched.map_err(|error| error.after(&context))?);
        }
    }
    match submodules::lfs_pointer(destination)? {
        Some(path) => Err(Error::misconfigured(format!(
            "{} is in Git LFS, which is not fetched, so the source is not whole: commit the file itself",
            path.display()
        ))),
        None => Ok(commit),
    }
}

/// Checks one repository out. Returns the commit's id, and the submodules that it names.
async fn fetch(
    repository: &Repository,
    reference: &Reference,
    destination: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<(String, Vec<Submodule>), Error> {
    let name = reference.name().map_err(Error::misconfigured)?;
    let mut git = Git::open(repository, scratch, console)?;
    folder::create(destination)?;
    git.program.set("GIT_DIR", git.folder.join("repository"));
    git.program.set("GIT_WORK_TREE", destination);
    let call = |args: &[&str]| git.program.call(args);
    call(&["init", "--quiet"]).succeed().await?;

    let fetch = ["fetch", "--quiet", "--no-tags"];
    let shallow = call(&fetch).args(["--depth=1", "--", &repository.url, &name]);
    let fetched = match (shallow.succeed().await, reference) {
        (Ok(_), _) => "FETCH_HEAD",
        // Some servers give out only what a branch or tag points at.
        (Err(_), Reference::Commit(id)) => {
            let all = [
                "--",
                &repository.url,
                "refs/heads/*:refs/all/*",
                "refs/tags/*:refs/tags/*",
            ];
            call(&fetch).args(all).succeed().await?;
            id
        }
        (Err(error), _) if error.to_string().contains("couldn't find remote ref") => {
            return Err(missing(reference));
        }
        (Err(error), _) => return Err(error),
    };
    let parse = call(&[
        "rev-parse",
        "--quiet",
        "--verify",
        &format!("{fetched}^{{commit}}"),
    ]);
    let commit = String::from_utf8_lossy(&parse.captured().finish().await?.captured)
        .trim()
        .to_owned();
    if commit.is_empty() {
        return Err(missing(reference));
    }
    call(&["checkout", "--quiet", "--force", "--detach", &commit])
        .succeed()
        .await?;
    console.say(&format!("Checked out {commit}"));

    let index = call(&["ls-files", "--stage", "-z"])
        .captured()
        .succeed()
        .await?;
    let settings = call(&["config", "--list", "-z", "--blob", "HEAD:.gitmodules"]);
    let settings = settings.quiet().finish().await?.captured;
    let listed = submodules::list(
        &String::from_utf8_lossy(&index),
        &String::from_utf8_lossy(&settings),
    );
    Ok((commit, listed))
}

/// The commit that a reference names now. Unlike [`resolve`], it speaks SSH too.
pub async fn ls_remote(
    repository: &Repository,
    reference: &Reference,
    scratch: &Path,
    console: &Console,
) -> Result<String, Error> {
    let name = reference.name().map_err(Error::misconfigured)?;
    if let Reference::Commit(_) = reference {
        return Ok(name);
    }
    let git = Git::open(repository, scratch, console)?;
    let call = git
        .program
        .call(&["ls-remote", "--", &repository.url, &name, &peeled(&name)]);
    let listing = call.captured().succeed().await?;
    find(String::from_utf8_lossy(&listing).lines(), &name).ok_or_else(|| missing(reference))
}

/// The commit of a name, from lines of an id and a name. An annotated tag has two such lines.
fn find<'a>(lines: impl Iterator<Item = &'a str>, name: &str) -> Option<String> {
    let peeled = peeled(name);
    let pairs = lines.filter_map(|line| line.trim_end().split_once([' ', '\t']));
    let matches =
        pairs.filter(|&(id, listed)| (listed == name || listed == peeled) && is_commit(id));
    matches
        .max_by_key(|(_, listed)| listed.len())
        .map(|(id, _)| id.to_owned())
}

/// `git`, able to reach one repository. Its folder goes with it, so the Stack's code finds no key.
struct Git {
    program: Program,
    folder: PathBuf,
}

impl Git {
    fn open(repository: &Repository, scratch: &Path, console: &Console) -> Result<Self, Error> {
        repository.check().map_err(Error::misconfigured)?;
        let folder = scratch.join("git");
        folder::create(&folder)?;
        let mut git = Self {
            program: Program::new("git", &folder, scratch, console)?,
            folder,
        };
        git.program.set("GIT_ALLOW_PROTOCOL", "http:https:ssh");
        git.program.set("GIT_TERMINAL_PROMPT", "0");
        git.program.set("LC_ALL", "C");
        git.program.default_to("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        git.program.default_to("GIT_HTTP_LOW_SPEED_TIME", "120");
        git.configure(0, "init.defaultBranch", "main");

        if let Some((url, (username, token))) = repository.http_url().zip(repository.login()) {
            console.hide([token]);
            git.use_token(&url, username, token);
        } else if let Auth::Ssh { key, known_hosts } = &repository.auth {
            console.hide([key]);
            git.use_key(key, known_hosts)?;
        }
        Ok(git)
    }

    /// The helper answers only for this server, so a redirect cannot take the token elsewhere.
    fn use_token(&mut self, url: &Url, username: &str, token: &str) {
        let key = format!("credential.{}.helper", url.origin().ascii_serialization());
        let helper = r#"!f() { printf 'username=%s\npassword=%s\n' "$RUNWARDEN_GIT_USERNAME" "$RUNWARDEN_GIT_TOKEN"; }; f"#;
        self.configure(1, "credential.helper", "");
        self.configure(2, &key, helper);
        self.program.set("RUNWARDEN_GIT_USERNAME", username);
        self.program.set("RUNWARDEN_GIT_TOKEN", token);
    }

    fn use_key(&mut self, key: &str, known_hosts: &str) -> Result<(), folder::Error> {
        let files = [("key", key), ("known_hosts", known_hosts)];
        folder::write(
            &self.folder,
            files.map(|(name, text)| (name, format!("{}\n", text.trim()))),
        )?;
        let key = self.folder.join("key");
        std::fs::set_permissions(&key, PermissionsExt::from_mode(0o600))
            .map_err(cannot("protect", &key))?;
        self.program.set("RUNWARDEN_GIT_FOLDER", &self.folder);
        self.program.set(
            "GIT_SSH_COMMAND",
            r#"ssh -F /dev/null -i "$RUNWARDEN_GIT_FOLDER/key" -o IdentitiesOnly=yes \
               -o UserKnownHostsFile="$RUNWARDEN_GIT_FOLDER/known_hosts" -o GlobalKnownHostsFile=/dev/null \
               -o StrictHostKeyChecking=yes -o BatchMode=yes -o ConnectTimeout=60 -o ServerAliveInterval=30"#,
        );
        Ok(())
    }

    fn configure(&mut self, index: usize, key: &str, value: &str) {
        self.program.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        self.program
            .set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        self.program
            .set("GIT_CONFIG_COUNT", (index + 1).to_string());
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

fn missing(reference: &Reference) -> Error {
    Error::misconfigured(ResolveError::Missing(reference.clone()).to_string())
}

fn peeled(name: &str) -> String {
    format!("{name}^{{}}")
}

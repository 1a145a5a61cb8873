//! Runs the image's `git` on one repository. No credential appears in its arguments or in the log.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::remote::ResolveError;
use super::repository::{Auth, Reference, Repository, find_commit, peeled};
use super::submodules::{self, Submodule};
use crate::runner::engine::process::Program;
use crate::runner::engine::{Console, Error};
use crate::runner::folder::{self, cannot};

/// Checks out one repository, without its submodules. Returns the commit's id and those submodules.
pub async fn fetch(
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

    let (fetch, url) = (["fetch", "--quiet", "--no-tags"], &repository.url);
    let shallow = call(&fetch).args(["--depth=1", "--", url, &name]);
    let fetched = match (shallow.succeed().await, reference) {
        (Ok(_), _) => "FETCH_HEAD",
        // Some servers refuse to fetch by commit id, so fetch every branch and tag instead.
        (Err(_), Reference::Commit(id)) => {
            let all = ["refs/heads/*:refs/all/*", "refs/tags/*:refs/tags/*"];
            call(&fetch).args(["--", url]).args(all).succeed().await?;
            id
        }
        (Err(error), _) if error.to_string().contains("couldn't find remote ref") => {
            return Err(missing(reference));
        }
        (Err(error), _) => return Err(error),
    };
    let revision = format!("{fetched}^{{commit}}");
    let parse = call(&["rev-parse", "--quiet", "--verify", &revision]).captured();
    let commit = text(&parse.finish().await?.captured).trim().to_owned();
    if commit.is_empty() {
        return Err(missing(reference));
    }
    let checkout = call(&["checkout", "--quiet", "--force", "--detach", &commit]);
    checkout.succeed().await?;
    console.log(&format!("Checked out {commit}"));

    let index = call(&["ls-files", "--stage", "-z"]).captured();
    let index = text(&index.succeed().await?);
    let settings = call(&["config", "--list", "-z", "--blob", "HEAD:.gitmodules"]);
    let settings = text(&settings.quiet().finish().await?.captured);
    Ok((commit, submodules::list(&index, &settings)))
}

/// The commit that a reference points to now. Unlike [`super::resolve`], it also works over SSH.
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
    let command = ["ls-remote", "--", &repository.url, &name, &peeled(&name)];
    let listing = text(&git.program.call(&command).captured().succeed().await?);
    find_commit(listing.lines(), &name).ok_or_else(|| missing(reference))
}

/// `git`, with the credentials for one repository. Dropping it deletes its folder, so the Stack's
/// code cannot read the key.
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
        git.program.set_default("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        git.program.set_default("GIT_HTTP_LOW_SPEED_TIME", "120");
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

    /// The credential helper answers only for this server, so a redirect cannot send the token
    /// elsewhere.
    fn use_token(&mut self, url: &Url, username: &str, token: &str) {
        let key = format!("credential.{}.helper", url.origin().ascii_serialization());
        let helper = r#"!f() { printf 'username=%s\npassword=%s\n' "$RUNWARDEN_GIT_USERNAME" "$RUNWARDEN_GIT_TOKEN"; }; f"#;
        self.configure(1, "credential.helper", "");
        self.configure(2, &key, helper);
        self.program.set("RUNWARDEN_GIT_USERNAME", username);
        self.program.set("RUNWARDEN_GIT_TOKEN", token);
    }

    fn use_key(&mut self, key: &str, known_hosts: &str) -> Result<(), folder::Error> {
        for (name, text) in [("key", key), ("known_hosts", known_hosts)] {
            folder::write_file(&self.folder, name, format!("{}\n", text.trim()))?;
        }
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
        let program = &mut self.program;
        program.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        program.set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        program.set("GIT_CONFIG_COUNT", (index + 1).to_string());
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

fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).into_owned()
}

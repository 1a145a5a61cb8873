//! Checks a commit out with the image's `git`. No credential reaches its arguments or the log.

mod remote;

use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::{Deserialize, Serialize};

pub use self::remote::{ResolveError, resolve};
use super::engine::process::Program;
use super::engine::{Console, Error};
use super::folder::{self, cannot};

/// A remote repository.
#[derive(Clone, Default)]
pub struct Repository {
    /// `https://…`, `http://…`, `ssh://…` or `user@host:path`.
    pub url: String,
    /// How to prove who we are.
    pub auth: Auth,
}

/// Credentials for a repository.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Auth {
    /// It is public.
    #[default]
    None,
    /// A token or password, for HTTP.
    Token {
        /// Whose it is. Most servers accept any name with a token.
        username: Option<String>,
        /// The token.
        token: String,
    },
    /// A private key, for SSH.
    Ssh {
        /// The key, with no passphrase.
        key: String,
        /// The server's public keys, in `known_hosts` form. No other server is trusted.
        known_hosts: String,
    },
}

/// What to check out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reference {
    /// The repository's default branch.
    #[default]
    Default,
    /// A branch.
    Branch(String),
    /// A tag.
    Tag(String),
    /// A commit, by its full id.
    Commit(String),
}

/// Puts the files of a commit in `destination`, without submodules, and returns the commit's id.
pub async fn checkout(
    repository: &Repository,
    reference: &Reference,
    destination: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<String, Error> {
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
    Ok(commit)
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

impl Repository {
    /// Whether [`resolve`] can ask it.
    pub fn is_http(&self) -> bool {
        self.http_url().is_some()
    }

    /// Says what is wrong with the URL, or with the credentials for such a URL.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_ssh = self.url.starts_with("ssh://") || is_scp_like(&self.url);
        match &self.auth {
            _ if Url::parse(&self.url).is_ok_and(|url| url.password().is_some()) => {
                Err("the git URL holds a password: give it as a token from a Secret instead")
            }
            _ if !is_ssh && !self.is_http() => {
                Err("the git URL must be https://…, http://…, ssh://… or user@host:path")
            }
            Auth::Ssh { .. } if !is_ssh => Err("an SSH key needs an SSH URL"),
            Auth::Ssh { known_hosts, .. } if known_hosts.trim().is_empty() => Err(
                "SSH needs the server's public keys as known hosts: `ssh-keyscan HOST` prints them",
            ),
            Auth::None | Auth::Token { .. } if is_ssh => {
                Err("an SSH URL needs a private key and known hosts")
            }
            _ => Ok(()),
        }
    }

    fn http_url(&self) -> Option<Url> {
        Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    /// The name and password for HTTP. A Secret made from a file often ends in a newline.
    fn login(&self) -> Option<(&str, &str)> {
        let Auth::Token { username, token } = &self.auth else {
            return None;
        };
        Some((
            username.as_deref().map_or("x-access-token", str::trim),
            token.trim(),
        ))
    }
}

impl Reference {
    /// What a server calls it, or why no server could.
    pub fn name(&self) -> Result<String, String> {
        let is_valid = |name: &str| {
            let forbidden = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
            !name.is_empty() && !name.contains(forbidden) && !name.contains("..")
        };
        match self {
            Self::Default => Ok("HEAD".into()),
            Self::Branch(name) if is_valid(name) => Ok(qualified("refs/heads/", name)),
            Self::Tag(name) if is_valid(name) => Ok(qualified("refs/tags/", name)),
            Self::Commit(id) if is_commit(id) => Ok(id.to_ascii_lowercase()),
            Self::Commit(_) => Err(format!(
                "{self} is not a full commit id: give all 40 digits"
            )),
            _ => Err(format!("{self} is not a name that git allows")),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default branch"),
            Self::Branch(name) => write!(f, "branch {name:?}"),
            Self::Tag(name) => write!(f, "tag {name:?}"),
            Self::Commit(id) => write!(f, "commit {id:?}"),
        }
    }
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

fn qualified(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", name.strip_prefix(prefix).unwrap_or(name))
}

fn peeled(name: &str) -> String {
    format!("{name}^{{}}")
}

fn is_commit(id: &str) -> bool {
    id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_scp_like(url: &str) -> bool {
    url.split_once(':').is_some_and(|(login, path)| {
        login.contains('@') && !login.contains('/') && !login.starts_with('-') && !path.is_empty()
    })
}

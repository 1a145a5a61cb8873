//! A repository, its credentials and its references, and what makes them valid.

use std::fmt;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::{Deserialize, Serialize};

/// A remote repository.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    /// `https://…`, `http://…`, `ssh://…` or `user@host:path`.
    pub url: String,
    /// The credentials.
    pub auth: Auth,
}

/// Credentials for a repository.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Auth {
    /// The repository is public.
    #[default]
    None,
    /// A token or password, for HTTP.
    Token {
        /// The user name. Most servers accept any name with a token.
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
    /// Any reference, by its name from `refs/`.
    Full(String),
}

impl Repository {
    /// Whether [`super::resolve`] can ask it.
    pub fn is_http(&self) -> bool {
        self.http_url().is_some()
    }

    /// Fails if the URL is invalid, or if the credentials do not suit its protocol.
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

    pub(super) fn http_url(&self) -> Option<Url> {
        Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    /// The name and password for HTTP. A Secret made from a file often ends in a newline.
    pub(super) fn login(&self) -> Option<(String, &str)> {
        let Auth::Token { username, token } = &self.auth else {
            return None;
        };
        let url = self.http_url()?;
        let in_url = percent_decode_str(url.username()).decode_utf8_lossy();
        let names = [username.as_deref().unwrap_or_default().trim(), &in_url];
        let username = names.into_iter().find(|name| !name.is_empty());
        Some((username.unwrap_or("x-access-token").into(), token.trim()))
    }

    /// Whether its credentials are for the server of another repository, and suit that one's protocol.
    pub(super) fn logs_in_to(&self, other: &Self) -> bool {
        match (self.http_url(), other.http_url()) {
            (Some(ours), Some(theirs)) => ours.origin() == theirs.origin(),
            (None, None) => host(&self.url) == host(&other.url),
            _ => false,
        }
    }
}

impl Reference {
    /// The name to ask a server for, or why the reference is invalid.
    pub fn name(&self) -> Result<String, String> {
        let is_valid = |name: &str| {
            let forbidden = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
            !name.is_empty() && !name.contains(forbidden) && !name.contains("..")
        };
        match self {
            Self::Default => Ok("HEAD".into()),
            Self::Branch(name) if is_valid(name) => Ok(qualified("refs/heads/", name)),
            Self::Tag(name) if is_valid(name) => Ok(qualified("refs/tags/", name)),
            Self::Full(name) if is_valid(name) && name.starts_with("refs/") => Ok(name.clone()),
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
            Self::Full(name) => write!(f, "reference {name:?}"),
        }
    }
}

/// Finds a reference's commit in lines of an id and a name. An annotated tag has two lines, and the
/// peeled one wins.
pub(super) fn find_commit<'a>(lines: impl Iterator<Item = &'a str>, name: &str) -> Option<String> {
    let peeled = peeled(name);
    let pairs = lines.filter_map(|line| line.trim_end().split_once([' ', '\t']));
    let matches =
        pairs.filter(|&(id, listed)| (listed == name || listed == peeled) && is_commit(id));
    matches
        .max_by_key(|(_, listed)| listed.len())
        .map(|(id, _)| id.to_owned())
}

/// The name under which a server lists the commit that an annotated tag points to.
pub(super) fn peeled(name: &str) -> String {
    format!("{name}^{{}}")
}

/// Splits a URL into its server, with the separator, and the repository's path.
pub(super) fn split(url: &str) -> (&str, &str) {
    let end = match url.split_once("://") {
        Some((scheme, rest)) => rest.find('/').map(|at| scheme.len() + 3 + at),
        None => url.find(':'),
    };
    url.split_at(end.map_or(url.len(), |at| at + 1))
}

pub(super) fn host(url: &str) -> Option<String> {
    let server = split(url).0.trim_end_matches(':');
    let server = if url.contains("://") {
        server.to_owned()
    } else {
        format!("ssh://{server}")
    };
    Some(Url::parse(&server).ok()?.host_str()?.to_lowercase())
}

/// The host and path of a repository, which are the same for its HTTP and SSH URLs.
pub fn identity(url: &str) -> String {
    let path = split(url).1.trim_matches('/');
    format!(
        "{}/{}",
        host(url).unwrap_or_default(),
        path.trim_end_matches(".git")
    )
}

fn qualified(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", name.strip_prefix(prefix).unwrap_or(name))
}

fn is_commit(id: &str) -> bool {
    id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_scp_like(url: &str) -> bool {
    url.split_once(':').is_some_and(|(login, path)| {
        login.contains('@') && !login.contains('/') && !login.starts_with('-') && !path.is_empty()
    })
}

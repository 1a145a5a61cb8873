//! Asks a git server over HTTP which commit a branch or tag points to, without the `git` program.

use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Client, Response, StatusCode, Url};

use super::repository::{Reference, Repository, find_commit};
use crate::size::Size;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_LISTING: Size = Size::mib(32);

/// Why a reference could not be resolved. No variant quotes the server, because a tenant chose it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    /// The URL, the credentials or the reference could never work.
    #[error("{0}")]
    Invalid(String),
    /// The server answered, and does not list the reference.
    #[error("the git repository has no {0}")]
    Missing(Reference),
    /// The server refused the credentials, or has no such repository.
    #[error("the git server answered {0}: check the URL and the token")]
    Refused(StatusCode),
    /// The server sends its clients to another, which must not get the credentials.
    #[error(
        "the git server redirects to another address: use the URL that `git ls-remote` says it is redirected to, or check the token if that is a sign-in page"
    )]
    Moved,
    /// There was no usable answer. Asking again may help.
    #[error("cannot list the git repository: {0}")]
    Unavailable(String),
}

/// The commit that a reference points to now. A commit id is returned without a request.
pub async fn resolve(
    client: &Client,
    repository: &Repository,
    reference: &Reference,
) -> Result<String, ResolveError> {
    (repository.check()).map_err(|why| ResolveError::Invalid(why.into()))?;
    let name = reference.name().map_err(ResolveError::Invalid)?;
    if let Reference::Commit(_) = reference {
        return Ok(name);
    }
    advertise(client, repository).await?.find(reference)
}

/// Asks a server for all of a repository's references.
pub async fn advertise(
    client: &Client,
    repository: &Repository,
) -> Result<Advertisement, ResolveError> {
    let invalid = |why: &str| ResolveError::Invalid(why.into());
    repository.check().map_err(invalid)?;
    let url = repository.http_url();
    let mut url = url.ok_or_else(|| invalid("only a Job can reach a git server over SSH"))?;
    url.set_path(&format!("{}/info/refs", url.path().trim_end_matches('/')));
    url.set_query(Some("service=git-upload-pack"));

    // The client would send a name in the URL as a second login.
    let _ = url.set_username("");

    let response = request(client, url, repository).await?;
    read(response).await.map(Advertisement)
}

/// What a server has listed of a repository's references.
pub struct Advertisement(Vec<u8>);

impl Advertisement {
    /// The commit that a branch or tag pointed to.
    pub fn find(&self, reference: &Reference) -> Result<String, ResolveError> {
        let name = reference.name().map_err(ResolveError::Invalid)?;
        let not_git = || ResolveError::Unavailable("the response is not from a git server".into());
        let lines = packets(&self.0).ok_or_else(not_git)?;
        let commit = find_commit(lines.into_iter(), &name);
        commit.ok_or_else(|| ResolveError::Missing(reference.clone()))
    }
}

/// Follows redirects on the same server, as when a repository is renamed or its URL lacks `.git`.
async fn request(
    client: &Client,
    mut url: Url,
    repository: &Repository,
) -> Result<Response, ResolveError> {
    for _ in 0..MAX_REDIRECTS {
        // Some servers speak git's protocol only to a user agent that starts with `git/`.
        let request = client
            .get(url.clone())
            .header("User-Agent", "git/runwarden");
        let request = match repository.login() {
            Some((username, token)) => request.basic_auth(username, Some(token)),
            None => request,
        };
        let response = request.timeout(TIMEOUT).send().await.map_err(unavailable)?;
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let location = response.headers().get(LOCATION);
        match location.and_then(|it| url.join(it.to_str().ok()?).ok()) {
            Some(next) if next.origin() == url.origin() => url = next,
            _ => break,
        }
    }
    Err(ResolveError::Moved)
}

async fn read(response: Response) -> Result<Vec<u8>, ResolveError> {
    match response.status() {
        StatusCode::OK => {}
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            return Err(ResolveError::Refused(status));
        }
        status => {
            let why = format!("the server answered {status}");
            return Err(ResolveError::Unavailable(why));
        }
    }
    let why = || format!("its references take more than {MAX_LISTING}; name a commit");
    let body = crate::http::body(response, MAX_LISTING)
        .await
        .map_err(unavailable)?;
    body.ok_or_else(|| ResolveError::Unavailable(why()))
}

/// The pkt-lines of a reference advertisement; `None` if it is incomplete. Each line starts with
/// its length in four hex digits.
fn packets(mut rest: &[u8]) -> Option<Vec<&str>> {
    let mut lines = Vec::new();
    let mut flushes = 0;
    while flushes < 2 {
        let length = usize::from_str_radix(str::from_utf8(rest.get(..4)?).ok()?, 16).ok()?;
        if length == 0 {
            flushes += 1;
        } else {
            // The first reference is followed by a NUL and the server's capabilities.
            let line = rest.get(4..length)?.split(|&byte| byte == 0).next()?;
            lines.extend(str::from_utf8(line).ok());
        }
        rest = &rest[length.max(4)..];
    }
    (lines.first()?.trim_end() == "# service=git-upload-pack").then_some(lines)
}

fn unavailable(error: reqwest::Error) -> ResolveError {
    ResolveError::Unavailable(format!("{:#}", anyhow::Error::from(error.without_url())))
}

#[cfg(test)]
mod fuzz {
    use super::*;
    use crate::fuzz::fuzz;

    #[test]
    fn a_listing_gives_a_whole_commit_and_is_refused_if_it_is_cut_short() {
        let id = "a1".repeat(20);
        let listing = format!(
            "001e# service=git-upload-pack\n00000037{id} HEAD\0thin\n003c{id} refs/tags/v^{{}}\n0000"
        );
        fuzz(&[listing], |bytes| {
            let lines = packets(bytes)?;
            for end in (0..bytes.len()).step_by(bytes.len() / 64 + 1) {
                assert!(packets(&bytes[..end]).is_none_or(|fewer| fewer == lines));
            }
            let commit = find_commit(lines.into_iter(), "refs/tags/v")?;
            assert!(Reference::Commit(commit).name().is_ok());
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_is_cut_short_does_not_say_that_a_branch_is_gone() {
        let whole = format!(
            "001e# service=git-upload-pack\n00000034{} HEAD\0x\n0000",
            "a".repeat(40)
        );
        assert_eq!(packets(whole.as_bytes()).unwrap().len(), 2);
        for end in 0..whole.len() {
            assert_eq!(packets(&whole.as_bytes()[..end]), None, "{end}");
        }
        assert_eq!(packets(b"<html>Sign in</html>"), None);
        assert_eq!(packets(b"0003"), None);
    }
}

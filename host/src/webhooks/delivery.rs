//! Checks a delivery's signature, and finds what it says to look at.

use std::time::Duration;

use axum::http::HeaderMap;
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lifecycle::hex;
use crate::runner::git;

/// Where GitHub, Gitea, GitLab and Bitbucket give a repository's addresses.
const ADDRESSES: [&str; 8] = [
    "/repository/clone_url",
    "/repository/ssh_url",
    "/repository/html_url",
    "/project/git_http_url",
    "/project/git_ssh_url",
    "/repository/links/html/href",
    "/repository/links/clone/0/href",
    "/repository/links/clone/1/href",
];
/// A delivery about a push or a pull request has one of these. One about a comment or a status, such
/// as the operator's own, has none.
const NEWS: [&str; 6] = [
    "/ref",
    "/push",
    "/changes/0/ref",
    "/pull_request",
    "/pullrequest",
    "/object_attributes/source_branch",
];
const LONGEST_CUE: usize = 300;

/// Who a delivery says that it is from.
#[derive(Clone, Copy)]
pub enum Source {
    Git,
    Hcp,
}

/// Something to look at now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cue {
    /// By its [`git::identity`], in lower case.
    Repository(String),
    /// By its id.
    Workspace(String),
}

impl Cue {
    /// The least time between two looks at the same thing.
    pub fn gap(&self) -> Duration {
        match self {
            Self::Repository(_) => Duration::from_secs(2),
            Self::Workspace(_) => Duration::from_millis(500),
        }
    }
}

impl Source {
    pub fn is_signed(self, headers: &HeaderMap, body: &[u8], key: &str) -> bool {
        let sign = |how| hex(hmac::sign(&hmac::Key::new(how, key.as_bytes()), body).as_ref());
        let has = |name: &str, expected: &str| {
            (headers.get(name))
                .is_some_and(|given| are_equal(given.as_bytes(), expected.as_bytes()))
        };
        match self {
            Self::Hcp => has("x-tfe-notification-signature", &sign(hmac::HMAC_SHA512)),
            Self::Git => {
                let signature = format!("sha256={}", sign(hmac::HMAC_SHA256));
                has("x-hub-signature-256", &signature)
                    || has("x-hub-signature", &signature)
                    || has("x-gitlab-token", key)
            }
        }
    }

    /// `None` if the body is not JSON. A delivery that only tests the address has no cue.
    pub fn cues(self, body: &[u8]) -> Option<Vec<Cue>> {
        // A form is what GitHub sends unless a person chooses JSON.
        let json: Value = match body.starts_with(b"payload=") {
            true => serde_json::from_str(&form_urlencoded::parse(body).next()?.1).ok()?,
            false => serde_json::from_slice(body).ok()?,
        };
        let text = |at: &&str| (json.pointer(at)?.as_str()).filter(|it| it.len() <= LONGEST_CUE);
        let mut cues: Vec<_> = match self {
            Self::Git if NEWS.iter().all(|at| json.pointer(at).is_none()) => Vec::new(),
            Self::Git => (ADDRESSES.iter().filter_map(text))
                .map(|url| Cue::Repository(git::identity(url).to_lowercase()))
                .collect(),
            Self::Hcp => (["/workspace_id", "/details/workspace_id"]
                .iter()
                .filter_map(text))
            .map(|id| Cue::Workspace(id.to_owned()))
            .collect(),
        };
        cues.dedup();
        Some(cues)
    }
}

fn are_equal(given: &[u8], expected: &[u8]) -> bool {
    subtle::ConstantTimeEq::ct_eq(given, expected).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_signed(source: Source, name: &'static str, value: &str) -> bool {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        source.is_signed(&headers, b"what do ya want for nothing?", "Jefe")
    }

    /// The key, the text and both digests are the second test case of RFC 4231.
    #[test]
    fn each_sender_has_its_own_signature() {
        let sha256 = "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
        let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
                      9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
        for (source, name, value) in [
            (Source::Git, "x-hub-signature-256", sha256),
            (Source::Git, "x-hub-signature", sha256),
            (Source::Git, "x-gitlab-token", "Jefe"),
            (Source::Hcp, "x-tfe-notification-signature", sha512),
        ] {
            assert!(is_signed(source, name, value), "{name}");
            assert!(
                !is_signed(source, name, &value[..value.len() - 1]),
                "{name}"
            );
            assert!(!is_signed(source, name, "") && !is_signed(source, "other", value));
        }
    }

    #[test]
    fn every_spelling_of_a_repository_is_one_cue() {
        for body in [
            r#"{"ref": "a", "repository": {"clone_url": "https://git.test/Acme/net.git", "ssh_url": "git@git.test:Acme/net.git"}}"#,
            r#"{"object_attributes": {"source_branch": "a"}, "project": {"git_ssh_url": "ssh://git@git.test:2222/acme/net.git"}}"#,
            "payload=%7B%22ref%22%3A1%2C%22repository%22%3A+%7B%22html_url%22%3A%22https%3A%2F%2Fgit.test%2Facme%2Fnet%22%7D%7D",
        ] {
            let cue = Cue::Repository("git.test/acme/net".into());
            assert_eq!(Source::Git.cues(body.as_bytes()), Some(vec![cue]), "{body}");
        }
        assert_eq!(Source::Hcp.cues(br#"{"workspace_id": null}"#), Some(vec![]));
        let comment = br#"{"comment": {}, "repository": {"clone_url": "https://git.test/a"}}"#;
        assert_eq!(Source::Git.cues(comment), Some(vec![]));
        assert_eq!(Source::Git.cues(b"<html>"), None);
    }
}

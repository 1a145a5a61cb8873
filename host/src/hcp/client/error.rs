//! What can go wrong with a request, and whether the server may have acted on it.

use std::error::Error as _;

use serde_json::Value;

use crate::lifecycle::{Condition, Reason};

/// A failed request. Its text holds no token, signed URL or response value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{request}: {failure}")]
pub struct Error {
    /// The method and path, or the name of the download.
    pub request: String,
    /// What happened to it.
    pub failure: Failure,
}

/// How a request failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The server answered with an error.
    #[error("HTTP {status}{}{text}", if text.is_empty() { "" } else { ": " })]
    Status {
        /// The HTTP status.
        status: u16,
        /// The server's message, shortened.
        text: String,
    },
    /// No connection was made, so nothing was sent.
    #[error("cannot connect: {0}")]
    Unreachable(String),
    /// The request may have arrived, but no whole reply did.
    #[error("no reply: {0}")]
    NoReply(String),
    /// The reply is not what the API describes.
    #[error("unusable reply: {0}")]
    Malformed(String),
    /// The request was never sent.
    #[error("not sent: {0}")]
    Unsent(&'static str),
}

impl Error {
    /// The failure of a [`Request`](super::Request) or of a download.
    pub fn new(request: impl ToString, failure: Failure) -> Self {
        let request = request.to_string();
        Self { request, failure }
    }

    /// The condition of an object that needed this request.
    pub fn condition(&self) -> Condition {
        if self.status() == Some(401) {
            let message = "The server rejects the token (HTTP 401).";
            Condition::stalled(Reason::TokenRejected, message).with_exit()
        } else if self.is_transient() {
            Condition::reconciling(Reason::BackendBusy, format!("{self}."))
        } else {
            Condition::stalled(Reason::BackendRefused, format!("{self}."))
        }
    }

    /// Like [`Error::condition`], but a denial says what the request `needs`, which the server never does.
    pub fn condition_needing(&self, needs: &str) -> Condition {
        if self.is_denied() {
            let message = format!("{self}. This needs {needs}.");
            return Condition::stalled(Reason::FeatureUnavailable, message);
        }
        self.condition()
    }

    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        match self.failure {
            Failure::Status { status, .. } => Some(status),
            _ => None,
        }
    }

    /// A 404, which means absent, hidden, forbidden, not paid for or not implemented.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }

    /// A 403 or a 404. The server answers with either when a token lacks a permission.
    pub fn is_denied(&self) -> bool {
        matches!(self.status(), Some(403 | 404))
    }

    /// Whether a create or a rename was refused for its name. Some servers say so with a 409.
    pub fn is_name_taken(&self) -> bool {
        self.mentions("already been taken") || self.status() == Some(409)
    }

    /// Whether the server's message contains `needle`, which must be lower case.
    pub fn mentions(&self, needle: &str) -> bool {
        matches!(&self.failure, Failure::Status { text, .. } if text.to_lowercase().contains(needle))
    }

    /// Whether the same request is likely to succeed later.
    pub fn is_transient(&self) -> bool {
        self.status()
            .is_none_or(|status| status >= 500 || matches!(status, 408 | 429))
    }

    /// Whether a write may have taken effect in spite of this error.
    pub fn may_have_happened(&self) -> bool {
        match self.failure {
            Failure::Status { status, .. } => status >= 500 || status == 408,
            Failure::NoReply(_) | Failure::Malformed(_) => true,
            Failure::Unreachable(_) | Failure::Unsent(_) => false,
        }
    }
}

impl Failure {
    /// Parses any of the API's error formats. Any other body comes from a proxy and may echo the
    /// request, so it is left out.
    pub(super) fn from_reply(status: u16, body: &[u8]) -> Self {
        let document: Value = serde_json::from_slice(body).unwrap_or_default();
        let errors = document["errors"].as_array().into_iter().flatten();
        let text = errors.filter_map(describe).collect::<Vec<_>>().join("; ");
        let text = text
            .chars()
            .filter(|c| !c.is_control())
            .take(LONGEST_TEXT)
            .collect();
        Self::Status { status, text }
    }

    /// Keeps only the position: serde's own message quotes the value, which may be a secret.
    pub fn from_json(error: &serde_json::Error) -> Self {
        let what = if error.is_data() {
            "unexpected content"
        } else {
            "invalid JSON"
        };
        Self::Malformed(format!(
            "{what} at line {}, column {}",
            error.line(),
            error.column()
        ))
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = match root {
            _ if error.is_timeout() => "timed out".to_owned(),
            Some(root) => root.to_string(),
            None => error.to_string(),
        };
        if error.is_connect() || error.is_builder() {
            Self::Unreachable(cause)
        } else {
            Self::NoReply(cause)
        }
    }
}

const LONGEST_TEXT: usize = 400;

fn describe(error: &Value) -> Option<String> {
    let text = error
        .as_str()
        .or(error["detail"].as_str())
        .or(error["title"].as_str())?;
    let field = error["source"]["pointer"]
        .as_str()
        .and_then(|path| path.rsplit('/').next());
    Some(match field {
        Some(field) if !field.is_empty() => format!("{text} ({field})"),
        _ => text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_error_shape_reads_as_one_line() {
        for (body, expected) in [
            (
                r#"{"errors":[{"status":"422","title":"invalid attribute","detail":"Name is taken","source":{"pointer":"/data/attributes/name"}}]}"#,
                "HTTP 422: Name is taken (name)",
            ),
            (
                r#"{"errors":[{"status":422,"title":"a"},{"title":"b"}]}"#,
                "HTTP 422: a; b",
            ),
            (r#"{"errors":["plain"]}"#, "HTTP 422: plain"),
            ("<html>Authorization: Bearer x</html>", "HTTP 422"),
            ("", "HTTP 422"),
        ] {
            assert_eq!(
                Failure::from_reply(422, body.as_bytes()).to_string(),
                expected
            );
        }
    }

    #[test]
    fn a_parse_error_does_not_quote_the_value() {
        let error = serde_json::from_str::<u8>(r#""canary""#).unwrap_err();
        assert!(!Failure::from_json(&error).to_string().contains("canary"));
    }
}

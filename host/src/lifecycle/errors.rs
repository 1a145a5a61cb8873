//! Makes a run's error text safe to show, and tells what kind of error it is.

use runwarden_sdk::{ErrorClass, RunError};

use super::redact::Redactor;
use super::text::cut;
pub use super::text::{printable, strip_escapes};

/// How many characters of error text are kept.
const MAX_TEXT: usize = 2000;

/// Phrases that give an error's class away, in lower case. The first class to match wins,
/// so the specific come before the general: a throttled call is often also a 403 or a timeout.
const CLASSES: &[(ErrorClass, &[&str])] = &[
    (
        ErrorClass::Locked,
        &[
            "acquiring the state lock",
            "is currently locked by",
            "another update is currently in progress",
        ],
    ),
    (
        ErrorClass::Throttled,
        &[
            "throttl",
            "rate exceeded",
            "rate limit",
            "ratelimit",
            "too many requests",
            "toomanyrequests",
            "requestlimitexceeded",
            "slowdown",
            "statuscode: 429",
            "status code: 429",
            "statuscode=429",
            "error 429",
            "http 429",
        ],
    ),
    (
        ErrorClass::Quota,
        &[
            "quota",
            "limitexceeded",
            "limit exceeded",
            "insufficientinstancecapacity",
            "insufficient capacity",
            "resource_exhausted",
            "resource_pool_exhausted",
        ],
    ),
    (
        ErrorClass::Denied,
        &[
            "prevent_destroy",
            "because it is protected",
            "deletion protection",
            "deletion_protection",
            "policy check failed",
            "violates plan",
        ],
    ),
    (
        ErrorClass::Auth,
        &[
            "accessdenied",
            "access denied",
            "unauthorized",
            "unauthenticated",
            "not authorized",
            "authorizationfailed",
            "forbidden",
            "permission denied",
            "expiredtoken",
            "token has expired",
            "invalidclienttokenid",
            "no valid credential",
            "invalid credentials",
            "authentication failed",
            "incorrect passphrase",
            "passphrase must be set",
        ],
    ),
    (
        ErrorClass::Network,
        &[
            "connection refused",
            "connection reset",
            "no such host",
            "i/o timeout",
            "tls handshake",
            "network is unreachable",
            "broken pipe",
            "unexpected eof",
            "service unavailable",
            "serviceunavailable",
            "bad gateway",
            "gateway timeout",
            "internal server error",
            "could not resolve host",
            "temporary failure in name resolution",
        ],
    ),
    (
        ErrorClass::Timeout,
        &[
            "timeout while",
            "timed out",
            "deadline exceeded",
            "timeout exceeded",
        ],
    ),
    (
        ErrorClass::Conflict,
        &[
            "already exists",
            "alreadyexists",
            "dependencyviolation",
            "in use",
            "resourceinuse",
            "notempty",
            "not empty",
            "conflict",
        ],
    ),
    (
        ErrorClass::Configuration,
        &[
            "unsupported argument",
            "unsupported attribute",
            "unsupported block type",
            "missing required",
            "reference to undeclared",
            "no value for required variable",
            "invalid value",
            "invalid reference",
            "invalid expression",
            "invalid resource type",
            "argument or block definition required",
            "unclosed configuration block",
            "syntax error",
        ],
    ),
];

/// The error fact for a run's error text, with these secret values taken out.
pub fn describe(text: &str, secrets: &Redactor) -> RunError {
    let text = secrets.redact(text);
    of_class(classify(&text), Some(cut(text.trim(), MAX_TEXT)))
}

/// The error fact for a failure whose class is known. `text` must hold no secret.
pub fn of_class(class: ErrorClass, text: Option<String>) -> RunError {
    let mut error = RunError::default();
    error.class = class;
    error.text = text;
    error
}

fn classify(text: &str) -> ErrorClass {
    // Engines wrap their messages, so a phrase may span lines.
    let text = text
        .to_lowercase()
        .replace('│', " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let matching = CLASSES
        .iter()
        .find(|(_, phrases)| phrases.iter().any(|phrase| text.contains(phrase)));
    matching.map_or(ErrorClass::Unknown, |(class, _)| *class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_classed_by_their_most_specific_phrase() {
        let cases = [
            (
                "api error ThrottlingException: Rate exceeded",
                ErrorClass::Throttled,
            ),
            (
                "403 Forbidden: API rate\n│ limit exceeded for user",
                ErrorClass::Throttled,
            ),
            (
                "VpcLimitExceeded: the maximum number of VPCs has been reached",
                ErrorClass::Quota,
            ),
            (
                "dial tcp: lookup example.test: no such host",
                ErrorClass::Network,
            ),
            (
                "timeout while waiting for state to become 'available'",
                ErrorClass::Timeout,
            ),
            (
                "AccessDenied: not authorized to perform s3:PutObject",
                ErrorClass::Auth,
            ),
            (
                "Error acquiring the state lock: conflict",
                ErrorClass::Locked,
            ),
            ("Error: Unsupported argument", ErrorClass::Configuration),
            ("instance i-0429 is sad", ErrorClass::Unknown),
        ];
        for (text, class) in cases {
            assert_eq!(describe(text, &Redactor::default()).class, class, "{text}");
        }
    }

    #[test]
    fn a_secret_at_the_cut_is_not_half_shown() {
        let text = format!("{}canary-value", "x".repeat(MAX_TEXT - 6));
        assert!(
            !describe(&text, &Redactor::new(["canary-value"]))
                .text
                .unwrap()
                .contains("canary")
        );
    }
}

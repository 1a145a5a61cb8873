//! Makes a run's error text safe to show, and tells what kind of error it is.

use std::collections::BTreeSet;

use runwarden_sdk::{ErrorClass, RunError};

/// How many characters of error text are kept.
const MAX_TEXT: usize = 2000;

/// A shorter value would match by chance, and blanking it would give it away.
const MIN_SECRET: usize = 4;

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
pub fn describe<S: AsRef<str>>(text: &str, secrets: &[S]) -> RunError {
    let text = redact(text, secrets);
    of_class(classify(&text), Some(cut(text.trim(), MAX_TEXT)))
}

/// The error fact for a failure whose class is known. `text` must hold no secret.
pub fn of_class(class: ErrorClass, text: Option<String>) -> RunError {
    let mut error = RunError::default();
    error.class = class;
    error.text = text;
    error
}

/// The text without terminal escapes, and with each secret blanked.
pub fn redact<S: AsRef<str>>(text: &str, secrets: &[S]) -> String {
    let text = strip_escapes(text);
    let mut hidden = vec![false; text.len()];
    for form in secrets.iter().flat_map(|secret| forms(secret.as_ref())) {
        // Marking first and blanking afterwards leaves nothing of secrets that overlap.
        text.match_indices(&form)
            .for_each(|(at, _)| hidden[at..at + form.len()].fill(true));
    }
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if !hidden[at] {
            shown.push(character);
        } else if at == 0 || !hidden[at - 1] {
            shown.push_str("[redacted]");
        }
    }
    shown
}

/// Someone else's text as one line of at most `max` characters, safe for a terminal.
pub fn printable(text: &str, max: usize) -> String {
    cut(
        &strip_escapes(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        max,
    )
}

/// The text without terminal escape sequences, or control characters other than newline and tab.
pub fn strip_escapes(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut plain = String::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        match character {
            '\x1b' => match rest.next() {
                Some('[') => {
                    rest.find(|c| ('@'..='~').contains(c));
                }
                Some(']') if rest.find(|c| matches!(c, '\x07' | '\x1b' | '\n')) == Some('\x1b') => {
                    rest.next();
                }
                _ => {}
            },
            '\n' | '\t' => plain.push(character),
            _ if character.is_control() || reorders(character) => {}
            _ => plain.push(character),
        }
    }
    plain
}

/// How a secret may show in a text that has lost its escapes: whole, as JSON, or line by line.
fn forms(secret: &str) -> BTreeSet<String> {
    let quoted = serde_json::to_string(secret.trim()).unwrap_or_default();
    let json = quoted.get(1..quoted.len().saturating_sub(1));
    let whole = strip_escapes(secret);
    [&whole, json.unwrap_or_default()]
        .into_iter()
        .chain(secret.lines())
        .chain(whole.lines())
        .map(|form| strip_escapes(form).trim().to_owned())
        .filter(|form| form.len() >= MIN_SECRET)
        .collect()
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

fn cut(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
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
            assert_eq!(describe::<&str>(text, &[]).class, class, "{text}");
        }
    }

    #[test]
    fn secrets_go_however_they_are_printed() {
        let secrets = ["hunter2-abc", "abc-overlap", "line one\nline \"two\"\n"];
        let text = "a \x1b[1mhunter2\x1b[0m-abc-overlap b line one\\nline \\\"two\\\" c line one d";
        assert_eq!(
            describe(text, &secrets).text.unwrap(),
            "a [redacted] b [redacted] c [redacted] d"
        );
    }

    #[test]
    fn a_secret_at_the_cut_is_not_half_shown() {
        let text = format!("{}canary-value", "x".repeat(MAX_TEXT - 6));
        assert!(
            !describe(&text, &["canary-value"])
                .text
                .unwrap()
                .contains("canary")
        );
    }

    #[test]
    fn printable_text_cannot_drive_a_terminal() {
        assert_eq!(
            printable("\x1b]0;title\x07a\x1b[2J\r\n\u{9b}b\u{202e} ünïcode", 7),
            "a b ünï…"
        );
    }
}

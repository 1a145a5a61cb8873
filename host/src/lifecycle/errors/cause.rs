//! Tells what caused one error, from its summary and detail alone.

use runwarden_sdk::ErrorClass;

use super::message::Message;
use super::signs::{Cause, SIGNS, Sign};

impl Cause {
    pub fn of(summary: &str, detail: &str) -> Self {
        let text = format!("{summary}\n{detail}");
        if text.contains("Lock Info:") && !summary.contains("releasing") {
            return Self::Locked;
        }
        let (summary, message) = (Message::new(summary), Message::new(&text));
        let shown = |sign: Sign, pattern: &str| match sign {
            Sign::Summary => summary.begins(pattern),
            Sign::Phrase => message.says(pattern),
            Sign::Code => message.codes.iter().any(|code| is_code(code, pattern)),
            Sign::Status => message.statuses.iter().any(|status| status == pattern),
        };
        let stray = |sign: Sign, pattern: &str| {
            sign == Sign::Code && (message.stray_codes.iter()).any(|code| is_code(code, pattern))
        };
        let cause = first(shown).or_else(|| first(stray));
        match cause.unwrap_or(Self::Unknown) {
            // The engines say this also when they cannot reach the lock, or may not take it.
            cause @ (Self::Forbidden | Self::Credentials | Self::Throttled | Self::Network) => {
                cause
            }
            _ if message.says("acquiring the state lock") => Self::Locked,
            cause => cause,
        }
    }

    pub fn class(self) -> ErrorClass {
        match self {
            Self::Configuration => ErrorClass::Configuration,
            Self::Denied => ErrorClass::Denied,
            Self::Forbidden | Self::Credentials => ErrorClass::Auth,
            Self::Quota => ErrorClass::Quota,
            Self::Conflict => ErrorClass::Conflict,
            Self::Locked => ErrorClass::Locked,
            Self::Throttled => ErrorClass::Throttled,
            Self::EventualConsistency => ErrorClass::EventualConsistency,
            Self::Timeout => ErrorClass::Timeout,
            Self::Network => ErrorClass::Network,
            Self::Unknown => ErrorClass::Unknown,
        }
    }
}

fn first(shown: impl Fn(Sign, &str) -> bool) -> Option<Cause> {
    let mut rows = SIGNS.iter();
    let row = rows.find(|(_, sign, patterns)| patterns.split(", ").any(|it| shown(*sign, it)));
    row.map(|(cause, ..)| *cause)
}

/// A `*` in the pattern stands for any letters. `Exception` and `Fault` at the end do not count.
fn is_code(code: &str, pattern: &str) -> bool {
    let code = (code
        .strip_suffix("exception")
        .or(code.strip_suffix("fault")))
    .unwrap_or(code);
    let same = |part: Option<&str>, wanted| part.is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    match pattern.split_once('*') {
        Some((start, end)) => {
            let tail = code.len().saturating_sub(end.len()).max(start.len());
            same(code.get(..start.len()), start) && same(code.get(tail..), end)
        }
        None => same(Some(code), pattern),
    }
}

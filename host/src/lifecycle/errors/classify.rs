//! Finds the cause of one error, from its summary and detail alone.

use super::message::Message;
use super::patterns::{Cause, PATTERNS, Part};

pub fn classify(summary: &str, detail: &str) -> Cause {
    let text = format!("{summary}\n{detail}");
    if text.contains("Lock Info:") && !summary.contains("releasing") {
        return Cause::Locked;
    }
    let (summary, message) = (Message::new(summary), Message::new(&text));
    let shown = |part: Part, pattern: &str| match part {
        Part::Summary => summary.begins(pattern),
        Part::Phrase => message.says(pattern),
        Part::Code => message.codes.iter().any(|code| is_code(code, pattern)),
        Part::Status => message.statuses.iter().any(|status| status == pattern),
    };
    let stray = |part: Part, pattern: &str| {
        part == Part::Code && (message.stray_codes.iter()).any(|code| is_code(code, pattern))
    };
    let cause = first(shown).or_else(|| first(stray));
    match cause.unwrap_or(Cause::Unknown) {
        // The engines also mention the lock when they cannot reach it, or lack permission to take
        // it.
        cause @ (Cause::Forbidden | Cause::Credentials | Cause::Throttled | Cause::Network) => {
            cause
        }
        _ if message.says("acquiring the state lock") => Cause::Locked,
        cause => cause,
    }
}

/// Whether any pattern is for this code.
pub fn is_known_code(code: &str) -> bool {
    let code = code.to_ascii_lowercase().replace('_', "");
    first(|part, pattern| part == Part::Code && is_code(&code, pattern)).is_some()
}

fn first(shown: impl Fn(Part, &str) -> bool) -> Option<Cause> {
    let mut rows = PATTERNS.iter();
    let row = rows.find(|(_, part, patterns)| patterns.split(", ").any(|it| shown(*part, it)));
    row.map(|(cause, ..)| *cause)
}

/// Whether a code matches a pattern, in which `*` stands for any letters. A final `Exception` or
/// `Fault` in the code is ignored.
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

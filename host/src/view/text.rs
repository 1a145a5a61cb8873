//! Helpers for text: cleaning, ages, counts and shell quoting.

use std::fmt::Display;

use runwarden_sdk::time::Timestamp;
use serde_json::Value;

use crate::cluster;
use crate::lifecycle::errors::{printable, strip_escapes};

/// Makes every string in a document safe to show. It removes terminal escapes, and line breaks
/// everywhere but in an error's `text`.
pub fn clean(document: &mut Value) {
    match document {
        Value::String(text) => *text = printable(text, usize::MAX),
        Value::Array(items) => items.iter_mut().for_each(clean),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| match value {
            Value::String(text) if key == "text" => *text = strip_escapes(text),
            other => clean(other),
        }),
        _ => {}
    }
}

/// The time since `then`, in one unit: `45s`, `12m`, `30h`, `9d`.
pub fn age(then: Timestamp) -> String {
    match cluster::now().since(then).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A number with its noun: `1 object`, `2 objects`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Joins alternatives: `a`, `a or b`, `a, b or c`.
pub fn alternatives(words: impl Iterator<Item = impl Display>) -> String {
    let words = Vec::from_iter(words.map(|word| word.to_string()));
    match words.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// Quotes a word, if necessary, so that it can be pasted into a shell.
pub fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@=,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn remote_text_can_neither_move_the_cursor_nor_forge_a_line() {
        let mut document = json!({
            "changes": [{"address": "a.b\n  + create  c.d\u{1b}[2K"}],
            "error": {"text": "one\n\u{1b}]0;title\u{7}two\r"},
        });
        clean(&mut document);
        assert_eq!(document["changes"][0]["address"], "a.b + create c.d");
        assert_eq!(document["error"]["text"], "one\ntwo");
    }

    #[test]
    fn alternatives_have_one_or() {
        let joined = [1, 2, 3].map(|count| alternatives(["a", "b", "c"].iter().take(count)));
        assert_eq!(joined, ["a", "a or b", "a, b or c"]);
    }

    #[test]
    fn a_word_that_a_shell_would_read_is_quoted() {
        assert_eq!(quoted("arn:aws:eks/prod-1"), "arn:aws:eks/prod-1");
        assert_eq!(quoted("it's $(this)"), r"'it'\''s $(this)'");
    }
}

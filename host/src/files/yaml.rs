//! The YAML reader for every file that users write.
//!
//! It accepts a byte-order mark, UTF-16, CRLF, comments, anchors and merge keys. An error gives the
//! file, the line and the likely fix.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error as Cause, MessageFormatter, UserMessageFormatter};

use crate::lifecycle::errors::printable;
use crate::size::Size;

/// The largest file that is read. It fits the manifest of a full ConfigMap.
pub const MAX_SIZE: Size = Size::mib(4);
/// How deep lists and maps may nest.
pub const MAX_DEPTH: usize = 48;
/// The most values in a file, with its aliases expanded.
const MAX_VALUES: usize = 250_000;
/// The most documents in a file.
const MAX_DOCUMENTS: usize = 1_000;
/// The most text in a file, with its aliases expanded.
const MAX_EXPANDED: Size = Size::mib(16);
/// The longest error message. A message may quote the file and be stored in a status field.
const MAX_MESSAGE: usize = 1_000;

/// An error in a file, shown as `file:line:column: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The file's name, as the user gave it.
    pub file: String,
    /// The line and column, counted from 1, where they are known.
    pub position: Option<(u64, u64)>,
    /// What is wrong, and the fix if one is known.
    pub message: String,
}

/// Reads every document of a file, skipping empty ones. `file` is only for messages.
pub fn documents<T: DeserializeOwned>(
    file: impl fmt::Display,
    bytes: impl AsRef<[u8]>,
) -> Result<Vec<T>, Error> {
    read(file, bytes.as_ref(), Dialect::Strict)
}

/// Like [`documents`], but reads booleans and octal numbers as kubectl does.
pub fn manifests<T: DeserializeOwned>(
    file: impl fmt::Display,
    bytes: impl AsRef<[u8]>,
) -> Result<Vec<T>, Error> {
    read(file, bytes.as_ref(), Dialect::Kubectl)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Strict,
    /// YAML 1.1, in which `yes` is true and `0400` is 256.
    Kubectl,
}

fn read<T: DeserializeOwned>(
    file: impl fmt::Display,
    bytes: &[u8],
    dialect: Dialect,
) -> Result<Vec<T>, Error> {
    let text = decode(&file, bytes)?;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_documents: MAX_DOCUMENTS,
            max_total_scalar_bytes: MAX_EXPANDED.bytes(),
            // Test files often merge one anchor into every case, which this ratio would refuse.
            enforce_alias_anchor_ratio: false,
        },
        // Otherwise `no` and `on` would silently become booleans in settings.
        strict_booleans: dialect == Dialect::Strict,
        legacy_octal_numbers: dialect == Dialect::Kubectl,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|cause| {
        let position = cause.location().map(|at| (at.line(), at.column()));
        let hint = position.and_then(|(line, _)| paste_hint(&text, line));
        let message = explain(&cause) + &hint.unwrap_or_default();
        Error {
            position,
            ..Error::new(&file, message)
        }
    })
}

/// Reads a file that holds one document, or none.
pub fn optional<T: DeserializeOwned>(
    file: impl fmt::Display,
    bytes: impl AsRef<[u8]>,
) -> Result<Option<T>, Error> {
    let mut documents = documents(&file, bytes)?;
    if let count @ 2.. = documents.len() {
        let message =
            format!("expected one document, found {count}; remove the `---` between them");
        return Err(Error::new(file, message));
    }
    Ok(documents.pop())
}

/// Reads a file that holds exactly one document.
pub fn one<T: DeserializeOwned>(
    file: impl fmt::Display,
    bytes: impl AsRef<[u8]>,
) -> Result<T, Error> {
    optional(&file, bytes)?.ok_or_else(|| Error::new(file, "the file is empty"))
}

/// The text of a file, including comments, as UTF-8 with LF line endings.
pub fn text(file: impl fmt::Display, bytes: &[u8]) -> Result<String, Error> {
    Ok(decode(file, bytes)?.replace("\r\n", "\n"))
}

/// Returns "did you mean `x`?" if one of `known` is close to `typed`. Otherwise lists all of
/// `known`.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let plain = |word: &str| word.to_lowercase().replace(['-', '_'], "");
    let typed = plain(typed);
    let known: Vec<&str> = known.into_iter().collect();
    let closest = known
        .iter()
        .filter(|word| typed.len() <= 2 * word.len())
        .map(|word| (strsim::damerau_levenshtein(&typed, &plain(word)), word))
        .filter(|(distance, word)| *distance <= (word.len() / 3).max(1))
        .min();
    match closest {
        Some((_, word)) => format!("did you mean `{word}`?"),
        None if known.is_empty() => "none is expected here".to_owned(),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}

impl Error {
    /// An error with no position in the file.
    pub fn new(file: impl fmt::Display, message: impl Into<String>) -> Self {
        Self {
            file: file.to_string(),
            position: None,
            message: printable(&message.into(), MAX_MESSAGE),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some((line, column)) => write!(f, "{}:{line}:{column}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// Checks the file's size and decodes it with [`super::text`].
fn decode(file: impl fmt::Display, bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    if bytes.len() > MAX_SIZE.bytes() {
        let message = format!("the file is larger than the limit of {MAX_SIZE}");
        return Err(Error::new(file, message));
    }
    super::text(bytes).map_err(|lossy| {
        let is_valid = |line: &&str| !line.contains(char::REPLACEMENT_CHARACTER);
        let line = lossy.lines().take_while(is_valid).count() + 1;
        Error::new(
            file,
            format!("line {line} is not UTF-8; save the file as UTF-8"),
        )
    })
}

fn explain(cause: &Cause) -> String {
    let unknown = |what: &str, typed: &str, known: &[&str]| {
        let hint = suggest(typed, known.iter().copied());
        format!("unknown {what} `{typed}`; {hint}")
    };
    match cause {
        Cause::AliasError { error, .. } | Cause::WithSnippet { error, .. } => explain(error),
        Cause::SerdeUnknownField {
            field, expected, ..
        } => unknown("key", field, expected),
        Cause::SerdeUnknownVariant {
            variant, expected, ..
        } => match variant.as_str() {
            "~" => format!("the value is missing; {}", suggest("", expected.clone())),
            typed => unknown("value", typed, expected),
        },
        Cause::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        Cause::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => {
                format!("nested deeper than the limit of {MAX_DEPTH} levels")
            }
            BudgetBreach::Documents { .. } => {
                format!("more documents than the limit of {MAX_DOCUMENTS}; split the file")
            }
            _ => expansion_message(),
        },
        Cause::AliasReplayLimitExceeded { .. } => expansion_message(),
        Cause::SerdeInvalidType {
            unexpected,
            expected,
            ..
        } => wrong_type(unexpected, expected),
        _ => UserMessageFormatter.format_message(cause).into_owned(),
    }
}

/// Rewords serde's type error without Rust's type names.
fn wrong_type(found: &str, expected: &str) -> String {
    let is_count = matches!(expected, "usize" | "u32" | "u64");
    let expected = if is_count { "a whole number" } else { expected };
    match found.strip_prefix("string ") {
        _ if found == "unit value" => format!("the value is missing; expected {expected}"),
        Some(text) if is_count => format!("expected {expected} with no quotes, found {text}"),
        _ => format!("expected {expected}, found {found}"),
    }
}

/// A hint about code fences, tabs or no-break spaces, if they could explain an error at `line`.
/// Copying from a web page or a chat often leaves them in a file.
fn paste_hint(text: &str, line: u64) -> Option<String> {
    (1..).zip(text.lines()).find_map(|(number, content)| {
        let indent = &content[..content.len() - content.trim_start().len()];
        let spaced = indent.contains('\u{a0}') || content.contains(":\u{a0}");
        match number == line {
            true if content.starts_with("```") => Some("; remove the lines with ```".to_owned()),
            true if indent.contains('\t') => Some("; indent with spaces".to_owned()),
            _ => spaced.then(|| format!("; line {number} has a no-break space, so retype it")),
        }
    })
}

fn expansion_message() -> String {
    format!(
        "with its aliases expanded, the file is over the limit of {MAX_VALUES} values or {MAX_EXPANDED}"
    )
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Sample {
        retry_limit: u32,
        note: String,
    }

    fn refusal(text: &str) -> String {
        one::<Value>("f.yaml", text).unwrap_err().to_string()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "retryLimit: 3\nnote: |\n  é\n  b\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            let marked = format!("\u{feff}{clean}");
            marked.encode_utf16().flat_map(unit).collect()
        };
        let variants = [
            clean.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{clean}").into_bytes(),
            format!("{}---\n{clean}---\n# end\n", "# note\n".repeat(100)).into_bytes(),
            "<<: &base {retryLimit: 3}\nnote: \"é\\nb\\n\"".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        let expected = Sample {
            retry_limit: 3,
            note: "é\nb\n".into(),
        };
        for variant in variants {
            assert_eq!(one::<Sample>("f.yaml", &variant).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        let latin1 = b"a: 1\r\n\r\nb: caf\xe9\r\n".to_vec();
        let lone_surrogate = b"\xff\xfea\0\n\0\n\0\0\xd8\n\0".to_vec();
        for bytes in [latin1, lone_surrogate] {
            assert_eq!(
                one::<Value>("f.yaml", bytes).unwrap_err().to_string(),
                "f.yaml: line 3 is not UTF-8; save the file as UTF-8"
            );
        }
    }

    #[test]
    fn a_misspelt_key_is_shown_with_its_line_and_the_likely_fix() {
        let error = one::<Sample>("f.yaml", "note: a\nretry_limt: 3").unwrap_err();
        assert_eq!(
            error.to_string(),
            "f.yaml:2:1: unknown key `retry_limt`; did you mean `retryLimit`?"
        );
    }

    #[test]
    fn what_pasting_leaves_behind_is_named() {
        for (text, fix) in [
            ("```yaml\nnote: a\n```", "remove the lines with ```"),
            ("# a\nnote:\u{a0}a", "line 2 has a no-break space"),
            ("note:\n\t- a", "indent with spaces"),
        ] {
            let error = one::<Sample>("f.yaml", text).unwrap_err().to_string();
            assert!(error.contains(fix), "{error}");
        }
    }

    #[test]
    fn words_that_old_yaml_took_for_booleans_stay_words() {
        let value: Value = one("f.yaml", "{country: no, on: true}").unwrap();
        assert_eq!(value, json!({"country": "no", "on": true}));
    }

    #[test]
    fn nothing_is_silently_dropped() {
        assert!(refusal("a: 1\na: 2").starts_with("f.yaml:2:1: duplicate"));
        assert!(refusal("a: 1\n---\na: 2").contains("found 2"));
    }

    #[test]
    fn files_beyond_the_limits_are_refused() {
        let deep = "[".repeat(MAX_DEPTH + 1) + &"]".repeat(MAX_DEPTH + 1);
        assert!(refusal(&deep).contains("limit of 48 levels"));
        assert!(refusal(&"#".repeat(MAX_SIZE.bytes() + 1)).contains("limit of 4 MiB"));

        let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for n in 1..12 {
            let aliases = vec![format!("*a{}", n - 1); 9].join(", ");
            laughs += &format!("a{n}: &a{n} [{aliases}]\n");
        }
        assert!(refusal(&laughs).contains("aliases expanded"));

        let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(99));
        assert!(refusal(&long).contains("aliases expanded"));
    }
}

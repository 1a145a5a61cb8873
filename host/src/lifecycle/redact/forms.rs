//! The forms in which a secret may reach a log: its parts, and their encodings.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::lifecycle::digest::{hex, sha256};

/// A shorter value would match by chance, and redacting those matches would reveal it.
pub const MIN_VALUE: usize = 4;
/// The same limit for one word of a value.
pub const MIN_WORD: usize = 8;
/// Where the `base64` command breaks its lines.
const BASE64_LINE: usize = 76;
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Only this many bytes of a value are encoded.
const MAX_ENCODED_BYTES: usize = 12 << 10;

/// Whether a value is too common to be a secret. To blank every open range would hide from policies
/// what they most often look for.
pub fn says_nothing(value: &str) -> bool {
    matches!(value, "" | "true" | "false" | "null" | "0.0.0.0/0" | "::/0") || is_pem_marker(value)
}

/// The parts that code commonly extracts from a value: its fields, its lines, its longer words, and
/// the text that it encodes.
pub fn parts(value: &str) -> Vec<String> {
    match serde_json::from_str(value) {
        Ok(json @ (Value::Object(_) | Value::Array(_) | Value::String(_))) => fields(&json),
        _ if value.contains('\n') => value.lines().map(str::to_owned).collect(),
        _ => (words(value).into_iter().map(str::to_owned))
            .chain(
                STANDARD
                    .decode(value)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok()),
            )
            .chain(percent_decode_str(value).decode_utf8().ok().map(Into::into))
            .filter(|part| part.len() >= MIN_WORD)
            .collect(),
    }
}

/// The parts of a value that no output may contain. That is all of it, except in a cloud's key
/// file, which also names the project and hosts that appear in every resource's id.
pub fn credentials(value: &str) -> Vec<String> {
    let is_secret = |name: &str| {
        ["key", "pass", "secret", "token"]
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    };
    match serde_json::from_str::<serde_json::Map<String, Value>>(value) {
        Ok(fields) if fields.contains_key("private_key") || fields.contains_key("clientSecret") => {
            let secret = fields.iter().filter(|(name, _)| is_secret(name));
            secret.map(|(_, value)| value.to_string()).collect()
        }
        _ => vec![value.to_owned()],
    }
}

/// The value as it is, and as JSON, Go and HCL write it between quotes.
pub fn quotations(value: &str) -> Vec<String> {
    let json = Value::from(value).to_string();
    let json = &json[1..json.len() - 1];
    let go = (json.replace('&', "\\u0026").replace('<', "\\u003c")).replace('>', "\\u003e");
    let hcl = json.replace("${", "$${").replace("%{", "%%{");
    let mut forms = vec![value.to_owned(), json.to_owned(), go, hcl];
    forms.dedup();
    forms
}

/// The value URL-encoded, in base64, in hex, hashed, and in upper and lower case.
pub fn encodings(value: &str) -> Vec<String> {
    let hash = sha256(value.as_bytes());
    let value = &value[..value.floor_char_boundary(MAX_ENCODED_BYTES)];
    let url = utf8_percent_encode(value, RESERVED_IN_URLS).to_string();
    let mut forms = vec![
        url.replace("%20", "+"),
        url,
        STANDARD.encode(value),
        hex(value.as_bytes()),
        hash,
    ];
    if value.len() >= MIN_WORD {
        forms.extend([value.to_uppercase(), value.to_lowercase()]);
        forms.extend(within_base64(value));
    }
    forms
}

fn is_pem_marker(line: &str) -> bool {
    line.starts_with("-----") && line.ends_with("-----") && !line.contains('\n') && line.len() < 50
}

fn fields(json: &Value) -> Vec<String> {
    match json {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(fields).collect(),
        Value::Object(members) => members.values().flat_map(fields).collect(),
        other => vec![other.to_string()],
    }
}

/// The words of a header, a URL or a setting, without the keys before `=` or `:`.
fn words(line: &str) -> Vec<&str> {
    let separates = |c: char| c.is_whitespace() || "=:@,;&\"'".contains(c);
    let pieces = line.trim_end_matches('=').split_inclusive(separates);
    let values = pieces.filter(|piece| !piece.ends_with(['=', ':']));
    values
        .map(|piece| piece.trim_end_matches(separates))
        .collect()
}

/// What a value becomes inside the base64 of a longer text, at each possible offset.
fn within_base64(value: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            // The characters at either end depend on the bytes next to the value.
            let certain = (offset * 4).div_ceil(3)..shifted.len() * 4 / 3;
            forms.push(alphabet.encode(&shifted)[certain].to_owned());
        }
    }
    let lines = value.as_bytes().chunks(BASE64_LINE / 4 * 3);
    forms.extend(
        lines
            .filter(|line| line.len() >= MIN_WORD)
            .map(|line| STANDARD.encode(line)),
    );
    forms
}

//! Finds secret values in text, however they are wrapped, quoted or encoded, in one scan.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use runwarden_sdk::Plan;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::digest::hex;
use super::text::strip_escapes;

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// A shorter value would match by chance, and blanking it would give it away.
const MIN_VALUE: usize = 4;
/// The same for a mere word of a value.
const MIN_WORD: usize = 8;
/// Where the `base64` command breaks its lines.
const BASE64_LINE: usize = 76;
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A set of secret values. Searching costs the length of the text, however many there are.
#[derive(Clone, Default)]
pub struct Redactor {
    /// The values and their fields, including those that are too short to search for.
    values: BTreeSet<String>,
    /// Built on first use. `None` if there is too much to search for, and then everything is blanked.
    matcher: OnceLock<Option<AhoCorasick>>,
}

impl Redactor {
    /// A redactor of these values.
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut redactor = Self::default();
        redactor.extend(secrets);
        redactor
    }

    /// Adds values. Add many at a time: the next search first indexes them all again.
    pub fn extend(&mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        let known = self.values.len();
        for secret in secrets {
            take_apart(secret.as_ref(), &mut self.values);
        }
        if self.values.len() > known {
            self.matcher.take();
        }
    }

    /// The text without terminal escapes, and with each secret blanked.
    pub fn redact(&self, text: &str) -> String {
        let text = strip_escapes(text);
        let (mut shown, mut next) = (String::with_capacity(text.len()), 0);
        for secret in self.places(&text) {
            shown.extend([&text[next..secret.start], REDACTED]);
            next = secret.end;
        }
        shown + &text[next..]
    }

    /// Whether the text holds a secret, or is one.
    pub fn finds(&self, text: &str) -> bool {
        self.values.contains(text.trim()) || !self.places(&strip_escapes(text)).is_empty()
    }

    /// Blanks secrets in what a plan takes from data. Types and names come from the code and stay,
    /// so that a policy's patterns match whatever a Secret happens to hold.
    pub fn plan(&self, plan: &mut Plan) {
        for moved in &mut plan.moves {
            (moved.from, moved.to) = (self.address(&moved.from), self.address(&moved.to));
        }
        for warning in &mut plan.warnings {
            *warning = self.redact(warning);
        }
        for change in &mut plan.changes {
            change.address = self.address(&change.address);
            for path in change.attributes.iter_mut().flatten() {
                if let Some((attribute, keys)) = path.split_once('.') {
                    *path = format!("{attribute}.{}", self.key(keys));
                }
            }
        }
    }

    /// A Terraform address or a Pulumi URN, with each instance key or name that holds a secret blanked.
    pub fn address(&self, address: &str) -> String {
        if let Some((types, name)) = address.rsplit_once("::")
            && address.starts_with("urn:")
        {
            return format!("{types}::{}", self.key(name));
        }
        let mut shown = address.to_owned();
        for (place, key) in quoted(address).into_iter().rev() {
            if self.finds(&key) {
                shown.replace_range(place, &format!("\"{REDACTED}\""));
            }
        }
        shown
    }

    fn key<'a>(&self, key: &'a str) -> &'a str {
        if self.finds(key) { REDACTED } else { key }
    }

    fn index(&self) -> Option<AhoCorasick> {
        let forms = BTreeSet::from_iter(self.values.iter().flat_map(|value| forms(value)));
        // The other kinds search faster, and take far longer to build than a log takes to scan.
        let kind = Some(AhoCorasickKind::NoncontiguousNFA);
        AhoCorasick::builder()
            .kind(kind)
            .dense_depth(1)
            .build(forms)
            .ok()
    }

    /// Where secrets stand in a text that has no escapes, in order. Those that touch count as one.
    fn places(&self, text: &str) -> Vec<Range<usize>> {
        if self.values.is_empty() {
            return Vec::new();
        }
        let Some(matcher) = self.matcher.get_or_init(|| self.index()) else {
            return std::iter::once(0..text.len()).collect();
        };
        let (line, origins) = unwrap(text);
        let mut places = Vec::<Range<usize>>::new();
        // Matches come in the order in which they end.
        for found in matcher.find_overlapping_iter(&line) {
            let mut place = origins[found.start()]..origins[found.end() - 1] + 1;
            while let Some(earlier) = places.pop_if(|earlier| earlier.end >= place.start) {
                place.start = place.start.min(earlier.start);
            }
            places.push(place);
        }
        places
    }
}

/// The double-quoted strings of an expression, or the instance keys of an address, each with its place.
pub fn quoted(address: &str) -> Vec<(Range<usize>, String)> {
    let (mut keys, mut open) = (Vec::new(), None);
    let mut characters = address.char_indices();
    while let Some((at, character)) = characters.next() {
        match (character, open) {
            ('\\', Some(_)) => _ = characters.next(),
            ('"', None) => open = Some(at),
            ('"', Some(start)) => {
                let key = serde_json::from_str(&address[start..=at]);
                let key: String = key.unwrap_or_else(|_| address[start + 1..at].to_owned());
                keys.push((start..at + 1, key.replace("$${", "${").replace("%%{", "%{")));
                open = None;
            }
            _ => {}
        }
    }
    keys
}

/// Adds a value and what code commonly takes out of one: its fields, its lines, its longer words,
/// and the text that it encodes.
fn take_apart(value: &str, values: &mut BTreeSet<String>) {
    let value = value.trim();
    let says_nothing = matches!(value, "" | "true" | "false" | "null") || is_pem_marker(value);
    if says_nothing || !values.insert(value.to_owned()) {
        return;
    }
    let decoded = STANDARD.decode(value).ok();
    let parts: Vec<String> = match serde_json::from_str(value) {
        Ok(json @ (Value::Object(_) | Value::Array(_) | Value::String(_))) => fields(&json),
        _ if value.contains('\n') => value.lines().map(str::to_owned).collect(),
        _ => (words(value).into_iter().map(str::to_owned))
            .chain(decoded.and_then(|bytes| String::from_utf8(bytes).ok()))
            .chain(percent_decode_str(value).decode_utf8().ok().map(Into::into))
            .filter(|part| part.len() >= MIN_WORD)
            .collect(),
    };
    parts.iter().for_each(|part| take_apart(part, values));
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

/// The words of a header, a URL or a setting, without those that only name the next.
fn words(line: &str) -> Vec<&str> {
    let separates = |c: char| c.is_whitespace() || "=:@,;&\"'".contains(c);
    let pieces = line.trim_end_matches('=').split_inclusive(separates);
    let values = pieces.filter(|piece| !piece.ends_with(['=', ':']));
    values
        .map(|piece| piece.trim_end_matches(separates))
        .collect()
}

/// How a value may stand in a text that has been through [`unwrap`].
fn forms(value: &str) -> Vec<String> {
    if value.len() < MIN_VALUE {
        return Vec::new();
    }
    let json = Value::from(value).to_string();
    let json = &json[1..json.len() - 1];
    let url = utf8_percent_encode(value, RESERVED_IN_URLS).to_string();
    let mut forms = vec![
        value.to_owned(),
        json.to_owned(),
        // As Go writes JSON, and as HCL quotes a string.
        (json.replace('&', "\\u0026").replace('<', "\\u003c")).replace('>', "\\u003e"),
        json.replace("${", "$${").replace("%{", "%%{"),
        url.replace("%20", "+"),
        url,
        STANDARD.encode(value),
        hex(value.as_bytes()),
        hex(&Sha256::digest(value)),
    ];
    if value.len() >= MIN_WORD {
        forms.extend([value.to_uppercase(), value.to_lowercase()]);
        forms.extend(within_base64(value));
    }
    let forms = forms
        .iter()
        .map(|form| unwrap(&strip_escapes(form)).0.trim().to_owned());
    forms.filter(|form| form.len() >= MIN_VALUE).collect()
}

/// What a value becomes inside the base64 of a longer text, wherever it begins.
fn within_base64(value: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            // The characters at either end depend on what stands beside the value.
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

/// The text with each run of white space and of the engines' margin as one space, and for each of
/// its bytes the place that it had.
fn unwrap(text: &str) -> (String, Vec<usize>) {
    let (mut line, mut origins) = (
        String::with_capacity(text.len()),
        Vec::with_capacity(text.len()),
    );
    for (at, character) in text.char_indices() {
        if !(character.is_whitespace() || character == '│') {
            line.push(character);
            origins.extend(at..at + character.len_utf8());
        } else if !line.ends_with(' ') {
            line.push(' ');
            origins.push(at);
        }
    }
    (line, origins)
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::{Change, ChangeAction};

    use super::*;

    #[test]
    fn secrets_go_however_they_are_printed() {
        let secrets = Redactor::new(["hunter2-abc", "abc-overlap", "line one\nline \"two\"\n"]);
        let text = "a \x1b[1mhunter2\x1b[0m-abc-overlap b line one\\nline \\\"two\\\" c line one d";
        assert_eq!(
            secrets.redact(text),
            "a [redacted] b [redacted] c [redacted] d"
        );
    }

    #[test]
    fn a_secret_that_the_engine_wraps_at_a_space_is_still_found() {
        let secrets = Redactor::new(["my can ary"]);
        assert_eq!(
            secrets.redact("│ it is my\n│ can  ary."),
            "│ it is [redacted]."
        );
    }

    #[test]
    fn a_field_a_word_or_an_encoding_of_a_secret_is_a_secret() {
        let secrets = Redactor::new([
            r#"{"db": {"password": "p&ss w0rd<", "pin": 48151623}}"#,
            "Bearer tokenCANARY",
            "postgres://app:url%2FCANARY@db/app",
            "user = app\napi_key = lineCANARY\n",
            "YmFzZTY0Q0FOQVJZ",
        ]);
        let basic = STANDARD.encode("user:tokenCANARY");
        for printed in [
            "p&ss w0rd<",
            "p\\u0026ss w0rd\\u003c",
            "p%26ss+w0rd%3C",
            "48151623",
            "TOKENCANARY",
            "746f6b656e43414e415259",
            "url/CANARY",
            "lineCANARY",
            "base64CANARY",
        ] {
            assert_eq!(
                secrets.redact(&format!("({printed})")),
                "([redacted])",
                "{printed}"
            );
        }
        assert_eq!(secrets.redact(&basic), "dXNlcjp[redacted]Q==");
        assert_eq!(
            secrets.redact("password for postgres"),
            "password for postgres"
        );
    }

    #[test]
    fn a_plan_keeps_its_names_and_loses_keys_that_are_secret() {
        let mut change = Change::new(
            ChangeAction::Update,
            r#"module.a["eu"].t.prod["x-prod"]"#,
            "t",
        );
        change.attributes = Some(vec!["prod".into(), "tags.prod".into(), "tags.team".into()]);
        let mut plan = Plan::default();
        plan.changes = vec![
            change,
            Change::new(ChangeAction::Create, "urn:pulumi:prod::p::t::eu", "t"),
        ];

        Redactor::new(["prod", "eu"]).plan(&mut plan);

        let [terraform, pulumi] = &plan.changes[..] else {
            unreachable!()
        };
        assert_eq!(
            terraform.address,
            r#"module.a["[redacted]"].t.prod["[redacted]"]"#
        );
        assert_eq!(
            terraform.attributes.as_deref().unwrap(),
            ["prod", "tags.[redacted]", "tags.team"]
        );
        assert_eq!(pulumi.address, "urn:pulumi:prod::p::t::[redacted]");
    }
}

//! Finds secret values in text, however they are wrapped, quoted or encoded, in one scan.

mod forms;
mod index;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use runwarden_sdk::Plan;

pub use self::forms::credentials;
use self::index::Index;
use super::text::{for_each_shown, strip_escapes};

/// The text that replaces a secret.
pub const REDACTED: &str = "[redacted]";

/// How many values are also searched for in encoded forms. Each value has about a dozen.
const MAX_ENCODED: usize = 1024;
/// A value with more parts than this is a file, whose lines are not encoded separately.
const MAX_ENCODED_PARTS: usize = 64;
/// How many times a value is taken apart or decoded. Decoding `%252525…` shortens it by only two bytes.
const MAX_LAYERS: usize = 16;

/// A set of secret values. A search takes time in proportion to the text, however many values there
/// are.
#[derive(Clone, Default)]
pub struct Redactor {
    /// The values and their fields, including those that are too short to search for.
    values: BTreeSet<String>,
    /// The values that are also searched for in encoded forms. Those from Secrets are added first.
    encoded: Vec<String>,
    /// Built on first use. `None` if there is too much to index, and then all text is redacted.
    index: OnceLock<Option<Index>>,
}

impl Redactor {
    /// A redactor of these values.
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut redactor = Self::default();
        redactor.extend(secrets);
        redactor
    }

    /// Adds values. Add many at a time, because the next search rebuilds the index.
    pub fn extend(&mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        self.add_all(secrets, 0);
    }

    /// Adds values that an engine marks as sensitive, without their short fields. An engine marks a
    /// whole document for one secret in it, and fields such as `tcp` are all over a plan.
    pub fn extend_marked(&mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        let telling = secrets.into_iter().filter(|it| it.as_ref().len() > 1);
        let parts = telling.flat_map(|it| credentials(it.as_ref()));
        self.add_all(parts, forms::MIN_WORD);
    }

    /// Adds texts that hold a secret somewhere, without any of their parts.
    pub fn extend_whole(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        self.add_all(texts, usize::MAX);
    }

    /// The text without terminal escapes, and with each secret redacted.
    pub fn redact(&self, text: &str) -> String {
        let plain = strip_escapes(text);
        let mut places = self.places(&plain);
        // An unfinished escape takes the first letters of a secret with it, and leaves the rest.
        if plain.len() < text.len() {
            places.extend(without_escapes(text, self.places(text)));
            places.sort_by_key(|place| place.start);
        }
        let (mut shown, mut next) = (String::with_capacity(plain.len()), 0);
        for secret in places {
            if secret.start >= next {
                shown.extend([&plain[next..secret.start], REDACTED]);
            }
            next = next.max(secret.end);
        }
        shown + &plain[next..]
    }

    /// Whether the text holds a secret, or is one.
    pub fn finds(&self, text: &str) -> bool {
        let (plain, holds) = (strip_escapes(text), |text| !self.places(text).is_empty());
        // A secret may also be inside what reads as an escape.
        self.is(text) || holds(&plain) || plain.len() < text.len() && holds(text)
    }

    /// Whether the whole text is a secret.
    pub fn is(&self, text: &str) -> bool {
        self.values.contains(text.trim())
    }

    /// The length of the longest secret within a text that has no terminal escapes.
    pub fn longest_in(&self, text: &str) -> usize {
        self.places(text).iter().map(Range::len).max().unwrap_or(0)
    }

    /// Redacts the parts of a plan that come from data. Types and names come from the code and
    /// stay, so that a policy's patterns still match whatever a Secret holds.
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

    /// A Terraform address or a Pulumi URN, with each instance key or name that holds a secret
    /// redacted.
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

    fn add_all(&mut self, secrets: impl IntoIterator<Item = impl AsRef<str>>, min_part: usize) {
        let known = self.values.len();
        for secret in secrets {
            self.add(secret.as_ref(), true, min_part, 0);
        }
        if self.values.len() > known {
            self.index.take();
        }
    }

    fn add(&mut self, value: &str, encoded: bool, min_part: usize, layer: usize) {
        let value = value.trim();
        if forms::says_nothing(value) || !self.values.insert(value.to_owned()) {
            return;
        }
        if encoded && value.len() >= forms::MIN_VALUE && self.encoded.len() < MAX_ENCODED {
            self.encoded.push(value.to_owned());
        }
        if layer == MAX_LAYERS {
            return;
        }
        let parts = forms::parts(value);
        let encoded = encoded && parts.len() <= MAX_ENCODED_PARTS;
        for part in parts.iter().filter(|part| part.len() >= min_part) {
            self.add(part, encoded, min_part, layer + 1);
        }
    }

    fn places(&self, text: &str) -> Vec<Range<usize>> {
        if self.values.is_empty() {
            return Vec::new();
        }
        let index = self.index.get_or_init(|| {
            let long = self
                .values
                .iter()
                .filter(|value| value.len() >= forms::MIN_VALUE);
            let encoded = self
                .encoded
                .iter()
                .flat_map(|value| forms::encodings(value));
            Index::new(
                long.flat_map(|value| forms::quotations(value))
                    .chain(encoded),
            )
        });
        match index {
            Some(index) => index.places(text),
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

/// The double-quoted strings of an expression, or the instance keys of an address, with their byte
/// ranges.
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

/// Where the rest of each of these places is, once the text has lost its escapes.
fn without_escapes(text: &str, places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut origins = Vec::new();
    if !places.is_empty() {
        for_each_shown(text, |at, kept| origins.extend(at..at + kept.len_utf8()));
    }
    let moved = |at: usize| origins.partition_point(|origin| *origin < at);
    let rests = places.into_iter().map(|it| moved(it.start)..moved(it.end));
    rests.filter(|rest| !rest.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;
    use base64::engine::general_purpose::STANDARD;
    use runwarden_sdk::{Change, ChangeAction};

    use super::*;

    #[test]
    fn an_unfinished_escape_does_not_leave_the_rest_of_a_secret() {
        let secrets = Redactor::new(["hunter2-canary"]);
        for text in ["\x1bhunter2-canary", "\x1b[1;hunter2-canary"] {
            assert!(!secrets.redact(text).contains("canary"), "{text:?}");
        }
    }

    #[test]
    fn a_secret_with_a_control_character_goes_whole_though_its_parts_match_too() {
        let secret = "canary\x07two-CANARYone\"\"two-CANARY";
        assert_eq!(Redactor::new([secret]).redact(secret), REDACTED);
    }

    #[test]
    fn a_value_is_decoded_only_so_many_times() {
        let encoded = |times: usize| format!("hunter2%{}21", "25".repeat(times - 1));
        assert!(Redactor::new([encoded(MAX_LAYERS)]).is("hunter2!"));
        assert_eq!(Redactor::new([encoded(5000)]).values.len(), MAX_LAYERS + 1);
    }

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
    fn a_long_secret_goes_whole_or_cut_short_and_so_does_one_that_begins_alike() {
        let long = |end: &str| format!("{}{}", "é0123456789".repeat(10), end.repeat(500));
        let secrets = Redactor::new([long("ab"), long("cd")]);
        let text = format!(
            "{} | {}... | {}",
            long("cd"),
            &long("ab")[..200],
            long("ab")
        );
        assert_eq!(
            secrets.redact(&text),
            "[redacted] | [redacted]... | [redacted]"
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

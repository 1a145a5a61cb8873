//! Blanks known and marked values in JSON.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::lifecycle::redact::{REDACTED, Redactor};

/// A number with fewer digits is too common to stand for a secret.
pub const MIN_DIGITS: usize = 4;
/// A shorter secret is part of an attribute's name only by chance.
const MIN_IN_NAME: usize = 8;

/// All that must not be shown of one plan.
pub struct Secrets<'a> {
    pub redactor: &'a Redactor,
    /// The maps that are marked as a whole. Their keys are secret too, but only a copy of such a map
    /// is blanked for them, because keys such as `name` are everywhere.
    pub maps: HashSet<Map<String, Value>>,
}

/// Blanks the secrets in a report. Its shape stays, so that a secret in one key hides no finding.
pub fn redact_json(json: &mut Value, redactor: &Redactor) {
    let maps = HashSet::new();
    let secrets = Secrets { redactor, maps };
    match json {
        Value::Array(items) => items.iter_mut().for_each(|it| redact_json(it, redactor)),
        Value::Object(members) => {
            for (place, (mut key, mut member)) in std::mem::take(members).into_iter().enumerate() {
                redact_json(&mut member, redactor);
                if secrets.is_secret_key(&key) {
                    key = format!("{REDACTED} {place}");
                }
                members.insert(key, member);
            }
        }
        _ => secrets.blank(json),
    }
}

impl Secrets<'_> {
    /// Blanks a value that has no marks.
    pub fn blank(&self, value: &mut Value) {
        self.mask(value, &mut Value::Null, &mut Value::Null);
    }

    /// Blanks what `marks` marks and whatever holds a secret, and marks that too. `unknown` is the
    /// value's `after_unknown`, which repeats its keys.
    pub fn mask(&self, value: &mut Value, marks: &mut Value, unknown: &mut Value) {
        let maps = [&*value, &*marks, &*unknown].map(Value::as_object);
        let is_secret = (maps.iter().flatten())
            .any(|map| map.keys().any(|key| self.is_secret_key(key)))
            || maps[0].is_some_and(|map| self.maps.contains(map));
        if is_secret {
            *marks = true.into();
        }
        self.mask_attributes(value, marks, unknown);
    }

    /// Like [`Self::mask`], for a whole resource. Its attributes' names come from the provider.
    pub fn mask_attributes(&self, value: &mut Value, marks: &mut Value, unknown: &mut Value) {
        match value {
            _ if *marks == true => {
                if !value.is_null() {
                    *value = REDACTED.into();
                }
                if unknown.is_object() || unknown.is_array() {
                    *unknown = false.into();
                }
            }
            Value::String(text) if self.is_secret(text) => {
                // The rest stays, so that a rule can still read a document that holds one secret.
                let rest = self.redactor.redact(text);
                let is_whole = !rest.contains(REDACTED) || self.redactor.is(text);
                *text = if is_whole { REDACTED.into() } else { rest };
                *marks = true.into();
            }
            Value::Number(number) => {
                let digits = number.to_string();
                if digits.len() >= MIN_DIGITS && self.redactor.is(&digits) {
                    (*value, *marks) = (REDACTED.into(), true.into());
                }
            }
            Value::Array(items) => {
                let length = items.len();
                for (index, item) in items.iter_mut().enumerate() {
                    let found =
                        self.mask_member(item, marks.get_mut(index), unknown.get_mut(index));
                    if let Some(found) = found {
                        let mut all = marks.as_array_mut().map(std::mem::take).unwrap_or_default();
                        all.resize(length, false.into());
                        all[index] = found;
                        *marks = all.into();
                    }
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    let found = self.mask_member(member, marks.get_mut(key), unknown.get_mut(key));
                    if let Some(found) = found {
                        let mut all = marks
                            .as_object_mut()
                            .map(std::mem::take)
                            .unwrap_or_default();
                        all.insert(key.clone(), found);
                        *marks = all.into();
                    }
                }
            }
            _ => {}
        }
    }

    /// Redacts the instance keys of an address, or of each address in a list.
    pub fn mask_address(&self, address: &mut Value) {
        match address {
            Value::String(text) => *text = self.redactor.address(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.mask_address(it)),
            other => self.blank(other),
        }
    }

    /// Whether a text is or holds a secret. One character alone says nothing.
    pub fn is_secret(&self, text: &str) -> bool {
        text.len() > 1 && self.redactor.finds(text)
    }

    /// Returns the member's marks if it had none and now needs some.
    fn mask_member(
        &self,
        member: &mut Value,
        marks: Option<&mut Value>,
        unknown: Option<&mut Value>,
    ) -> Option<Value> {
        let (mut new, mut none) = (Value::Null, Value::Null);
        self.mask(
            member,
            marks.unwrap_or(&mut new),
            unknown.unwrap_or(&mut none),
        );
        (!new.is_null()).then_some(new)
    }

    /// JSON does not tell a map's keys, which are data, from the names of a block's attributes.
    fn is_secret_key(&self, key: &str) -> bool {
        let may_be_a_name = || key.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_');
        self.is_secret(key)
            && (self.redactor.is(key)
                || !may_be_a_name()
                || self.redactor.longest_in(key) >= MIN_IN_NAME)
    }
}

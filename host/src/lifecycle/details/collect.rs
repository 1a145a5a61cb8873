//! Collects the values that a plan marks as sensitive, so that their unmarked copies can be found.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};

use super::document::Piece;
use super::secrets::MIN_DIGITS;
use crate::lifecycle::redact::{REDACTED, Redactor};

/// The marked values that have been found so far.
#[derive(Default)]
pub struct Marked {
    pub texts: BTreeSet<String>,
    pub maps: HashSet<Map<String, Value>>,
}

/// The values that a secret replaces. Nothing marks the secret that was there before a rotation.
#[derive(Default)]
pub struct Replaced {
    /// What stood exactly where a secret now stands.
    pub secrets: BTreeSet<String>,
    /// The texts that held such a value, somewhere.
    pub texts: BTreeSet<String>,
}

impl Marked {
    pub fn add_piece(&mut self, piece: Piece, json: &Value) {
        match piece {
            Piece::Change | Piece::OtherChange => self.add_difference(&json["change"]),
            Piece::OutputChange => self.add_difference(json),
            Piece::Resource => self.add_marked(&json["values"], &json["sensitive_values"]),
            Piece::Output => self.add_marked(&json["value"], &json["sensitive"]),
            Piece::Invocation => self.add_marked(&json["config_values"], &json["config_sensitive"]),
            _ => {}
        }
    }

    /// Adds a value that is sensitive as a whole.
    pub fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => _ = self.texts.insert(text.clone()),
            Value::Number(number) => {
                let digits = Some(number.to_string()).filter(|it| it.len() >= MIN_DIGITS);
                self.texts.extend(digits);
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(members) if !members.is_empty() => {
                self.maps.insert(members.clone());
                members.values().for_each(|member| self.add(member));
            }
            _ => {}
        }
    }

    fn add_difference(&mut self, change: &Value) {
        self.add_marked(&change["before"], &change["before_sensitive"]);
        self.add_marked(&change["after"], &change["after_sensitive"]);
        // A value was no less secret before it got its mark.
        self.add_marked(&change["before"], &change["after_sensitive"]);
    }

    fn add_marked(&mut self, value: &Value, marks: &Value) {
        match marks {
            Value::Bool(true) => self.add(value),
            Value::Array(marks) => (marks.iter().enumerate())
                .for_each(|(index, marks)| self.add_marked(&value[index], marks)),
            Value::Object(marks) => {
                (marks.iter()).for_each(|(key, marks)| self.add_marked(&value[key], marks));
            }
            _ => {}
        }
    }
}

impl Replaced {
    pub fn add(&mut self, before: &Value, after: &Value, secrets: &Redactor) {
        match (before, after) {
            (Value::String(old), Value::String(new)) if old != new && new.len() > 1 => {
                if secrets.is(new) {
                    self.secrets.insert(old.clone());
                } else if secrets.finds(new) {
                    let rest = secrets.redact(new);
                    let around = rest.split_once(REDACTED);
                    match around.and_then(|(a, z)| old.strip_prefix(a)?.strip_suffix(z)) {
                        Some(secret) => self.secrets.insert(secret.to_owned()),
                        None => self.texts.insert(old.clone()),
                    };
                }
            }
            (Value::Array(old), Value::Array(new)) => {
                (old.iter().zip(new)).for_each(|(old, new)| self.add(old, new, secrets));
            }
            (Value::Object(old), Value::Object(_)) => {
                (old.iter()).for_each(|(key, old)| self.add(old, &after[key], secrets));
            }
            _ => {}
        }
    }
}

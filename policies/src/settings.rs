//! Types of setting that several stock policies share.

use std::fmt::Display;

use runwarden_sdk::{Actor, Change, ChangeAction, ErrorClass};
use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

/// An SDK enum value in a setting. A misspelling is an error here, where the SDK would read
/// `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word<T>(pub T);

/// An enum whose values a setting may name.
pub trait Vocabulary: Copy + Display {
    fn words() -> Vec<Self>;
}

impl Vocabulary for Actor {
    fn words() -> Vec<Self> {
        Self::ALL.to_vec()
    }
}

impl Vocabulary for ChangeAction {
    fn words() -> Vec<Self> {
        Self::ALL.to_vec()
    }
}

impl Vocabulary for ErrorClass {
    fn words() -> Vec<Self> {
        [Self::ALL, &[Self::Unknown]].concat()
    }
}

impl<'de, T: Vocabulary> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(deserializer)?;
        let words = T::words();
        let word = words.iter().find(|word| word.to_string() == typed);
        word.copied().map(Self).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(T::to_string).collect();
            de::Error::custom(format!("`{typed}` is not one of {}", words.join(", ")))
        })
    }
}

/// Patterns in which `*` stands for any text and `?` for any one character.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    /// Whether a pattern could match an address whose secret keys or names are redacted.
    pub fn may_match(&self, address: &str) -> bool {
        let blanked = |pattern: &WildMatch| {
            WildMatch::new(&without_keys(&pattern.to_string())).matches(address)
        };
        self.matches(address) || (address.contains("[redacted]") && self.0.iter().any(blanked))
    }

    /// Whether a pattern matches the resource's type or its address.
    pub fn selects(&self, change: &Change) -> bool {
        self.matches(&change.r#type) || self.matches(&change.address)
    }
}

impl From<Vec<String>> for Patterns {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.iter().map(|text| WildMatch::new(text)).collect())
    }
}

/// Widens a pattern to match any instance key, or any name at the end of a URN.
fn without_keys(pattern: &str) -> String {
    if let Some((types, _)) = pattern.rsplit_once("::") {
        return format!("{types}::*");
    }
    let parts = pattern.split('"').enumerate();
    Vec::from_iter(parts.map(|(index, part)| if index % 2 == 1 { "*" } else { part })).join("\"")
}

/// A check for `Policy::validate`.
pub fn require(condition: bool, otherwise: impl Into<String>) -> Result<(), String> {
    condition.then_some(()).ok_or_else(|| otherwise.into())
}

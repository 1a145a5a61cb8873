//! Strict parsing of enum values in files, so that a misspelling is an error.

use std::borrow::Cow;
use std::fmt;

use runwarden_sdk::{
    Actor, ApplyMethod, ChangeAction, DeletionPolicy, Engine, ErrorClass, Kind, Operation, Phase,
    Step, Trigger,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::yaml;
use crate::lifecycle::Reason;

/// An enum value that a user typed. The SDK's own enums would read a misspelling as `unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word<T>(pub T);

/// An enum whose every value is one word.
pub trait Vocabulary: Copy + fmt::Display + 'static {
    /// The enum's name in a schema.
    const NAME: &str;

    /// The values that a user may type.
    fn all() -> impl Iterator<Item = Self>;
}

macro_rules! vocabularies {
    ($($name:ident $(+ $extra:ident)?),+) => {$(
        impl Vocabulary for $name {
            const NAME: &str = stringify!($name);

            fn all() -> impl Iterator<Item = Self> {
                Self::ALL.iter().copied()$(.chain([Self::$extra]))?
            }
        }
    )+};
}

vocabularies! {
    Actor, ApplyMethod, ChangeAction + Unknown, DeletionPolicy, Engine, ErrorClass + Unknown,
    Kind, Operation, Phase, Reason, Step, Trigger
}

/// Deserializes a string with `parse`, so that an error is reported at the string's own line.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expecting: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Text<F>(&'static str, F);

    impl<T, F: FnOnce(&str) -> Result<T, String>> de::Visitor<'_> for Text<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.1(text).map_err(E::custom)
        }

        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    deserializer.deserialize_any(Text(expecting, parse))
}

/// The error message for a word that is not one of `known`.
pub fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {what} `{typed}`; {}", yaml::suggest(typed, known))
}

fn words<T: Vocabulary>() -> Vec<String> {
    T::all().map(|word| word.to_string()).collect()
}

impl<T: fmt::Display> fmt::Display for Word<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Vocabulary> Serialize for Word<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, T: Vocabulary> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "one word", |typed| {
            let word = T::all().find(|word| word.to_string() == typed);
            let known = words::<T>();
            word.map(Self)
                .ok_or_else(|| unknown("value", typed, known.iter().map(String::as_str)))
        })
    }
}

impl<T: Vocabulary> JsonSchema for Word<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Word", T::NAME).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": words::<T>()})
    }
}

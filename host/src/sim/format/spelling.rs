//! How values are spelled in a test file: names, times, ranges of time, and short forms.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use runwarden_sdk::time::{Duration, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_saphyr::Spanned;

use crate::files::word::parsed;

/// A length of time (`30s`), or a range of them (`30s..36s`, `..5m`, `1h..`) with both ends in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    from: Option<Duration>,
    to: Option<Duration>,
}

/// A time in UTC, or with a UTC offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Moment(pub Timestamp);

/// A value with a short form, which is one word or number, and a long one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Either<S, L> {
    /// The short form.
    Short(S),
    /// The long form.
    Long(L),
}

impl Span {
    /// Whether `duration` is in it.
    pub fn contains(self, duration: Duration) -> bool {
        self.from.is_none_or(|from| from <= duration) && self.to.is_none_or(|to| duration <= to)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        let end = |end: &str| (!end.trim().is_empty()).then(|| end.parse()).transpose();
        match (end(from)?, end(to)?) {
            (None, None) => Err("expected a time such as 30s, or a range such as 30s..1m".into()),
            (Some(from), Some(to)) if from > to => Err(format!("write `{text}` as {to}..{from}")),
            (from, to) => Ok(Self { from, to }),
        }
    }
}

impl<S: Clone + Into<L>, L: Clone> Either<S, L> {
    /// The value in its long form.
    pub fn long(&self) -> L {
        match self {
            Self::Short(short) => short.clone().into(),
            Self::Long(long) => long.clone(),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.from.iter().try_for_each(|from| from.fmt(f))?;
        if self.from != self.to {
            f.write_str("..")?;
            self.to.iter().try_for_each(|to| to.fmt(f))?;
        }
        Ok(())
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "a time such as 30s or 30s..1m", Self::parse)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "description": "a time such as 30s, or a range such as 30s..36s, ..5m or 1h..",
        })
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "a time", |typed| {
            let zoned = typed.parse::<jiff::Timestamp>().ok();
            let unix = zoned.and_then(|time| u64::try_from(time.as_second()).ok());
            let time = unix.map(Timestamp::from_unix);
            time.map_or_else(|| typed.parse(), Ok).map(Self)
        })
    }
}

/// Written by hand, because an untagged enum would not say which key is wrong or on which line.
impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> Deserialize<'de> for Either<S, L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms<S, L>(PhantomData<(S, L)>);

        impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> de::Visitor<'de> for Forms<S, L> {
            type Value = Either<S, L>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a word, a count, a list or a map")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
                S::deserialize(word.into_deserializer()).map(Either::Short)
            }

            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Self::Value, E> {
                S::deserialize(count.into_deserializer()).map(Either::Short)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                L::deserialize(SeqAccessDeserializer::new(list)).map(Either::Long)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                L::deserialize(MapAccessDeserializer::new(map)).map(Either::Long)
            }
        }

        deserializer.deserialize_any(Forms(PhantomData))
    }
}

/// A test's name, and the line that it is on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Spanned<String>", into = "String")]
#[schemars(with = "String", inline)]
pub struct Name {
    /// The name.
    pub text: String,
    /// Counted from 1.
    pub line: u64,
}

impl From<Spanned<String>> for Name {
    fn from(name: Spanned<String>) -> Self {
        Self {
            line: name.referenced.line(),
            text: name.value,
        }
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.text
    }
}

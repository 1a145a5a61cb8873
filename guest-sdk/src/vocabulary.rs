//! The two macros that keep every fact and enum open to later additions.

use std::fmt;

use serde::de::{self, Deserializer, Visitor};

/// Declares an enum that is written as strings. A value from a later release reads as `Unknown`.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)+
            /// Not known, or a value that is newer than this SDK.
            #[default]
            #[serde(rename = "unknown")]
            Unknown,
        }

        impl $name {
            /// Every value that this SDK knows, except `Unknown`.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The value as it is written in JSON.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                    Self::Unknown => "unknown",
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let place = $crate::vocabulary::find(deserializer, &[$($word),+])?;
                Ok(place.map_or(Self::Unknown, |place| Self::ALL[place]))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

/// Declares structs of facts. A missing field reads as its default and an extra one is ignored.
macro_rules! facts {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* $vis:vis $field:ident: $type:ty,)+ }
    )+) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        #[cfg_attr(not(target_family = "wasm"), derive(serde::Deserialize))]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default, rename_all = "camelCase")]
        #[non_exhaustive]
        $(#[$meta])*
        pub struct $name { $($(#[$field_meta])* $vis $field: $type,)+ }

        #[cfg(target_family = "wasm")]
        crate::fields::deserialize!($name { $($field),+ });
    )+};
}

/// Reads a string and returns its index in `words`. All the enums share this function, because
/// serde's derive would add 2 kB to a policy's module for each.
#[inline(never)]
pub(crate) fn find<'de, D: Deserializer<'de>>(
    deserializer: D,
    words: &[&str],
) -> Result<Option<usize>, D::Error> {
    struct Among<'a>(&'a [&'a str]);

    impl Visitor<'_> for Among<'_> {
        type Value = Option<usize>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a word")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok(self.0.iter().position(|word| *word == text))
        }
    }

    deserializer.deserialize_str(Among(words))
}

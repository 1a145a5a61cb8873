//! Reads structs of facts inside a module, in about half the code that serde's derive takes.
//!
//! A native build keeps the derive, because only people make the mistakes that it explains.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

/// Implements `Deserialize` by setting each field that the input has on the struct's default.
macro_rules! deserialize {
    ($name:ident { $($field:ident),+ }) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fill<'a>(&'a mut $name);

                impl<'de> serde::de::Visitor<'de> for Fill<'_> {
                    type Value = ();

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("a map")
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
                        #[allow(non_camel_case_types)]
                        enum Index { $($field),+ }

                        use crate::fields::{Fields, Key};
                        const KEYS: &[Key] = &[$(Key::of(stringify!($field))),+];

                        let mut fields = Fields::new(KEYS);
                        while let Some(index) = fields.next_key(&mut map)? {
                            $(if index == Index::$field as usize {
                                self.0.$field = map.next_value()?;
                            })+
                        }
                        Ok(())
                    }
                }

                let mut facts = Self::default();
                deserializer.deserialize_map(Fill(&mut facts)).map(|()| facts)
            }
        }
    };
}
pub(crate) use deserialize;

/// A field's name in JSON.
pub struct Key {
    letters: [u8; 31],
    length: u8,
}

impl Key {
    /// Makes `planOnly` of `plan_only`, and `type` of `r#type`.
    pub const fn of(field: &str) -> Self {
        let (mut rest, mut letters, mut length) = (field.as_bytes(), [0; _], 0);
        loop {
            (letters[length as usize], rest) = match rest {
                [] => return Self { letters, length },
                [b'_', letter, rest @ ..] => (letter.to_ascii_uppercase(), rest),
                [b'r', b'#', letter, rest @ ..] | [letter, rest @ ..] => (*letter, rest),
            };
            length += 1;
        }
    }

    fn is(&self, key: &str) -> bool {
        self.letters.get(..self.length.into()) == Some(key.as_bytes())
    }
}

/// The fields of a struct.
#[derive(Clone, Copy)]
pub struct Fields {
    keys: &'static [Key],
    /// Where the search starts. The host writes the fields in their order.
    next: usize,
}

impl Fields {
    pub fn new(keys: &'static [Key]) -> Self {
        Self { keys, next: 0 }
    }

    /// The index of the map's next key that names a field. Other entries are skipped.
    #[inline(never)]
    pub fn next_key<'de, A: MapAccess<'de>>(
        &mut self,
        map: &mut A,
    ) -> Result<Option<usize>, A::Error> {
        while let Some(found) = map.next_key_seed(*self)? {
            if let Some(index) = found {
                self.next = index + 1;
                return Ok(found);
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(None)
    }
}

impl<'de> DeserializeSeed<'de> for Fields {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Fields {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        let mut indexes = (self.next..self.keys.len()).chain(0..self.next);
        Ok(indexes.find(|index| self.keys[*index].is(key)))
    }
}

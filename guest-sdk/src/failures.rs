//! Counts of failed runs, by the class of their error.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ErrorClass;

/// How many runs failed with each class of error, as in `failures[ErrorClass::Throttled]`.
///
/// Its JSON has every class, so that a rule never compares a count that is missing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Failures([u32; ErrorClass::ALL.len() + 1]);

impl Failures {
    /// How many runs failed, whatever the class.
    pub fn total(&self) -> u32 {
        self.0.iter().copied().fold(0, u32::saturating_add)
    }

    /// Each class with its count, which may be zero.
    pub fn iter(&self) -> impl Iterator<Item = (ErrorClass, u32)> {
        let classes = ErrorClass::ALL.iter().copied();
        classes.chain([ErrorClass::Unknown]).zip(self.0)
    }

    /// Counts this many more.
    pub fn add(&mut self, class: ErrorClass, count: u32) {
        self[class] = self[class].saturating_add(count);
    }
}

impl Index<ErrorClass> for Failures {
    type Output = u32;

    fn index(&self, class: ErrorClass) -> &u32 {
        &self.0[class as usize]
    }
}

impl IndexMut<ErrorClass> for Failures {
    fn index_mut(&mut self, class: ErrorClass) -> &mut u32 {
        &mut self.0[class as usize]
    }
}

impl FromIterator<(ErrorClass, u32)> for Failures {
    fn from_iter<I: IntoIterator<Item = (ErrorClass, u32)>>(counts: I) -> Self {
        let mut failures = Self::default();
        (counts.into_iter()).for_each(|(class, count)| failures.add(class, count));
        failures
    }
}

impl fmt::Debug for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = self.iter().filter(|(_, count)| *count > 0);
        f.debug_map().entries(counted).finish()
    }
}

impl Serialize for Failures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// A class from a later release counts as `unknown`.
impl<'de> Deserialize<'de> for Failures {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Counts;

        impl<'de> Visitor<'de> for Counts {
            type Value = Failures;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("counts by class of error")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Failures, A::Error> {
                std::iter::from_fn(|| map.next_entry::<ErrorClass, u32>().transpose()).collect()
            }
        }

        deserializer.deserialize_map(Counts)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Failures {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Failures".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let (count, none) = (generator.subschema_for::<u32>().to_value(), Self::default());
        let classes = none.iter().map(|it| (it.0.to_string(), count.clone()));
        schemars::json_schema!({
            "description": "How many runs failed with each class of error.",
            "type": "object",
            "properties": serde_json::Map::from_iter(classes),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_class_is_written_and_a_later_one_reads_as_unknown() {
        let failures = Failures::deserialize(json!({"auth": 2, "solar": 3, "unknown": 1})).unwrap();
        assert_eq!((failures[ErrorClass::Unknown], failures.total()), (4, 6));
        let written = json!(failures);
        assert_eq!([&written["auth"], &written["throttled"]], [2, 0]);
    }
}

//! Facts that a module fetches from the host only if its policy looks at them.
//!
//! The module tells the host that it does so by exporting [`EXPORT`]. Its standard input then lacks
//! these facts, and each is a JSON document on a file descriptor of its own.

use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The export by which a module asks for its facts in this way.
pub const EXPORT: &str = "runwarden_lazy_facts_1";
/// The file descriptor of `runs.history`.
pub const HISTORY: u32 = 3;
/// The file descriptor of `runs.failures`.
pub const FAILURES: u32 = 4;
/// The file descriptor of `fleet`.
pub const FLEET: u32 = 5;

/// A fact that costs a policy nothing until it is used. Use it as you would a `T`.
#[derive(Clone, Default)]
pub struct Lazy<T> {
    value: OnceLock<Arc<T>>,
    /// Fetches the fact's JSON, if the input had none.
    source: Option<fn() -> Vec<u8>>,
}

thread_local! {
    static LEFT_OUT: Cell<bool> = const { Cell::new(false) };
}

/// Runs `write`, in which any input is serialized without its lazy facts.
pub fn leaving_out<T>(write: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            LEFT_OUT.set(self.0);
        }
    }

    let _restore = Restore(LEFT_OUT.replace(true));
    write()
}

impl<T> Lazy<T> {
    pub(crate) fn is_left_out(&self) -> bool {
        LEFT_OUT.get()
    }

    #[cfg(any(target_family = "wasm", test))]
    pub(crate) fn fetch_with(&mut self, source: fn() -> Vec<u8>) {
        self.source = Some(source);
    }
}

impl<T: Default + DeserializeOwned> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get_or_init(|| {
            Arc::new(self.source.map_or_else(T::default, |fetch| {
                // An empty history or a count of zero would be a wrong answer, so this is a fault.
                let json = String::from_utf8(fetch()).unwrap_or_default();
                serde_json::from_str(&json)
                    .unwrap_or_else(|error| panic!("the operator is too old for a fact: {error}"))
            }))
        })
    }
}

impl<T: Clone + Default + DeserializeOwned> DerefMut for Lazy<T> {
    fn deref_mut(&mut self) -> &mut T {
        let _ = Self::deref(self);
        Arc::make_mut(self.value.get_mut().expect("it was just read"))
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Self {
            value: Arc::new(value).into(),
            source: None,
        }
    }
}

impl<'a, T: DeserializeOwned> IntoIterator for &'a Lazy<Vec<T>> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Default + DeserializeOwned + PartialEq> PartialEq for Lazy<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Default + DeserializeOwned + fmt::Debug> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Default + DeserializeOwned + Serialize> Serialize for Lazy<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lazy<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(feature = "schema")]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Lazy<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Step, given};
    use crate::{ErrorClass, Input};

    #[test]
    fn a_fact_that_was_left_out_is_fetched_when_it_is_used() {
        let whole = given(Step::Retry);
        let json = leaving_out(|| serde_json::to_string(&*whole)).unwrap();
        assert!(
            !["history", "failures", "fleet"]
                .iter()
                .any(|key| json.contains(key))
        );
        assert!(serde_json::to_string(&*whole).unwrap().contains("history"));

        let mut input: Input = serde_json::from_str(&json).unwrap();
        (input.runs.failures).fetch_with(|| br#"{"quota": 2}"#.into());
        (input.runs.history).fetch_with(|| unreachable!("nothing uses it"));
        assert_eq!(input.runs.failures[ErrorClass::Quota], 2);
    }

    #[test]
    #[should_panic(expected = "too old")]
    fn a_fact_that_the_host_does_not_have_is_a_fault_and_not_zero() {
        let mut input = Input::default();
        input.fleet.fetch_with(Vec::new);
        let _ = input.fleet.namespace.running;
    }
}

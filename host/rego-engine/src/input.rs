//! Reads as much of an input as the policy can refer to.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use regorus::Value;
use regorus::unstable::{Module, Ref};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::syntax::{Node, path, walk, walk_rule};

/// The part of a document that is read.
pub enum Wanted {
    All,
    /// Of an object, only these keys.
    Keys(BTreeMap<Box<str>, Wanted>),
}

impl Wanted {
    /// What the modules refer to under `input`, and its `step`.
    pub fn by(modules: &[Ref<Module>]) -> Self {
        let mut wanted = Self::Keys(BTreeMap::new());
        wanted.add(&["step"]);
        let mut visit = |node: Node| {
            if let Node::Expr(expr) = node
                && let (names, true) = path(expr)
                && names[0] == "input"
            {
                wanted.add(&names[1..]);
                return false;
            }
            true
        };
        for module in modules {
            (module.imports.iter()).for_each(|import| walk(&import.refr, &mut visit));
            (module.policy.iter()).for_each(|rule| walk_rule(rule, &mut visit));
        }
        wanted
    }

    fn add(&mut self, path: &[&str]) {
        match (&mut *self, path) {
            (Self::All, _) => {}
            (_, []) => *self = Self::All,
            (Self::Keys(keys), [key, rest @ ..]) => {
                let inner = keys.entry((*key).into());
                inner.or_insert(Self::Keys(BTreeMap::new())).add(rest);
            }
        }
    }

    pub fn read(&self, json: &str) -> serde_json::Result<Value> {
        let slots = (json.len() / 256).clamp(1, 4096).next_power_of_two();
        let reader = Reader {
            wanted: self,
            strings: &mut Strings(vec![None; slots]),
        };
        reader.deserialize(&mut serde_json::Deserializer::from_str(json))
    }
}

/// Recent strings, by their hash. A large plan repeats the same keys and values thousands of times.
struct Strings(Vec<Option<Rc<str>>>);

impl Strings {
    fn share(&mut self, text: &str) -> Value {
        let tail = &text.as_bytes()[text.len().saturating_sub(12)..];
        let mix = |hash: usize, byte: &u8| hash.wrapping_mul(31).wrapping_add(usize::from(*byte));
        let index = tail.iter().fold(text.len(), mix) & (self.0.len() - 1);
        Value::String(match &mut self.0[index] {
            Some(known) if **known == *text => known.clone(),
            slot => slot.insert(text.into()).clone(),
        })
    }
}

struct Reader<'a> {
    wanted: &'a Wanted,
    strings: &'a mut Strings,
}

impl Reader<'_> {
    fn part<'a>(&'a mut self, wanted: &'a Wanted) -> Reader<'a> {
        let strings = &mut *self.strings;
        Reader { wanted, strings }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        Ok(self.strings.share(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.part(&Wanted::All))? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(self.part(&Wanted::All))? {
            let wanted = match (self.wanted, &key) {
                (Wanted::Keys(keys), Value::String(key)) => keys.get(&**key),
                _ => Some(&Wanted::All),
            };
            match wanted {
                Some(wanted) => entries.push((key, access.next_value_seed(self.part(wanted))?)),
                None => drop(access.next_value::<IgnoredAny>()?),
            }
        }
        Ok(BTreeMap::from_iter(entries).into())
    }
}

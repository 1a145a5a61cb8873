//! Converts between Terraform's marks, which stand beside a value, and our markers, which stand in it.

use runwarden_sdk::{Attribute, SENSITIVE, UNKNOWN};
use serde_json::{Map, Value};

use crate::lifecycle::redact::REDACTED;

/// Puts a marker at each place that is marked.
pub fn insert(value: &mut Value, sensitive: &Value, unknown: &Value) {
    if *sensitive == true && (*unknown == true || !value.is_null()) {
        *value = Attribute::Sensitive.into();
    } else if *unknown == true {
        *value = Attribute::Unknown.into();
    } else if let Value::Array(items) = value {
        let length = unknown.as_array().map_or(0, Vec::len).max(items.len());
        items.resize(length, Value::Null);
        for (index, item) in items.iter_mut().enumerate() {
            insert(item, &sensitive[index], &unknown[index]);
        }
    } else if let Value::Object(members) = value {
        // Terraform leaves an unknown member out of the value.
        for (key, _) in (unknown.as_object().into_iter().flatten()).filter(|(_, it)| **it == true) {
            members.entry(key).or_insert(Value::Null);
        }
        for (key, member) in members {
            insert(member, &sensitive[key], &unknown[key]);
        }
    }
}

/// Takes the markers out of a value. Returns its sensitive and its unknown marks, as Terraform
/// writes them.
pub fn remove(value: &mut Value) -> [Value; 2] {
    if value[SENSITIVE] == true {
        *value = REDACTED.into();
        return [true.into(), false.into()];
    }
    if value[UNKNOWN] == true {
        *value = Value::Null;
        return [false.into(), true.into()];
    }
    match value {
        Value::Array(items) => {
            let marks = items
                .iter_mut()
                .map(|item| <(Value, Value)>::from(remove(item)));
            let (sensitive, unknown): (Vec<Value>, Vec<Value>) = marks.unzip();
            [sensitive.into(), unknown.into()]
        }
        Value::Object(members) => {
            let mut all = [Map::new(), Map::new()];
            members.retain(|key, member| {
                let marks = remove(member);
                let is_known = marks[1] != true;
                for (all, marks) in all.iter_mut().zip(marks).filter(|(_, it)| *it != false) {
                    all.insert(key.clone(), marks);
                }
                is_known
            });
            all.map(Value::from)
        }
        _ => [false.into(), false.into()],
    }
}

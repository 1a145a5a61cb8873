//! Reads a state file of format 4.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::runner::engine::state::strings;
use crate::runner::engine::{Output, State};

pub fn parse(json: &[u8]) -> serde_json::Result<Option<State>> {
    if json.trim_ascii().is_empty() {
        return Ok(None);
    }
    let file: File = serde_json::from_slice(json)?;
    // Some backends answer for a missing state with a blank one.
    if file.lineage.is_empty() && file.resources.is_empty() {
        return Ok(None);
    }
    let mut state = State {
        lineage: Some(file.lineage),
        serial: Some(file.serial),
        ..State::default()
    };
    for resource in &file.resources {
        if resource.mode != "data" {
            state.resources += resource.instances.len() as u64;
        }
        for instance in &resource.instances {
            let secrets = Vec::from_iter(instance.secrets());
            let all = strings(&instance.attributes);
            state.copied.extend(copied(&secrets, &all));
            state.secrets.extend(secrets);
        }
    }
    for (name, output) in file.outputs {
        if output.sensitive {
            let value = serde_json::from_str(output.value.get())?;
            state.secrets.extend(strings(&value));
        }
        let output = Output::new(output.value, output.sensitive);
        state.outputs.insert(name, output);
    }
    Ok(Some(state))
}

/// The sensitive strings of one resource that also appear in its unmarked strings.
fn copied(marked: &[String], all: &[String]) -> Vec<String> {
    /// A shorter string may appear in another by chance.
    const SHORTEST: usize = 8;
    let count =
        |among: &[String], secret: &str| among.iter().filter(|it| it.contains(secret)).count();
    let is_copied =
        |secret: &&String| secret.len() >= SHORTEST && count(all, secret) > count(marked, secret);
    marked.iter().filter(is_copied).cloned().collect()
}

/// `resources` has no default, so that other JSON is not mistaken for an empty state.
#[derive(Deserialize)]
struct File<'a> {
    lineage: String,
    serial: u64,
    resources: Vec<Resource>,
    #[serde(default, borrow)]
    outputs: BTreeMap<String, StoredOutput<'a>>,
}

#[derive(Deserialize)]
struct StoredOutput<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct Resource {
    mode: String,
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    attributes: Value,
    #[serde(default)]
    sensitive_attributes: Vec<Vec<Step>>,
}

/// An attribute's name, or a key or index together with its type.
#[derive(Deserialize)]
struct Step {
    value: Value,
}

impl Instance {
    fn secrets(&self) -> impl Iterator<Item = String> {
        self.sensitive_attributes.iter().flat_map(|path| {
            let found = path.iter().fold(&self.attributes, |value, step| {
                let key = untyped(&step.value);
                match key.as_u64() {
                    Some(index) => &untyped(value)[index as usize],
                    None => {
                        let name = key.as_str().unwrap_or_default();
                        untyped(value).get(name).unwrap_or(&value[name])
                    }
                }
            });
            strings(untyped(found))
        })
    }
}

/// A value of dynamic type is stored beside its type.
fn untyped(value: &Value) -> &Value {
    match value.as_object() {
        Some(members)
            if members.keys().eq(["type", "value"]) || members.keys().eq(["value", "type"]) =>
        {
            &value["value"]
        }
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_a_state_is_not_mistaken_for_an_empty_one() {
        let old_format = r#"{"version":3,"lineage":"a","serial":1,"modules":[{}]}"#;
        let encrypted = r#"{"lineage":"a","serial":1,"encrypted_data":"AAAA"}"#;
        for text in ["{}", "null", r#"{"lineage":"a","#, old_format, encrypted] {
            assert!(parse(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn instances_are_counted_and_outputs_keep_their_digits() {
        let text = r#"{"lineage":"a","serial":7,
            "outputs":{"n":{"value":{ "a \" b": [9007199254740993123, 1.10] }}},
            "resources":[{"mode":"data","instances":[{}]},{"mode":"managed","instances":[{},{}]}]}"#;
        let state = parse(text.as_bytes()).unwrap().unwrap();
        assert_eq!(state.resources, 2);
        assert_eq!(
            state.outputs["n"].text(),
            r#"{"a \" b":[9007199254740993123,1.10]}"#
        );
    }
}

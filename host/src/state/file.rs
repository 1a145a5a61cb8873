//! Reads OpenTofu's and Terraform's state files, without building a tree of their values.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::lifecycle::digest;
use crate::lifecycle::errors::printable;

/// What identifies a state, and how much it holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// The id that the engine gave the state when it created it.
    pub lineage: String,
    /// A number that the engine raises with each write.
    pub serial: u64,
    /// How many managed resource instances it holds. OpenTofu can encrypt them, so that this is unknown.
    pub resources: Option<u64>,
}

/// How an address differs between two states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    /// Only the second has it.
    Added,
    /// Only the first has it.
    Removed,
    /// Its values differ.
    Changed,
}

#[derive(Deserialize)]
struct File<Instance> {
    lineage: String,
    serial: u64,
    resources: Option<Vec<Resource<Instance>>>,
    #[serde(default = "BTreeMap::new")]
    outputs: BTreeMap<String, Instance>,
    encrypted_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Resource<Instance> {
    module: Option<String>,
    mode: String,
    #[serde(default)]
    r#type: String,
    #[serde(default)]
    name: String,
    instances: Vec<Instance>,
}

/// Reads a state as a stream. The error gives only a position, since the content may be secret.
pub fn facts(json: impl Read) -> Result<Facts, String> {
    let file: File<IgnoredAny> = serde_json::from_reader(json).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        format!("it is not JSON with a lineage and a serial (see line {line}, column {column})")
    })?;
    if file.lineage.is_empty() {
        return Err("its lineage is blank".to_owned());
    }
    // An older format has no `resources`, and must not be read as an empty state.
    if file.resources.is_none() && file.encrypted_data.is_none() {
        return Err("it has no list of resources, as format 4 does".to_owned());
    }
    let count = |resources: Vec<Resource<_>>| {
        let managed = resources.iter().filter(|it| it.mode != "data");
        managed.map(|it| it.instances.len() as u64).sum()
    };
    Ok(Facts {
        lineage: printable(&file.lineage, 100),
        serial: file.serial,
        resources: file.resources.map(count),
    })
}

/// The state with another serial, and every other byte as it was.
///
/// An encrypted state is returned unchanged: the engine reads only the serial inside the ciphertext.
pub fn with_serial(mut json: Vec<u8>, serial: u64) -> Vec<u8> {
    #[derive(Deserialize)]
    struct Plain<'a> {
        #[serde(borrow)]
        serial: &'a RawValue,
        #[serde(rename = "resources")]
        _resources: IgnoredAny,
    }
    if let Ok(Plain { serial: old, .. }) = serde_json::from_slice(&json) {
        let start = old.get().as_ptr().addr() - json.as_ptr().addr();
        let place = start..start + old.get().len();
        json.splice(place, serial.to_string().into_bytes());
    }
    json
}

/// The managed resources and outputs that differ between two states, where `None` is no state.
/// Returns `None` if either is encrypted.
pub fn differences(before: Option<&[u8]>, after: &[u8]) -> Option<Vec<(Difference, String)>> {
    let before = before.map_or(Some(BTreeMap::new()), content)?;
    let after = content(after)?;
    let differ = |address: &String| {
        let difference = match (before.get(address), after.get(address)) {
            (None, _) => Difference::Added,
            (_, None) => Difference::Removed,
            (old, new) => (old != new).then_some(Difference::Changed)?,
        };
        Some((difference, address.clone()))
    };
    let addresses = BTreeSet::from_iter(before.keys().chain(after.keys()));
    Some(addresses.into_iter().filter_map(differ).collect())
}

/// A digest of each managed instance and each output, by its address.
fn content(json: &[u8]) -> Option<BTreeMap<String, String>> {
    let file: File<&RawValue> = serde_json::from_slice(json).ok()?;
    let parse = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).ok();
    let mut content = BTreeMap::new();
    for resource in file.resources?.iter().filter(|it| it.mode != "data") {
        let module = resource.module.iter().map(|module| format!("{module}."));
        let name = format!(
            "{}{}.{}",
            String::from_iter(module),
            resource.r#type,
            resource.name
        );
        for instance in &resource.instances {
            let instance = parse(instance)?;
            let mut address = name.clone();
            address.extend(instance.get("index_key").map(|key| format!("[{key}]")));
            address.extend(
                instance["deposed"]
                    .as_str()
                    .map(|key| format!(" (deposed {key})")),
            );
            content.insert(address, digest([instance.to_string()]));
        }
    }
    for (name, output) in file.outputs {
        content.insert(
            format!("output.{name}"),
            digest([parse(output)?.to_string()]),
        );
    }
    Some(content)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ENCRYPTED: &str = r#"{"serial":3,"lineage":"a","encrypted_data":"AA=="}"#;

    #[test]
    fn an_encrypted_or_foreign_file_does_not_read_as_an_empty_state() {
        let resources = json!([
            {"mode": "managed", "instances": [{}, {}]},
            {"mode": "data", "instances": [{}]},
        ]);
        let plain = json!({"lineage": "a", "serial": 3, "resources": resources}).to_string();

        assert_eq!(facts(plain.as_bytes()).unwrap().resources, Some(2));
        assert_eq!(facts(ENCRYPTED.as_bytes()).unwrap().resources, None);
        for text in [
            "",
            "{}",
            r#"{"version":3,"lineage":"a","serial":1}"#,
            r#"{"serial":"s3cret"}"#,
        ] {
            assert!(!facts(text.as_bytes()).unwrap_err().contains("s3cret"));
        }
    }

    #[test]
    fn a_new_serial_changes_no_other_byte_and_no_encrypted_state() {
        let state = |serial| {
            format!(r#"{{"outputs":{{"serial":1.10}}, "serial": {serial},"resources":[]}}"#)
                .into_bytes()
        };
        assert_eq!(with_serial(state(9), 10), state(10));
        assert_eq!(with_serial(ENCRYPTED.into(), 10), ENCRYPTED.as_bytes());
    }

    #[test]
    fn differences_name_instances_as_the_engines_do() {
        let state = |instances: Value| {
            let resource = json!({"module": "module.m", "mode": "managed", "type": "t", "name": "n", "instances": instances});
            json!({"lineage": "a", "serial": 1, "resources": [resource]})
                .to_string()
                .into_bytes()
        };
        let before =
            state(json!([{"index_key": "a", "v": 1}, {"index_key": "b"}, {"index_key": "same"}]));
        let after =
            state(json!([{"index_key": "a", "v": 2}, {"index_key": 0}, {"index_key": "same"}]));

        assert_eq!(
            differences(Some(&before), &after).unwrap(),
            [
                (Difference::Changed, r#"module.m.t.n["a"]"#.into()),
                (Difference::Removed, r#"module.m.t.n["b"]"#.into()),
                (Difference::Added, "module.m.t.n[0]".into()),
            ]
        );
        assert_eq!(differences(Some(&before), ENCRYPTED.as_bytes()), None);
    }
}

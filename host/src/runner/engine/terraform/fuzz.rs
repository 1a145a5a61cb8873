//! Fuzz tests for the parsers of OpenTofu's and Terraform's output.

use serde_json::Value;

use super::{messages, state};
use crate::fuzz::{fuzz, fuzz_text};

const STATE: &str = r#"{"version":4,"lineage":"a","serial":7,
"outputs":{"n":{"value":{ "a \" b\\": [1, "c d"] }},"p":{"value":"x","sensitive":true}},
"resources":[{"mode":"data","instances":[{}]},{"mode":"managed","instances":[{},
 {"attributes":{"input":{"type":"string","value":["s"]}},"sensitive_attributes":
  [[{"type":"get_attr","value":"input"},{"type":"index","value":{"type":"number","value":0}}]]}]}]}"#;

const STDERR: &str = "Warning: é\nError: Error acquiring the state lock\n\nLock Info:\n  ID:        4f2a\n  \
    Who:       nobody@pod\n  Created:   2026-01-02 03:04:05.6 +0000 UTC\n";

#[test]
fn a_damaged_state_is_refused_or_loses_no_resource_and_changes_no_output() {
    fuzz(STATE, |bytes| {
        let Ok(state) = state::parse(bytes) else {
            return false;
        };
        let state = state.unwrap_or_default();
        let Ok(whole) = serde_json::from_slice::<Value>(bytes) else {
            return true;
        };
        let resources = whole["resources"].as_array().into_iter().flatten();
        let managed = resources.filter(|resource| resource["mode"] != "data");
        let instances = managed.filter_map(|resource| resource["instances"].as_array());
        assert!(state.resources >= instances.flatten().count() as u64);
        for (name, output) in &state.outputs {
            let value: Value = serde_json::from_str(output.value.get()).unwrap();
            let stored = whole["outputs"][name].get("value");
            assert!(stored.is_none_or(|stored| *stored == value), "{name}");
        }
        true
    });
}

#[test]
fn a_damaged_message_names_a_lock_by_its_id_or_not_at_all() {
    fuzz_text(STDERR, |text| {
        assert!(text.ends_with(messages::errors(text)));
        let lock = messages::lock(text);
        lock.inspect(|lock| assert!(!lock.id.is_empty() && text.contains(&lock.id)))
            .is_some()
    });
}

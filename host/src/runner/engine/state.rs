//! What an engine reports about a state.

use std::collections::BTreeMap;

use runwarden_sdk::PendingOperation;
use runwarden_sdk::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A state that exists. Reading it through an engine adds its sensitive values to the console's
/// secrets.
#[derive(Default)]
pub struct State {
    /// How many managed resource instances it holds.
    pub resources: u64,
    /// The id that is unique to this state. Pulumi has none until its first update.
    pub lineage: Option<String>,
    /// A number that never decreases within a lineage. For Pulumi it is the time of the last write.
    pub serial: Option<u64>,
    /// What an interrupted run began and did not finish.
    pub pending_operations: Vec<PendingOperation>,
    /// The outputs, by their own names, which may be any text.
    pub outputs: BTreeMap<String, Output>,
    /// The values that it marks as sensitive.
    pub secrets: Vec<String>,
    /// The sensitive values that a provider has copied to an attribute that is not marked.
    pub copied: Vec<String>,
}

/// One output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    /// Its value as compact JSON, with numbers exactly as the engine wrote them.
    pub value: Box<RawValue>,
    /// Whether any part of it is secret.
    pub sensitive: bool,
}

/// A lock on state that an engine ran into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldLock {
    /// The id to pass to [`super::Engine::unlock`].
    pub id: String,
    /// The holder, as `user@host`.
    pub holder: String,
    /// When it was taken.
    pub since: Option<Timestamp>,
}

impl Output {
    /// Removes the white space between tokens. Parsing the JSON would round large numbers.
    pub(super) fn new(json: &RawValue, sensitive: bool) -> Self {
        let (mut in_string, mut escaped) = (false, false);
        let mut compact = json.get().to_owned();
        compact.retain(|character| {
            in_string ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
            in_string || !character.is_ascii_whitespace()
        });
        let value = RawValue::from_string(compact).unwrap_or_else(|_| json.to_owned());
        Self { value, sensitive }
    }

    /// The value for a ConfigMap or Secret: a string is bare, and anything else is JSON.
    pub fn text(&self) -> String {
        serde_json::from_str(self.value.get()).unwrap_or_else(|_| self.value.get().to_owned())
    }
}

impl HeldLock {
    /// The holder's host name, which in a Pod is the Pod's name, cut to 63 characters.
    pub fn host(&self) -> Option<&str> {
        self.holder.rsplit_once('@').map(|(_, host)| host)
    }
}

/// Every string within a value.
pub(super) fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

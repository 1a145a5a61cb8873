//! Inputs whose digests depend on what the Stack has been before.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::is_default;
use crate::lifecycle::InputDigests;

/// A Job's report is the tenant's to write, so what is taken from it is bounded.
const MAX_EPHEMERAL: usize = 100;
const MAX_NAME: usize = 200;

/// What the inputs have been. The digests go by the inputs' names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InputsStatus {
    /// Inputs that count only once they differ from what they first were.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub first: BTreeMap<String, String>,
    /// Ephemeral variables, which keep these digests however their values rotate.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ephemeral: BTreeMap<String, String>,
    /// Whether instance keys in the state may come from a Secret, even if the code no longer makes them.
    #[serde(rename = "hidesKeys", skip_serializing_if = "is_default")]
    pub hides_keys: bool,
}

impl InputsStatus {
    /// Takes in which variables a plan has found to be ephemeral.
    pub fn set_ephemeral(&mut self, variables: &[String]) {
        let variables = variables.iter().filter(|name| name.len() <= MAX_NAME);
        let names = (variables.take(MAX_EPHEMERAL))
            .flat_map(|name| [format!("variable/{name}"), format!("env/TF_VAR_{name}")]);
        let mut earlier = std::mem::take(&mut self.ephemeral);
        self.ephemeral = names
            .map(|name| (name.clone(), earlier.remove(&name).unwrap_or_default()))
            .collect();
    }

    /// Adds to `digests` those of `once_changed` that are no longer what they first were, and undoes
    /// the rotation of each ephemeral variable among `referenced`.
    ///
    /// An input that is first seen has changed nothing, so a release can add one and start no run.
    pub fn complete(
        &mut self,
        digests: &mut InputDigests,
        once_changed: &InputDigests,
        referenced: &BTreeSet<String>,
    ) {
        self.first
            .retain(|name, _| once_changed.get(name).is_some());
        for (name, digest) in once_changed.iter() {
            let first = self.first.entry(name.into()).or_insert(digest.into());
            if first != digest {
                digests.set(name, digest);
            }
        }
        self.ephemeral.retain(|name, _| referenced.contains(name));
        for (name, kept) in &mut self.ephemeral {
            if kept.is_empty() {
                digests.get(name).unwrap_or_default().clone_into(kept);
            }
            digests.set(name, kept);
        }
    }
}

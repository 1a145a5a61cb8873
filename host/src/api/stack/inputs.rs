//! Inputs whose digests depend on the Stack's history.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::schema::is_default;
use crate::lifecycle::InputDigests;

/// A tenant's code can write a Job's report, so only this much of it is stored.
const MAX_EPHEMERAL: usize = 100;
const MAX_NAME: usize = 200;

/// Digests of earlier inputs, by input name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InputsStatus {
    /// The first digests of inputs that start a run only after they have changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub first: BTreeMap<String, String>,
    /// The digests of ephemeral variables. They stay the same when the values rotate.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ephemeral: BTreeMap<String, String>,
    /// Whether instance keys in the state may come from a Secret, even if the code no longer makes them.
    #[serde(rename = "hidesKeys", skip_serializing_if = "is_default")]
    pub hides_keys: bool,
}

impl InputsStatus {
    /// Records which variables a plan has found to be ephemeral.
    pub fn set_ephemeral(&mut self, variables: &[String]) {
        let variables = variables.iter().filter(|name| name.len() <= MAX_NAME);
        let names = (variables.take(MAX_EPHEMERAL))
            .flat_map(|name| [format!("variable/{name}"), format!("env/TF_VAR_{name}")]);
        let mut earlier = std::mem::take(&mut self.ephemeral);
        self.ephemeral = names
            .map(|name| (name.clone(), earlier.remove(&name).unwrap_or_default()))
            .collect();
    }

    /// Adds to `digests` each input of `once_changed` that differs from its first digest. Then gives
    /// each ephemeral variable in `referenced` its stored digest.
    ///
    /// An input that is seen for the first time is no change, so a release can add one and start no run.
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

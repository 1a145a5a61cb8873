//! What the operator says of a policy, in an annotation on the policy's own ConfigMap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The annotation that holds the [`Report`], as JSON. A shard adds `-` and its own id.
pub const STATUS: &str = "runwarden.io/status";

/// The operator's word on one version of one ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// The ConfigMap's UID, so that a report which was copied with a manifest does not count.
    pub uid: String,
    /// The version, and whether it is loaded.
    #[serde(flatten)]
    pub load: Load,
    /// Whether the ConfigMap is in the platform's policy namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub platform: bool,
    /// The [id](super::Rollout::id) of the rollout that is in effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    /// The version that this rollout names, if it exists. Its own ConfigMap gives the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other: Option<Load>,
}

/// Whether one version is loaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    /// The first digits of the [version](super::Source::version).
    pub version: String,
    /// Whether it is loaded.
    pub state: State,
    /// Why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Whether a version can answer. The worst sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    /// It cannot be loaded as it is.
    Invalid,
    /// The memory budget has no room for it.
    OverBudget,
    /// It is being loaded.
    Loading,
    /// It answers.
    Loaded,
    /// It will be loaded once an object names it.
    Unused,
    /// The operator has not reported on it.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Report {
    /// The reports in a ConfigMap's annotations that are about that ConfigMap. Each shard writes
    /// one.
    pub fn all(annotations: &BTreeMap<String, String>, uid: &str) -> Vec<Self> {
        let ours = annotations.iter().filter(|(key, _)| is_report(key));
        let reports = ours.filter_map(|(_, json)| serde_json::from_str::<Self>(json).ok());
        reports.filter(|report| report.uid == uid).collect()
    }
}

/// Whether this is the key of any shard's report.
pub fn is_report(annotation: &str) -> bool {
    let shard = annotation.strip_prefix(STATUS);
    shard.is_some_and(|shard| shard.is_empty() || shard.starts_with('-'))
}

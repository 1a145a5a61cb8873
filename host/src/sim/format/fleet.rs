//! What a scenario says of the world beyond its object: the rest of the fleet, and commits.

use std::collections::BTreeMap;

use runwarden_sdk::time::Duration;
use runwarden_sdk::{Commit, ErrorClass, Fleet, FleetCounts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;

/// What the other objects are doing. The simulated object's own runs are added to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Others {
    /// Those in its namespace. By default, nothing.
    pub namespace: OtherRuns,
    /// Those in the cluster, the namespace's included. By default, the same as `namespace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<OtherRuns>,
}

/// The runs of other objects. The counts stay as they are until the next `fleet` event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OtherRuns {
    /// How many are at work.
    pub running: u32,
    /// How many have failed recently, by class.
    #[schemars(with = "runwarden_sdk::Failures")]
    pub failures: BTreeMap<Word<ErrorClass>, u32>,
}

/// A commit in the object's repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCommit {
    /// Its hash.
    pub id: String,
    /// By default, unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Others {
    /// The counts, this long after their runs began.
    pub fn after(&self, elapsed: Duration) -> Fleet {
        let count = |runs: &OtherRuns| {
            let mut counts = FleetCounts::default();
            counts.running = runs.running;
            counts.last_start_seconds = (runs.running > 0).then_some(elapsed.as_secs());
            counts.failures = runs.failures.iter().map(|(it, n)| (it.0, *n)).collect();
            counts
        };
        let mut fleet = Fleet::default();
        fleet.namespace = count(&self.namespace);
        fleet.cluster = Some(count(self.cluster.as_ref().unwrap_or(&self.namespace)));
        fleet
    }
}

impl From<String> for NewCommit {
    fn from(id: String) -> Self {
        Self { id, author: None }
    }
}

impl From<NewCommit> for Commit {
    fn from(new: NewCommit) -> Self {
        Self::new(new.id, new.author)
    }
}

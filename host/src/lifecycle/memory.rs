//! What the lifecycle remembers between passes. It is stored in `status.lifecycle`.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Drift, Operation, Step};
use serde::{Deserialize, Serialize};

use super::effect::Sent;
use super::{InputDigests, Intent, ObservedRun, Protections, Want};

/// The lifecycle's whole state. Fields are only ever added, and each has a default.
///
/// Nothing in it changes with the mere passing of time, so an idle pass writes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// The run that status follows.
    pub tracked: Option<ObservedRun>,
    /// The run that we may have asked for and have not yet seen.
    pub intent: Option<Intent>,
    /// The id of the last plan-only run that we started. Those are never tracked.
    pub speculative: Option<String>,
    /// The last value of each request annotation that has been served.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub served: BTreeMap<String, String>,
    /// The digest of the inputs of the last successful apply.
    pub applied: Option<String>,
    /// What our own last drift check found.
    pub drift: Option<Drift>,
    /// Whether the backend has confirmed that it deleted the state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote_deleted: bool,
    /// The platform policies that guard what cannot be undone.
    #[serde(skip_serializing_if = "Protections::is_empty")]
    pub protections: Protections,

    pub(super) attempts: Option<Attempts>,
    /// Wants that were used up by a run which then never came, or was superseded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) owed: Vec<Want>,
    pub(super) inputs: SeenInputs,
    /// Nonces of intents that we gave up on. A run that turns up with one is a duplicate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) lapsed: Vec<String>,
    /// When the runs of the last hour were started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) starts: Vec<Timestamp>,
    /// The last effect of each sort.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) sent: BTreeMap<String, Sent>,
    pub(super) ending: Option<Ending>,
    pub(super) suspect: Option<Suspect>,
    /// The last run that left the spec unapplied, until a full apply succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unapplied: Option<String>,
    /// The run whose retry a policy skipped.
    pub(super) retry_skipped: Option<String>,
    /// The id of the last drift finding that was acted on or skipped.
    pub(super) drift_handled: Option<String>,
    pub(super) drift_skipped_at: Option<Timestamp>,
    /// Whether the deletion has had the one destroy that needs no retry or request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) destroy_begun: bool,
    /// A fingerprint of each applicable step's last decision, to tell when it changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) decided: BTreeMap<Step, String>,
}

/// How many runs we have started for one operation and one set of inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempts {
    pub operation: Operation,
    pub input_digest: Option<String>,
    pub count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SeenInputs {
    /// The inputs for which a run was last started or skipped.
    pub handled: Option<InputDigests>,
    pub latest: Option<String>,
    pub changed_at: Option<Timestamp>,
}

/// A run that we asked the backend to end, which the backend cannot tell from a person's doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ending {
    pub run: String,
    pub by: Actor,
    pub superseded: bool,
}

/// The last run that may have left the state short of the truth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Suspect {
    pub run: String,
    pub order: u64,
    pub acknowledged: bool,
}

impl Memory {
    /// How many runs we have started for the current operation and inputs.
    pub fn attempts(&self) -> u32 {
        self.attempts.as_ref().map_or(0, |attempts| attempts.count)
    }

    /// The run that left the state suspect, until a person acknowledges it.
    pub fn suspect_run(&self) -> Option<&str> {
        self.suspect
            .as_ref()
            .filter(|suspect| !suspect.acknowledged)
            .map(|suspect| suspect.run.as_str())
    }

    /// Whether a run has been started, or skipped, with this content of one input.
    pub fn has_handled(&self, name: &str, content: &str) -> bool {
        let mut input = InputDigests::default();
        input.insert(name, [content]);
        (self.inputs.handled.as_ref()).is_some_and(|handled| handled.get(name) == input.get(name))
    }

    /// Whether a run that was asked for never came, or was superseded, and is still to start.
    pub fn owes_a_run(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Whether this value of a request annotation has been acted on.
    pub fn has_served(&self, annotation: &str, token: &str) -> bool {
        self.served
            .get(annotation)
            .is_some_and(|served| served == token)
    }
}

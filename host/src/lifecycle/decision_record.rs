//! The record of one decision, from which it can be explained, replayed or saved as a test.

use runwarden_sdk::{Answer, Input};
use serde::{Deserialize, Serialize};

use super::{Ruling, Verdict, Vote, digest};

/// One question, everything that was answered, and what came of it. Fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The question, with its step and time. Each policy's settings are in its vote.
    pub input: Input,
    /// What each policy said.
    pub votes: Vec<Vote>,
    /// The policy whose answer counted.
    pub policy: String,
    /// That answer.
    pub answer: Answer,
    /// What the guard made of it.
    pub guard: Verdict,
}

/// What must differ for a decision to count as changed. Reasons and delays
/// are left out, because a policy may work them out from the clock.
pub(super) fn fingerprint(input: &Input, ruling: &Ruling, guard: &Verdict) -> String {
    let votes: Vec<_> = ruling
        .votes
        .iter()
        .map(|vote| (&vote.policy, &vote.digest, vote.answer.action, vote.fault))
        .collect();
    let guard = match guard {
        Verdict::Allowed => "allowed",
        Verdict::Deferred(_) => "deferred",
        Verdict::Refused(_) => "refused",
    };
    let said =
        serde_json::to_vec(&(input.seed, input.inputs.trigger, votes, guard)).unwrap_or_default();
    digest([said])[..12].to_owned()
}

//! The record of one decision, from which it can be explained, replayed or saved as a test.

use runwarden_sdk::{Answer, Input};
use serde::{Deserialize, Serialize};

use super::{Ruling, Verdict, Vote, digest};

/// One step's facts, every policy's answer, and the result. Fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The facts, with the step and the time. Each policy's settings are in its vote.
    pub input: Input,
    /// Each policy's answer.
    pub votes: Vec<Vote>,
    /// The policy whose answer won.
    pub policy: String,
    /// That answer.
    pub answer: Answer,
    /// The guard's verdict on that answer.
    pub guard: Verdict,
}

/// A digest that differs when a decision has changed. It leaves out reasons and delays, because a
/// policy may compute them from the time.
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
    // A rollout's next stage can change which version counts, and nothing else.
    let candidates = ruling.votes.iter().filter(|vote| vote.candidate.is_some());
    let stages =
        candidates.map(|it| serde_json::to_vec(&(&it.version, it.shadow)).unwrap_or_default());
    digest([said].into_iter().chain(stages))[..12].to_owned()
}

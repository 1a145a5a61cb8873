//! The record of one decision, from which it can be explained, replayed or saved as a test.

use runwarden_sdk::{Answer, Input};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Findings, Ruling, Verdict, Vote, digest};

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

impl Decision {
    pub(super) fn new(input: Input, ruling: Ruling, guard: Verdict) -> Self {
        Self {
            input,
            votes: ruling.votes,
            policy: ruling.chosen.policy,
            answer: ruling.chosen.answer,
            guard,
        }
    }

    /// What the policies found.
    pub fn findings(&self) -> Findings {
        Findings::of(&self.votes, &self.input)
    }
}

/// A digest that differs when a decision has changed. It leaves out reasons and delays, because a
/// policy may compute them from the time.
pub(super) fn fingerprint(input: &Input, ruling: &Ruling, guard: &Verdict) -> String {
    let votes: Vec<_> = ruling
        .votes
        .iter()
        .map(|vote| (&vote.policy, &vote.digest, stance(vote), vote.fault))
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
    let approvals = input.plan.iter().flat_map(|plan| &plan.approvals);
    let people = approvals.map(|it| format!("{} {}", it.verdict, it.user).into_bytes());
    digest([said].into_iter().chain(stages).chain(people))[..12].to_owned()
}

/// A vote's action and, unless it is a plain one, how it counts and what it has found.
fn stance(vote: &Vote) -> Value {
    let (answer, enforcement) = (&vote.answer, vote.enforcement);
    if enforcement.is_mandatory() && !vote.fallback && answer.findings.is_empty() {
        return json!(answer.action);
    }
    let found = Vec::from_iter(answer.findings.iter().map(|it| (it.severity, &it.address)));
    let counts = (enforcement, vote.fallback, vote.shadow, vote.overridden);
    json!((answer.action, counts, found, &vote.settings))
}

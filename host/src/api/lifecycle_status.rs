//! The part of status that every kind with runs has.

use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommonStatus;
use crate::lifecycle::{Memory, Observation, Outcome, Reason, annotations};

/// What the operator reports of any object that has runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleStatus {
    /// What every kind reports.
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The run that the operator follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunSummary>,
    /// The unfinished run at the head of the queue, when that is not the one that is followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocking_run: Option<BlockingRun>,
    /// The last value of the annotation runwarden.io/run that was acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_token: Option<String>,
    /// How many resources the state holds. Absent while that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<i64>,
    /// Who has the state locked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<LockStatus>,
    /// The policy whose answer the conditions come from, or else the last to decide anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The last decision that acted or changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_decision: Option<LastDecision>,
    /// The operator's own memory. Do not edit it or depend on its fields.
    #[serde(rename = "lifecycle", default, skip_serializing_if = "is_blank")]
    #[schemars(schema_with = "opaque")]
    pub memory: Memory,
    /// Under the reason PolicyFault, the namespace of the policy's ConfigMap, if it cannot be loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_namespace: Option<String>,
}

/// A run, in the words that policies get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// The backend's name for it.
    pub id: String,
    /// apply, destroy or refresh.
    pub operation: String,
    /// How far it has come.
    pub phase: String,
    /// Who started it.
    pub started_by: String,
    /// Why the operator started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// How many runs the operator has started for this operation and these inputs without success.
    pub attempts: i64,
    /// The kind of error that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_class: Option<String>,
}

/// A run that is in the way of any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockingRun {
    /// The backend's name for it.
    pub id: String,
    /// apply, destroy or refresh.
    pub operation: String,
    /// How far it has come.
    pub phase: String,
}

/// A lock on the state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LockStatus {
    /// What the annotation runwarden.io/unlock must name to release it.
    pub id: String,
    /// Who holds it.
    pub holder: String,
    /// Whether the holder lives. Absent when that cannot be proven either way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alive: Option<bool>,
}

/// What a policy answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastDecision {
    /// When.
    pub time: String,
    /// The step that it was asked.
    pub step: String,
    /// The policy.
    pub policy: String,
    /// Its answer.
    pub action: String,
    /// Its reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl LifecycleStatus {
    /// Takes in what a pass saw and came to.
    pub fn conclude(&mut self, seen: &Observation, outcome: &Outcome, now: Timestamp) {
        self.common.set_health(&outcome.condition, now);
        self.memory = outcome.memory.clone();
        self.run_token = self.memory.served.get(annotations::RUN).cloned();
        self.run = summarize_run(&self.memory);
        if let Some(decision) = outcome.decisions.last() {
            self.last_decision = Some(LastDecision {
                time: decision.input.now.to_string(),
                step: decision.input.step.to_string(),
                policy: decision.policy.clone(),
                action: decision.answer.action.to_string(),
                reason: decision.answer.reason.clone(),
            });
        }
        self.policy = outcome
            .policy
            .clone()
            .or_else(|| Some(self.last_decision.as_ref()?.policy.clone()));
        if seen.is_known() {
            self.describe_state(seen, now);
        }
    }

    fn describe_state(&mut self, seen: &Observation, now: Timestamp) {
        let followed = self.run.as_ref().map(|run| &run.id);
        let head = seen.head.as_ref().filter(|&head| Some(head) != followed);
        self.blocking_run = (seen.runs.iter())
            .find(|run| Some(&run.id) == head && !run.phase.has_ended())
            .map(|run| BlockingRun {
                id: run.id.clone(),
                operation: run.operation.to_string(),
                phase: run.phase.to_string(),
            });
        self.resources = seen.state.resources.and_then(|count| count.try_into().ok());
        self.locks = (seen.state.locks.iter())
            .map(|lock| LockStatus {
                id: lock.id.clone(),
                holder: lock.holder.clone(),
                alive: lock.alive,
            })
            .collect();
        match seen
            .state
            .drift
            .as_ref()
            .or(self.memory.drift.as_ref())
            .map(|drift| drift.drifted)
        {
            Some(drifted) => {
                let reason = if drifted {
                    Reason::DriftFound
                } else {
                    Reason::NoDrift
                };
                self.common
                    .set_condition("Drifted", drifted, reason, reason.meaning(), now);
            }
            None => self.common.clear_condition("Drifted"),
        }
    }
}

fn summarize_run(memory: &Memory) -> Option<RunSummary> {
    let run = memory.tracked.as_ref()?;
    Some(RunSummary {
        id: run.id.clone(),
        operation: run.operation.to_string(),
        phase: run.phase.to_string(),
        started_by: run.started_by.to_string(),
        trigger: run.trigger.map(|trigger| trigger.to_string()),
        attempts: memory.attempts().into(),
        error_class: run.error.as_ref().map(|error| error.class.to_string()),
    })
}

fn is_blank(memory: &Memory) -> bool {
    *memory == Memory::default()
}

/// The memory may gain fields without a change to the CRD.
fn opaque(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

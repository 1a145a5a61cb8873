//! The part of status that every kind has, and the one place where its conditions are derived.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{Health, Memory, Observation, Outcome, Reason, annotations};

/// What the operator reports of any object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Exactly one of Ready, Reconciling and Stalled is true. Others report on single features.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Under the reasons StateLost and AdoptionPending, the value to give the annotation that the message names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<String>,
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
    /// The Secrets that hold copies of what deletion will need, by what each is a copy of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, String>,
    /// The operator's own memory. Do not edit it or depend on its fields.
    #[serde(default, skip_serializing_if = "is_blank")]
    #[schemars(schema_with = "opaque")]
    pub lifecycle: Memory,
}

/// One aspect of how an object stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// Why, in a word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why, in sentences.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// The generation of the spec that it describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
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

impl CommonStatus {
    /// Takes in what a pass saw and came to.
    pub fn conclude(&mut self, seen: &Observation, outcome: &Outcome, now: Timestamp) {
        let standing = &outcome.standing;
        for (kind, health) in [
            ("Ready", Health::Ready),
            ("Reconciling", Health::Reconciling),
            ("Stalled", Health::Stalled),
        ] {
            let is = standing.health == health;
            // `Ready` always explains itself, since that is the one that tools show.
            let message = if is || health == Health::Ready {
                standing.message.as_str()
            } else {
                ""
            };
            self.set_condition(kind, is, standing.reason, message, now);
        }
        self.consent.clone_from(&standing.consent);
        self.lifecycle = outcome.memory.clone();
        self.run_token = self.lifecycle.served.get(annotations::RUN).cloned();
        self.run = summarize_run(&self.lifecycle);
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

    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind)
    }

    /// Sets one condition. Its time moves only when its status does.
    pub fn set_condition(
        &mut self,
        kind: &str,
        is: bool,
        reason: Reason,
        message: &str,
        now: Timestamp,
    ) {
        let status = if is { "True" } else { "False" };
        let unchanged = self
            .condition(kind)
            .filter(|before| before.status == status);
        let condition = Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message.to_owned(),
            last_transition_time: unchanged.map_or(Some(now.to_string()), |before| {
                before.last_transition_time.clone()
            }),
            observed_generation: self.observed_generation,
        };
        match self
            .conditions
            .iter_mut()
            .find(|before| before.r#type == kind)
        {
            Some(before) => *before = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Removes the condition of this type.
    pub fn clear_condition(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.r#type != kind);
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
            .or(self.lifecycle.drift.as_ref())
            .map(|drift| drift.drifted)
        {
            Some(drifted) => {
                let reason = if drifted {
                    Reason::DriftFound
                } else {
                    Reason::NoDrift
                };
                self.set_condition("Drifted", drifted, reason, reason.meaning(), now);
            }
            None => self.clear_condition("Drifted"),
        }
    }
}

impl Condition {
    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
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

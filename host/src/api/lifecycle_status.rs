//! The part of status that every kind with runs has.

use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommonStatus;
use super::schema::{any_object, is_default};
use crate::lifecycle::{Decision, Memory, Observation, Outcome, Reason, Review};
use crate::lifecycle::{annotations, is_plan_only};

/// The status fields of every kind that has runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleStatus {
    /// The status fields that every kind has.
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The run that the operator is tracking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunSummary>,
    /// The unfinished run at the head of the queue, if it is not the tracked run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocking_run: Option<BlockingRun>,
    /// The last review of a plan that awaited confirmation, with the people who approved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// The last value of the annotation runwarden.io/run that the operator acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_token: Option<String>,
    /// The number of resources in the state. Absent while the number is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<i64>,
    /// The locks on the state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<LockStatus>,
    /// The policy whose answer produced the conditions. If there is none, the last policy that made
    /// a decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The last decision that led to an action or differed from the one before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_decision: Option<LastDecision>,
    /// When the operator will delete the object, because a policy has expired it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// Internal state of the operator. Do not edit it or depend on its fields.
    // Its schema is open, so that the memory can grow without a change to the CRD.
    #[serde(rename = "lifecycle", default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub memory: Memory,
    /// Under the reason PolicyFault, the namespace of the policy's ConfigMap, if it cannot be loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_namespace: Option<String>,
    /// The key of the label that protects the object, while `deletion-protection` holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protecting_label: Option<String>,
    /// Whether `runwarden.io/ignore-window` can end the wait for a `change-window`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_ignore_window: bool,
}

/// A run, described in the same terms as in a policy's input.
// HashiCorp's Module has a `run` too, with the ID and the last three fields alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct RunSummary {
    /// The run's ID.
    pub id: String,
    /// apply, destroy or refresh.
    pub operation: String,
    /// The run's phase.
    pub phase: String,
    /// Who started the run.
    pub started_by: String,
    /// Why the operator started the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// How many runs the operator has started for this operation and these inputs without success.
    pub attempts: i64,
    /// The class of the error that ended the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_class: Option<String>,
    /// For a Module, the run's status in the API's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub status: Option<String>,
    /// For a Module, the ID of the configuration that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub configuration_version: Option<String>,
    /// Only HashiCorp's operator sets it.
    #[serde(
        rename = "outputRunID",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(skip)]
    pub output_run_id: Option<String>,
}

/// A run that must end before any other can start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockingRun {
    /// The run's ID.
    pub id: String,
    /// apply, destroy or refresh.
    pub operation: String,
    /// The run's phase.
    pub phase: String,
}

/// A lock on the state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LockStatus {
    /// The lock's ID. To release the lock, set the annotation runwarden.io/unlock to this value.
    pub id: String,
    /// Who holds the lock.
    pub holder: String,
    /// Whether the holder is still running. Absent if the operator cannot tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alive: Option<bool>,
}

/// A policy's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastDecision {
    /// When the decision was made.
    pub time: String,
    /// The lifecycle step that the policy was asked.
    pub step: String,
    /// The policy's name.
    pub policy: String,
    /// The action that the policy answered.
    pub action: String,
    /// The reason that the policy gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl From<&Decision> for LastDecision {
    fn from(decision: &Decision) -> Self {
        Self {
            time: decision.input.now.to_string(),
            step: decision.input.step.to_string(),
            policy: decision.policy.clone(),
            action: decision.answer.action.to_string(),
            reason: decision.answer.reason.clone(),
        }
    }
}

impl LifecycleStatus {
    /// Updates the status from a reconcile's observation and outcome.
    pub fn conclude(&mut self, seen: &Observation, outcome: &Outcome, now: Timestamp) {
        self.common.set_health(&outcome.condition, now);
        self.memory = outcome.memory.clone();
        self.run_token = self.memory.served.get(annotations::RUN).cloned();
        self.run = summarize_run(&self.memory);
        self.review = outcome.review.clone().or(self.review.take());
        self.expires_at = self.memory.idle.expiry.as_ref().map(|it| it.at.to_string());
        // The review of a preview, or of any other plan-only run, decides nothing.
        if let Some(decision) = (outcome.decisions.iter()).rfind(|it| !is_plan_only(&it.input)) {
            self.last_decision = Some(decision.into());
        }
        let last_to_decide = self.last_decision.as_ref().map(|last| &last.policy);
        self.policy = outcome.policy.as_ref().or(last_to_decide).cloned();
        if seen.is_known() {
            self.describe_head(seen, seen.head.as_ref());
            self.describe_state(seen, now);
        } else if seen.knows_runs {
            let earlier = self.blocking_run.take().map(|run| run.id);
            self.describe_head(seen, earlier.as_ref());
        }
    }

    fn describe_head(&mut self, seen: &Observation, head: Option<&String>) {
        let followed = self.run.as_ref().map(|run| &run.id);
        let head = head.filter(|&head| Some(head) != followed);
        self.blocking_run = (seen.runs.iter())
            .find(|run| Some(&run.id) == head && !run.phase.has_ended())
            .map(|run| BlockingRun {
                id: run.id.clone(),
                operation: run.operation.to_string(),
                phase: run.phase.to_string(),
            });
    }

    fn describe_state(&mut self, seen: &Observation, now: Timestamp) {
        self.resources = seen.state.resources.and_then(|count| count.try_into().ok());
        self.locks = (seen.state.locks.iter())
            .map(|lock| LockStatus {
                id: lock.id.clone(),
                holder: lock.holder.clone(),
                alive: lock.alive,
            })
            .collect();
        let drift = seen.state.drift.as_ref().or(self.memory.drift.as_ref());
        let reason = match drift {
            Some(drift) if drift.drifted => Reason::DriftFound,
            Some(_) => Reason::NoDrift,
            None => return self.common.clear_condition("Drifted"),
        };
        let drifted = reason == Reason::DriftFound;
        (self.common).set_condition("Drifted", drifted, reason, reason.meaning(), now);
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
        ..RunSummary::default()
    })
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::testing::{Step, given, run};
    use runwarden_sdk::{Answer, Input, Operation, Phase};

    use super::*;
    use crate::lifecycle::{Condition, Verdict};

    #[test]
    fn the_review_of_a_preview_is_not_the_last_decision() {
        let decision = |policy: &str, input: Input| Decision {
            input,
            votes: Vec::new(),
            policy: policy.into(),
            answer: Answer::default(),
            guard: Verdict::Allowed,
        };
        let mut preview =
            Input::from(given(Step::Review).head(run(Operation::Apply, Phase::Succeeded)));
        (preview.runs.head.iter_mut()).for_each(|run| run.plan_only = true);
        let mut status = LifecycleStatus::default();
        for decision in [
            decision("p", given(Step::Start).into()),
            decision("standard", preview),
        ] {
            let outcome = Outcome {
                memory: Memory::default(),
                effect: None,
                decisions: vec![decision],
                condition: Condition::ready(Reason::Settled, ""),
                policy: None,
                requeue_at: None,
                reliance: Default::default(),
                review: None,
            };
            status.conclude(&Observation::default(), &outcome, Timestamp::default());
        }
        assert_eq!(status.last_decision.unwrap().step, "start");
        assert_eq!(status.policy.as_deref(), Some("p"));
    }
}

//! `Run`: one plan of a Stack and, once that is approved, its apply.
#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use kube::CustomResource;
use runwarden_sdk::{ErrorClass, Phase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The label that holds the name of the Stack that a Run, Job or Secret belongs to, cut to fit.
pub const STACK_LABEL: &str = "runwarden.io/stack";

/// The label of a preview that the operator made for a pull request. It holds that one's number.
pub const PULL_REQUEST: &str = "runwarden.io/pull-request";

/// What to do. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "runwarden.io",
    version = "v1alpha1",
    kind = "Run",
    namespaced,
    status = "RunStatus",
    category = "runwarden",
    doc = "One plan of a Stack and, once that is approved, its apply.",
    printcolumn(name = "Stack", type_ = "string", json_path = ".spec.stack"),
    printcolumn(name = "Number", type_ = "integer", json_path = ".status.number"),
    printcolumn(name = "Operation", type_ = "string", json_path = ".spec.operation"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Changes", type_ = "string", json_path = ".status.changes"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a Run cannot be changed: create another"},
    {"rule": "!has(self.ref) || has(self.planOnly) && self.planOnly", "message": "a Run of another ref can never be applied: set planOnly"},
]))]
pub struct RunSpec {
    /// The Stack, in the same namespace.
    #[schemars(length(min = 1, max = 253))]
    pub stack: String,
    /// What the Run sets out to do.
    #[serde(default)]
    pub operation: Operation,
    /// Stop after the plan, which can never be applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plan_only: bool,
    /// Trust the state, and do not read the infrastructure first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_refresh: bool,
    /// The addresses to limit the plan to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 1024)))]
    pub targets: Vec<String>,
    /// A branch, or a full git reference, to plan in place of the Stack's own. It must match the Stack's previewRefs.
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub reference: Option<String>,
}

/// What a Run sets out to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// Make the infrastructure match the code.
    #[default]
    Apply,
    /// Remove the infrastructure.
    Destroy,
    /// Make the state match the infrastructure.
    Refresh,
}

/// How far the Run has come. Only the operator writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunStatus {
    /// The UID of the Stack that admitted the Run to its queue.
    #[serde(rename = "stackUID")]
    pub stack_uid: String,
    /// Its place in that queue, or 0 if it was refused.
    pub number: i64,
    /// queued, planning, awaiting-confirmation or applying; then succeeded, failed, cancelled, discarded, superseded or vanished.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// When it entered that phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase_since: Option<String>,
    /// What it waits for, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The kind of error that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub error_class: Option<ErrorClass>,
    /// The digest of the inputs that it was planned from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<String>,
    /// The version in the state store that it was planned from, or 0 if there was none yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_version: Option<i64>,
    /// The commit that it was planned from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The email address of that commit's author, as git gives it. Nothing verifies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// What its plan does, in a few words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// Whether its plan has been approved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// The people whose Approvals counted for that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    /// Whether its Job has been told to stop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cancelling: bool,
    /// The Job that plans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<RunJob>,
    /// The apply, which has a Job of its own or runs in the plan's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply: Option<RunJob>,
    /// Whether the apply was killed, or could not save its state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_unsaved: bool,
    /// The Secret that holds the state which the apply could not save. It stays until that state is in the state store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescued_state: Option<String>,
}

/// A Run's plan or its apply, and where that runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunJob {
    /// The name of the Secret that keeps its log and plan. Its Job has this name too, unless runsIn names another.
    pub name: String,
    /// The plan's Job, if that Job's Pod applies too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_in: Option<String>,
    /// The engine's image. A plan is applied by the image that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The Pod that claimed the work. No other Pod ever does that work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Claim>,
    /// Whether that Pod's engine is proven to have stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    /// The digest of the Job's result. A result that has changed since is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// A Pod's claim on one Job's work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Claim {
    /// The Pod's name.
    pub name: String,
    /// The Pod's UID.
    pub uid: String,
    /// Its node.
    pub node: String,
}

impl Run {
    /// What `status.changes` says of a plan with nothing to apply.
    pub const NO_CHANGES: &str = "none";

    /// A preview of this git reference, which has no name yet.
    pub fn preview(stack: &str, reference: &str) -> Self {
        Self {
            metadata: Default::default(),
            spec: RunSpec {
                stack: stack.to_owned(),
                plan_only: true,
                reference: Some(reference.to_owned()),
                ..RunSpec::default()
            },
            status: None,
        }
    }

    /// Whether it plans another git reference.
    pub fn is_preview(&self) -> bool {
        self.spec.reference.is_some()
    }

    /// Its namespace.
    pub fn namespace_name(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Its place in its Stack's queue, once it has one.
    pub fn number(&self) -> Option<i64> {
        Some(self.status.as_ref()?.number)
    }

    /// Its phase, which is unknown until the operator has admitted it.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Unknown, |it| it.phase)
    }

    /// The Jobs that it has had, in order.
    pub fn jobs(&self) -> impl DoubleEndedIterator<Item = &RunJob> {
        (self.status.iter()).flat_map(|status| status.plan.iter().chain(&status.apply))
    }

    /// Whether it sets out to apply the code, and not only to plan.
    pub fn is_apply(&self) -> bool {
        self.spec.operation == Operation::Apply && !self.spec.plan_only
    }

    /// Whether its plan has been approved.
    pub fn is_approved(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.approved)
    }

    /// Whether it waits for its turn or for an approval.
    pub fn is_waiting(&self) -> bool {
        matches!(self.phase(), Phase::AwaitingConfirmation | Phase::Queued)
    }

    /// Whether it has a plan that was not made from the inputs with this digest.
    pub fn is_stale(&self, inputs: &str) -> bool {
        let planned = self.status.as_ref().filter(|status| status.plan.is_some());
        planned.is_some_and(|status| status.input_digest.as_deref() != Some(inputs))
    }
}

impl RunStatus {
    /// The record of the Job that applies, or else of the Job that plans.
    pub fn job_mut(&mut self, applies: bool) -> &mut Option<RunJob> {
        if applies {
            &mut self.apply
        } else {
            &mut self.plan
        }
    }
}

impl From<Operation> for runwarden_sdk::Operation {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Apply => Self::Apply,
            Operation::Destroy => Self::Destroy,
            Operation::Refresh => Self::Refresh,
        }
    }
}

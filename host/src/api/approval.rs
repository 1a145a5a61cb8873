//! `Approval`: one person's word for or against one plan.
#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who says what of which plan. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "runwarden.io",
    version = "v1alpha1",
    kind = "Approval",
    namespaced,
    category = "runwarden",
    doc = "One person's word for or against one plan. `runwarden approve` and `runwarden reject` create it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.object.kind"),
    printcolumn(name = "Object", type_ = "string", json_path = ".spec.object.name"),
    printcolumn(name = "Run", type_ = "string", json_path = ".spec.run"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".spec.verdict"),
    printcolumn(name = "User", type_ = "string", json_path = ".spec.user"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "an Approval cannot be changed: create another"}]))]
pub struct ApprovalSpec {
    /// The Workspace, Module or Stack, in the same namespace.
    pub object: ObjectName,
    /// The run's ID, from the object's status.review.run.
    #[schemars(length(min = 1, max = 253))]
    pub run: String,
    /// The plan's digest, from the object's status.review.planDigest.
    #[schemars(length(max = 71), pattern(r"^sha256:[0-9a-f]{64}$"))]
    pub plan_digest: String,
    /// Whether the author is for the plan or against it.
    pub verdict: Verdict,
    /// The author's own name, as `kubectl auth whoami` prints it.
    #[schemars(length(min = 1, max = 512))]
    pub user: String,
    /// Groups that the author belongs to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = ApprovalSpec::MAX_GROUPS), inner(length(max = 512)))]
    pub groups: Vec<String>,
    /// Why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = ApprovalSpec::MAX_COMMENT))]
    pub comment: Option<String>,
}

/// An object that has runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectName {
    /// Workspace, Module or Stack.
    #[schemars(length(max = 9), pattern(r"^(Workspace|Module|Stack)$"))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// What a person says of a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It may be applied.
    Approve,
    /// It must not be applied.
    #[default]
    Reject,
}

impl ApprovalSpec {
    /// How many groups an Approval may list.
    pub const MAX_GROUPS: usize = 256;
    /// How many characters its comment may have.
    pub const MAX_COMMENT: usize = 500;
}

impl From<Verdict> for runwarden_sdk::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Approve => Self::Approve,
            Verdict::Reject => Self::Reject,
        }
    }
}

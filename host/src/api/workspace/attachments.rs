//! The parts of the Workspace spec that are resources of their own in the API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::hcp::{KeyRef, Reference, ids};

/// A workspace variable. Give exactly one of `value` and `valueFrom`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    /// Its name, unique in this list.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Text shown with the variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub description: Option<String>,
    /// Whether the value is an HCL expression rather than a string.
    #[serde(default)]
    pub hcl: bool,
    /// Whether the value is write-only. A value from a Secret is not sensitive unless this is set.
    #[serde(default)]
    pub sensitive: bool,
    /// The value itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub value: Option<String>,
    /// Where to read the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<ValueFrom>,
}

/// The source of a variable's value. Give exactly one.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// A key of a ConfigMap, used as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret, without surrounding white space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
}

/// Who may read a workspace's state. Without this, none may.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct RemoteStateSharing {
    /// Every workspace of the organization may.
    #[serde(default)]
    pub all_workspaces: bool,
    /// Every workspace of the same project may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_project: bool,
    /// Exactly these workspaces may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1), transform = ids("^ws-"))]
    pub workspaces: Vec<Reference>,
}

/// One of the organization's run tasks. Give exactly one of `id` and `name`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = ids("^task-"))]
pub struct RunTask {
    /// Which task.
    #[serde(flatten)]
    pub task: Reference,
    /// A failed `mandatory` task stops the run; an `advisory` one only warns.
    #[serde(default = "advisory")]
    #[schemars(pattern("^(advisory|mandatory)$"))]
    pub enforcement_level: String,
    /// When the task is called: `pre_plan`, `post_plan` or `pre_apply`.
    #[serde(default = "post_plan")]
    #[schemars(pattern("^(pre_apply|pre_plan|post_plan)$"))]
    pub stage: String,
}

/// What one team may do in the workspace.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct TeamAccess {
    /// The team. If both are given, its name counts.
    #[schemars(transform = ids("^team-"))]
    pub team: Reference,
    /// `read`, `plan`, `write`, `admin`, or `custom` for the permissions under `custom`.
    #[schemars(pattern("^(admin|custom|plan|read|write)$"))]
    pub access: String,
    /// Single permissions, used with `access: custom` only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomPermissions>,
}

/// A team's permissions, one by one.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase", default)]
pub struct CustomPermissions {
    /// On runs: `read`, `plan` or `apply`.
    #[schemars(pattern("^(apply|plan|read)$"))]
    pub runs: String,
    /// On variables: `none`, `read` or `write`.
    #[schemars(pattern("^(none|read|write)$"))]
    pub variables: String,
    /// On state: `none`, `read-outputs`, `read` or `write`.
    #[schemars(pattern("^(none|read|read-outputs|write)$"))]
    pub state_versions: String,
    /// On Sentinel mocks: `none` or `read`.
    #[schemars(pattern("^(none|read)$"))]
    pub sentinel: String,
    /// Whether the team may manage run tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_tasks: Option<bool>,
    /// Whether the team may lock and unlock the workspace.
    pub workspace_locking: bool,
}

/// A destination for news of the workspace.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    /// Its name, unique in this list.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The kind of destination.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["email", "generic", "microsoft-teams", "slack"]))]
    pub kind: String,
    /// Whether anything is sent.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The webhook to call. Every type but `email` needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^https?://.*"))]
    pub url: Option<String>,
    /// The key with which `generic` requests are signed. Whoever can read this object can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub token: Option<String>,
    /// For `email` on Terraform Enterprise: any addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub email_addresses: Vec<String>,
    /// For `email`: the addresses of members of the organization.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub email_users: Vec<String>,
    /// The events to report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    #[schemars(extend("items" = {"type": "string", "enum": TRIGGERS}))]
    pub triggers: Vec<String>,
}

impl Default for CustomPermissions {
    fn default() -> Self {
        Self {
            runs: "read".into(),
            variables: "none".into(),
            state_versions: "none".into(),
            sentinel: "none".into(),
            run_tasks: None,
            workspace_locking: false,
        }
    }
}

const TRIGGERS: [&str; 9] = [
    "run:created",
    "run:planning",
    "run:needs_attention",
    "run:applying",
    "run:completed",
    "run:errored",
    "assessment:drifted",
    "assessment:check_failure",
    "assessment:failed",
];

pub(super) fn yes() -> bool {
    true
}

fn advisory() -> String {
    "advisory".into()
}

fn post_plan() -> String {
    "post_plan".into()
}

//! The Workspace spec. Names, defaults and schema rules are those of HashiCorp's operator.

#![allow(
    clippy::duplicated_attributes,
    reason = "each printer column has its own type"
)]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attachments::yes;
use super::{Notification, RemoteStateSharing, RunTask, TeamAccess, Variable, WorkspaceStatus};
use crate::api::hcp::{Reference, Token, ids};

/// The workspace that should exist, and what should be attached to it.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "Workspace",
    namespaced,
    status = "WorkspaceStatus",
    doc = "A workspace in HCP Terraform or Terraform Enterprise.",
    printcolumn(
        name = "Workspace ID",
        type_ = "string",
        json_path = ".status.workspaceID"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Run", type_ = "string", json_path = ".status.run.phase"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.policy"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceSpec {
    /// The workspace's name. Changing it renames the workspace.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The organization that holds the workspace. A workspace cannot move to another.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token. An organization token cannot start or confirm runs.
    pub token: Token,
    /// `auto` applies a successful plan without waiting; `manual` waits for a confirmation.
    #[serde(default = "manual")]
    #[schemars(pattern("^(auto|manual)$"))]
    pub apply_method: String,
    /// Like `applyMethod`, for runs that a run trigger starts.
    #[serde(default = "manual")]
    #[schemars(pattern("^(auto|manual)$"))]
    pub apply_run_trigger: String,
    /// Whether destroy runs may be queued. `deletionPolicy: destroy` needs it.
    #[serde(default = "yes")]
    pub allow_destroy_plan: bool,
    /// Text shown with the workspace. Unset clears it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub description: Option<String>,
    /// The folder of the configuration in which Terraform runs. Unset means its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub working_directory: Option<String>,
    /// Where runs execute: `remote`, on an `agent`, or `local` (the workspace only stores state).
    #[serde(default = "remote")]
    #[schemars(pattern("^(agent|local|remote)$"))]
    pub execution_mode: String,
    /// The agents that execute runs. Give it with `executionMode: agent` and only then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = ids("^apool-"))]
    pub agent_pool: Option<Reference>,
    /// An exact Terraform version. Unset keeps the version that the workspace began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^\d{1}\.\d{1,2}\.\d{1,2}$"))]
    pub terraform_version: Option<String>,
    /// The project that holds the workspace. Unset means the organization's default project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = ids("^prj-"))]
    pub project: Option<Reference>,
    /// The SSH key with which runs fetch modules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = ids("^sshkey-"))]
    pub ssh_key: Option<Reference>,
    /// The workspace's tags. Any other tag is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    #[schemars(inner(pattern("^[A-Za-z0-9][A-Za-z0-9:_-]*$")))]
    pub tags: Vec<String>,
    /// What deleting this object may do. `retain` leaves the workspace; `soft` deletes it once it
    /// manages nothing; `destroy` first destroys its resources; `force` deletes it with its state.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Whether a policy may delete this Workspace when it is idle, after a warning. `deletionPolicy` then applies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_expiry: bool,
    /// Input variables. Any other input variable of the workspace is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub terraform_variables: Vec<Variable>,
    /// Environment variables for runs. Any other is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub environment_variables: Vec<Variable>,
    /// Variable sets to attach. Sets that others attached are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1), transform = ids("varset-"))]
    pub variable_sets: Vec<Reference>,
    /// The repository that supplies the configuration. Unset disconnects any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version_control: Option<VersionControl>,
    /// Which workspaces may read this one's state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote_state_sharing: Option<RemoteStateSharing>,
    /// Workspaces whose applies start a run here. Any other inbound trigger is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1), transform = ids("^ws-"))]
    pub run_triggers: Vec<Reference>,
    /// Run tasks to attach. Any other is detached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub run_tasks: Vec<RunTask>,
    /// What teams may do in the workspace. Any other team's access is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub team_access: Vec<TeamAccess>,
    /// Where to send news of runs and health assessments. Any other notification is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub notifications: Vec<Notification>,
}

/// What deleting the object may do to the workspace.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "described on the field; the schema stays a plain enum"
)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Soft,
    Destroy,
    Force,
}

/// A connection to a version control repository.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct VersionControl {
    /// The id of the organization's OAuth connection to the provider.
    #[serde(rename = "oAuthTokenID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^ot-[a-zA-Z0-9]+$"))]
    pub oauth_token_id: Option<String>,
    /// The repository, as `owner/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub repository: Option<String>,
    /// The branch to follow. Unset means the repository's default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub branch: Option<String>,
    /// Whether pull requests get a plan.
    #[serde(default = "yes")]
    pub speculative_plans: bool,
    /// Whether only changes to certain paths start a run.
    #[serde(default)]
    pub enable_file_triggers: bool,
    /// Globs of the paths that start a run. Needs `enableFileTriggers`; excludes `triggerPrefixes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub trigger_patterns: Vec<String>,
    /// Folders whose changes start a run. Needs `enableFileTriggers` and `workingDirectory`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub trigger_prefixes: Vec<String>,
}

fn manual() -> String {
    "manual".into()
}

fn remote() -> String {
    "remote".into()
}

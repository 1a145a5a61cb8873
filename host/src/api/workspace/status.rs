//! The Workspace status: every field of HashiCorp's operator, and the part that all our kinds share.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::LifecycleStatus;
use crate::api::hcp::{Creating, Location};
use crate::api::remote_runs::RemoteStatus;

/// What was last seen of the workspace, and what is being done about it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    /// The workspace's id; empty until it exists.
    // Always written, because HashiCorp's CRD requires it.
    #[serde(rename = "workspaceID", default)]
    pub workspace_id: String,
    /// Where the workspace lives. The object stalls rather than look for it anywhere else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The record of a request to create the workspace, until its id is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creating: Option<Creating>,
    /// The deadline of a request to lock the workspace for its deletion, while the operator may hold that lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locking: Option<jiff::Timestamp>,
    /// When the workspace's settings last changed, in Unix seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update_at: Option<i64>,
    /// The workspace's Terraform version, if it is an exact one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terraform_version: Option<String>,
    /// The configuration version that was current when the repository or branch last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_configuration_version: Option<String>,
    /// The workspace's current run, whoever started it. During deletion, the destroy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_status: Option<RunStatus>,
    /// The variables as they were last written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<VariableStatus>,
    /// The variable sets that this object attached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variable_set: Vec<VariableSetStatus>,
    /// The notifications as they were last written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<NotificationStatus>,
    /// For each kind of attachment, an opaque digest of the spec that is fully written, or `pending`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub synced: BTreeMap<String, String>,
    /// The id of the organization's default project.
    #[serde(rename = "defaultProjectID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_project_id: Option<String>,
    /// The id of the SSH key that was last assigned.
    #[serde(rename = "sshKeyID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_key_id: Option<String>,
    /// What every kind reports whose runs are in HCP.
    #[serde(flatten)]
    pub remote: RemoteStatus,
    /// What every kind reports.
    #[serde(flatten)]
    pub lifecycle: LifecycleStatus,
}

impl AsRef<LifecycleStatus> for WorkspaceStatus {
    fn as_ref(&self) -> &LifecycleStatus {
        &self.lifecycle
    }
}

impl AsMut<LifecycleStatus> for WorkspaceStatus {
    fn as_mut(&mut self) -> &mut LifecycleStatus {
        &mut self.lifecycle
    }
}

/// A run, in the API's own words.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    /// Its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its status, such as `planning` or `applied`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// The id of the configuration that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configuration_version: Option<String>,
    /// The id of the last successful run whose outputs were published.
    #[serde(rename = "outputRunID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_run_id: Option<String>,
}

/// A variable as it was last written.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct VariableStatus {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: String,
    /// `terraform` or `env`.
    pub category: String,
    /// The server's mark of that write. Another one means that someone has edited it since.
    #[serde(rename = "versionID")]
    pub version_id: String,
    /// An opaque digest of what was written.
    #[serde(rename = "valueID")]
    pub value_id: String,
}

/// A notification as it was last written.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct NotificationStatus {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: String,
    /// An opaque digest of what was written.
    #[serde(rename = "valueID")]
    pub value_id: String,
}

/// An attached variable set.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct VariableSetStatus {
    /// Its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

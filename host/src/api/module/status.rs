//! The Module status: every field of HashiCorp's operator, and the part that all our kinds share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::LifecycleStatus;
use crate::api::hcp::Location;
use crate::api::remote_runs::RemoteStatus;

/// What was last seen of the module's workspace, and what is being done about it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ModuleStatus {
    /// The id of the workspace that has the module's resources. It is empty until that is found.
    // Always written, because HashiCorp's CRD requires it.
    #[serde(rename = "workspaceID")]
    pub workspace_id: String,
    /// That workspace's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_name: Option<String>,
    /// Where that workspace lives. The object stalls rather than look for it anywhere else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Whether that workspace applies plans without a confirmation. If so, policies see `applyMethod: auto`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub auto_apply: bool,
    /// The configuration that was last uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration_version: Option<ConfigurationVersion>,
    /// Where the published outputs came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputStatus>,
    /// What every kind reports whose runs are in HCP.
    #[serde(flatten)]
    pub remote: RemoteStatus,
    /// What every kind reports.
    #[serde(flatten)]
    pub lifecycle: LifecycleStatus,
}

/// An uploaded root module.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct ConfigurationVersion {
    /// Its id.
    pub id: String,
    /// Its status in the API, such as `uploaded`.
    pub status: String,
    /// An opaque digest of the spec that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// Where the published outputs came from.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct OutputStatus {
    /// The id of the last successful run whose outputs were published.
    #[serde(rename = "runID")]
    pub run_id: String,
}

impl AsRef<LifecycleStatus> for ModuleStatus {
    fn as_ref(&self) -> &LifecycleStatus {
        &self.lifecycle
    }
}

impl AsMut<LifecycleStatus> for ModuleStatus {
    fn as_mut(&mut self) -> &mut LifecycleStatus {
        &mut self.lifecycle
    }
}

//! What the kinds have in common whose runs are in an HCP workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Runnable;
use super::hcp::HcpObject;

/// The annotation that, set to `"true"`, shows errors and warnings although they may hold a
/// sensitive value that the operator does not know.
pub const SHOW_LOG_TEXT: &str = "runwarden.io/show-log-text";

/// The annotation that restores `status.secretOutputs` if status is lost. The operator writes it, with
/// commas between the names.
pub const SECRET_OUTPUTS: &str = "runwarden.io/secret-outputs";

/// The annotation that restores the link to the workspace if status is lost. The operator writes it,
/// as `<host>/<organization>/<id> for <installation>/<namespace>/<name>`.
pub const WORKSPACE: &str = "runwarden.io/workspace";

/// A kind whose runs are in an HCP workspace.
pub trait RemoteRuns: HcpObject + Runnable {
    /// The part of its status that all such kinds have.
    fn remote(status: &Self::Status) -> &RemoteStatus;

    /// The same, for writing.
    fn remote_mut(status: &mut Self::Status) -> &mut RemoteStatus;
}

/// The status fields of every such kind.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct RemoteStatus {
    /// The outputs that are in the Secret only because they were found to hold a Secret's value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_outputs: Vec<String>,
    /// The last plan-only run that an annotation asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanStatus>,
    /// The id of the destroy run that the deletion follows.
    #[serde(rename = "destroyRunID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destroy_run_id: Option<String>,
}

/// A plan-only run, in the API's own words.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct PlanStatus {
    /// Its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its status, such as `planning` or `planned_and_finished`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// The Terraform version that it ran, if that is an exact one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terraform_version: Option<String>,
}

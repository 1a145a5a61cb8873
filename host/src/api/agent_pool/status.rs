//! The AgentPool status: every field of HashiCorp's operator, and the part that all kinds share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::agents::TokensStatus;
use crate::api::owning::Custody;
use crate::api::{CommonStatus, Status};

/// The pool, its tokens and its agents as they were last seen.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentPoolStatus {
    /// The pool's id. It is empty until the pool exists.
    // Always written, because HashiCorp's CRD requires it.
    #[serde(rename = "agentPoolID")]
    pub agent_pool_id: String,
    /// Where the pool is.
    #[serde(flatten)]
    pub custody: Custody,
    /// The pool's tokens.
    #[serde(flatten)]
    pub tokens: TokensStatus,
    /// The name of the agents' Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_deployment_name: Option<String>,
    /// What the agents' Pods were last made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// What autoscaling last decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<ScalingStatus>,
    /// What every kind reports.
    #[serde(flatten)]
    pub common: CommonStatus,
}

/// The Pod template as it was last written. Any write of another restarts the agents.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTemplate {
    /// An opaque digest of the template that the spec asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// An opaque digest of what the API server made of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<String>,
    /// The id of the token that the agents were given.
    #[serde(rename = "tokenID", skip_serializing_if = "Option::is_none")]
    pub token_id: Option<String>,
}

/// What autoscaling last decided.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalingStatus {
    /// How many agents there should be. Busy agents stay even if that makes more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<i32>,
    /// When that number last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scaling_event: Option<jiff::Timestamp>,
}

impl Status for AgentPoolStatus {
    fn common(&self) -> &CommonStatus {
        &self.common
    }

    fn common_mut(&mut self) -> &mut CommonStatus {
        &mut self.common
    }
}

//! The `AgentPool` kind: a superset of the one that HashiCorp's operator defines.

mod spec;
mod status;

pub use spec::{
    AGENT_TOKEN, AgentDeployment, AgentPool, Autoscaling, DEPLOYMENT_PREFIX, TargetWorkspace, crd,
};
pub use status::{AgentPoolStatus, PodTemplate, ScalingStatus};

//! The `AgentPool` kind: an agent pool in HCP Terraform, its tokens, and the Deployment of its agents.
//!
//! | Module | Job |
//! |---|---|
//! | `reconciler` | the flags, and the order of one reconcile |
//! | `template`, `deployment` | the agents' Pods, and the Deployment that makes them |
//! | `demand`, `scaling` | how many agents there should be, and getting there |
//! | `drain` | choosing idle agents to remove |
//!
//! [`crate::hcp::owned`] creates, finds and deletes the pool, and [`crate::hcp::agent_tokens`] its tokens.

mod demand;
mod deployment;
mod drain;
mod reconciler;
mod scaling;
mod template;

pub use reconciler::AgentPools;

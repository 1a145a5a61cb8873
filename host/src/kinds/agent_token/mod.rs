//! The `AgentToken` kind: tokens of an existing agent pool, in a Secret.
//!
//! | Module | Job |
//! |---|---|
//! | `reconciler` | the flags, and the order of one reconcile |
//! | `deletion` | carrying out `deletionPolicy` |
//!
//! [`crate::hcp::agent_tokens`] creates and revokes the tokens.

mod deletion;
mod reconciler;

pub use reconciler::AgentTokens;

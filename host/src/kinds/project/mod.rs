//! The `Project` kind: a project in HCP Terraform, and its team access. It has no runs.
//!
//! | Module | Job |
//! |---|---|
//! | `reconciler` | the flags, and the order of one reconcile |
//! | `sync`, `team_access` | making the project match the spec |
//! | `adoption` | asking before an adoption removes access |
//!
//! [`crate::hcp::owned`] creates, finds and deletes the project.

mod adoption;
mod reconciler;
mod sync;
mod team_access;

pub use reconciler::Projects;

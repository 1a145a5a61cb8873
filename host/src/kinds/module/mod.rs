//! The `Module` kind: one Terraform module, applied as the whole configuration of an HCP workspace.
//!
//! | Module | Job |
//! |---|---|
//! | `executor` | the flags, and the stages of one reconcile |
//! | `claim`, `workspace` | which workspace the object has, and reading it |
//! | `root_module`, `configuration` | the code that calls the module, and its upload |
//! | `plans` | which plans need a person |
//! | `status` | the status fields that HashiCorp's operator has |
//!
//! [`crate::hcp::runs`] does the rest.

mod claim;
mod configuration;
mod executor;
mod plans;
mod root_module;
mod status;
mod workspace;

pub use executor::Modules;

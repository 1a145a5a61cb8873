//! The `Workspace` kind: a workspace in HCP Terraform or Terraform Enterprise, and its runs.
//!
//! Start at `executor`. Each reconcile goes through these stages:
//!
//! | Stage | Job | Uses |
//! |---|---|---|
//! | `sync` | finds or creates the workspace | `owners`, `create`, `adoption`, `link`, `marker` |
//! | | makes it match the spec | `settings`, `placement`, `attachments`, `inputs` |
//! | | updates the annotations, and publishes outputs | `served_requests`, `run_new`, [`crate::hcp::runs`] |
//! | `observe` | reads the runs and the state | `commits`, `configuration_version`, [`crate::hcp::runs`] |
//! | `status` | fills in the status fields that HashiCorp's operator has | |
//! | `act` | carries out the lifecycle's effect | `deletion`, [`crate::hcp::runs`] |

mod act;
mod adoption;
mod attachments;
mod cache;
mod commits;
mod configuration_version;
mod context;
mod create;
mod deletion;
mod executor;
mod inputs;
mod link;
mod marker;
mod observe;
mod owners;
mod placement;
mod run_new;
mod served_requests;
mod settings;
mod status;
mod sync;

pub use executor::Workspaces;
pub use settings::differences;

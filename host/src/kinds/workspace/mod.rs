//! The `Workspace` kind: a workspace in HCP Terraform or Terraform Enterprise, and its runs.
//!
//! Start at `executor`. Each reconcile goes through these stages:
//!
//! | Stage | Job | Uses |
//! |---|---|---|
//! | `sync` | finds or creates the workspace | `owners`, `create`, `adoption`, `link`, `marker`, `not_found` |
//! | | makes it match the spec | `settings`, `placement`, `attachments`, `inputs` |
//! | | updates the annotations, and publishes outputs | `served_requests`, `run_new`, `outputs` |
//! | `observe` | reads the runs and the state | `runs`, `run_details`, `secrets`, `state`, `configuration_version` |
//! | `status` | fills in the status fields that HashiCorp's operator has | |
//! | `act` | carries out the lifecycle's effect | |

mod act;
mod adoption;
mod attachments;
mod cache;
mod commits;
mod configuration_version;
mod context;
mod cost_estimate;
mod create;
mod executor;
mod inputs;
mod link;
mod marker;
mod not_found;
mod observe;
mod observed;
mod outputs;
mod owners;
mod placement;
mod plan_details;
mod retry;
mod run_details;
mod run_new;
mod runs;
mod secrets;
mod served_requests;
mod settings;
mod state;
mod status;
mod sync;

pub use executor::Workspaces;

//! The Kubernetes resources that Runwarden serves.

pub mod approval;
pub mod hcp;
mod lifecycle_status;
mod managed;
pub mod project;
mod rules;
pub mod run;
pub mod stack;
mod status;
pub mod workspace;

pub use lifecycle_status::{BlockingRun, LastDecision, LifecycleStatus, LockStatus, RunSummary};
pub use managed::{Managed, Runnable, Status};
pub use status::{CommonStatus, StatusCondition};

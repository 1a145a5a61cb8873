//! The Kubernetes resources that Runwarden serves.

pub mod agent_pool;
pub mod agent_token;
pub mod agents;
pub mod approval;
mod columns;
pub mod hcp;
mod lifecycle_status;
mod managed;
pub mod module;
pub mod names;
pub mod owning;
pub mod project;
pub mod remote_runs;
mod rules;
pub mod run;
pub mod runs_collector;
mod schema;
pub mod stack;
mod status;
pub mod workspace;

pub use lifecycle_status::{BlockingRun, LastDecision, LifecycleStatus, LockStatus, RunSummary};
pub use managed::{Managed, Runnable, Status};
pub use status::{CommonStatus, StatusCondition};

//! A Stack's Jobs, of which one runs at a time.
//!
//! Each Job has a new name, which is stored in the Stack's status before the Job is created. Only
//! the Pod that claims the Job's report does the work. The operator closes the report before it gives
//! a Job up, so it always knows whether a Pod began.
//!
//! An apply that is left to its plan's Pod is such a Job in everything but the Kubernetes object.

mod assist;
pub mod cleanup;
mod create;
mod handover;
mod liveness;
mod locks;
mod manager;
mod manifest;
mod monitor;
mod quota;
mod rbac;
mod report;
mod resources;
mod result;
mod sidecars;
mod site;
mod slots;

pub use create::Request;
pub use liveness::has_finished;
pub use locks::describe_lock;
pub use manager::{JobCache, Jobs};
pub use monitor::stop;
pub use quota::is_quota_exceeded;
pub use sidecars::end_lingering;
pub use slots::{JobId, Slots};

//! What a plan holds beyond its summary: values, configuration and reports, with no secret in them.
//!
//! A plan's JSON is masked once, and keeps Terraform's shape. Each policy's `before` and `after` are
//! derived from that. The details travel beside a policy's input and never in the lifecycle's, so
//! they cannot reach status or a decision record.

mod collect;
mod configuration;
mod document;
#[cfg(test)]
mod fuzz;
mod include;
mod markers;
mod mask;
mod masked;
mod secrets;
mod shape;
mod source;
mod unavailable;

pub use include::{DetailsByRun, Needs, PlanDetails};
pub use masked::{MAX_PLAN_JSON, MaskedPlan};
pub use secrets::redact_json;
pub use shape::resource_change;
pub use unavailable::Unavailable;

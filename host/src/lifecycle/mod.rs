//! The lifecycle that every kind with runs shares. It is pure: no I/O, clock or randomness.
//!
//! [`decide()`] takes an [`Observation`] and the object's [`Memory`], asks the policies and the
//! guard, and returns an [`Outcome`] with at most one [`Effect`]. [`driver`] is the loop around it.
//!
//! To follow one decision, read `decide`, `track`, `steps`, `evaluation`, `chain` and `guard`, in
//! that order.

mod activity;
pub mod annotations;
mod approvals;
mod arrangements;
mod backoff;
mod chain;
mod condition;
mod context;
mod decide;
mod decision_record;
mod describe;
pub mod details;
mod digest;
pub mod driver;
mod effect;
mod effect_history;
mod enforcement;
pub mod errors;
mod evaluation;
mod facts;
mod findings;
mod guard;
mod history;
mod memory;
mod observation;
mod plan;
mod protection;
mod reason;
pub mod redact;
mod review;
mod steps;
pub mod terraform_plan;
#[cfg(test)]
mod tests;
mod text;
mod track;
mod wanted;

pub use activity::{Activity, is_recent};
pub use approvals::ObservedApproval;
pub use arrangements::{Arrangements, Expiry};
pub use backoff::backoff;
pub use chain::{
    NoPolicies, PolicyChain, Ruling, Vote, check, consult, had_it_counted, if_applicable,
    is_plan_only,
};
pub use condition::{Condition, Health};
pub use context::{Bounds, Context};
pub use decide::{Outcome, decide};
pub use decision_record::Decision;
pub use describe::after_discard;
pub use details::{DetailsByRun, MaskedPlan, Needs, PlanDetails, Unavailable};
pub use digest::{InputDigests, digest, hex, sha256};
pub use effect::{Effect, Failure, Intent, WantedRun};
pub use enforcement::Enforcement;
pub use evaluation::Reliance;
pub use findings::{Findings, Reported};
pub use guard::{Verdict, judge};
pub use history::{MAX_HISTORY, history_entry};
pub use memory::Memory;
pub use observation::{DriftCheck, EndedPlanOnly, Observation, ObservedRun, Remote, Subject};
pub use plan::{MAX_CHANGES, add_warnings, reviewed_digest, summarize};
pub use protection::{Binding, Protections, Roster, mistyped_policies};
pub use reason::Reason;
pub use redact::Redactor;
pub use review::Review;

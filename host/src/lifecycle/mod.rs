//! The lifecycle that every kind with runs shares. It is pure: no I/O, clock or randomness.
//!
//! [`decide`] takes an [`Observation`] and the object's [`Memory`], asks the policies and the
//! guard, and returns an [`Outcome`] with at most one [`Effect`]. [`driver`] is the loop around it.

pub mod annotations;
mod backoff;
mod chain;
mod condition;
mod decision;
mod digest;
pub mod driver;
mod effect;
pub mod errors;
mod facts;
mod guard;
mod memory;
mod observation;
mod pass;
mod plan;
mod protection;
mod reason;
pub mod redact;
mod steps;
pub mod terraform_plan;
#[cfg(test)]
mod tests;
mod text;
mod track;
mod want;

pub use backoff::backoff;
pub use chain::{NoPolicies, PolicyChain, Ruling, Vote, check, consult};
pub use condition::{Condition, Health};
pub use decision::Decision;
pub use digest::{InputDigests, digest};
pub use effect::{Effect, Failure, Intent};
pub use guard::{Verdict, judge};
pub use memory::Memory;
pub use observation::{DriftCheck, Observation, ObservedRun, Remote, Subject};
pub use pass::{Bounds, Context, Outcome, decide};
pub use plan::{MAX_CHANGES, add_warnings, summarize};
pub use protection::{Binding, Protections, Roster, mistyped_policies};
pub use reason::Reason;
pub use redact::Redactor;
pub use want::Want;

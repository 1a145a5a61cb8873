//! The one lifecycle that every backend shares. It is pure: no I/O, clock or randomness.
//!
//! A driver (the operator, or the simulator) repeats four things:
//!
//! 1. Have the backend make an [`Observation`].
//! 2. Call [`decide`], which asks the policies and the guard, and returns an [`Outcome`].
//! 3. Store the outcome's [`Memory`], fenced against any change since the object was read.
//! 4. Only then have the backend carry out the [`Effect`], and [`Memory::record`] the result.
//!
//! A crash between any two of them is safe: the memory names what may have been sent.

pub mod annotations;
mod chain;
mod decision;
mod digest;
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
mod standing;
mod steps;
pub mod terraform_plan;
#[cfg(test)]
mod tests;
mod text;
mod track;
mod want;

pub use chain::{Advisers, NoPolicies, Ruling, Vote, check, consult};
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
pub use standing::{Health, Standing};
pub use want::Want;

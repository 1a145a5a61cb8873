//! The simulator: an executor on a virtual clock, under the driver that production runs.
//!
//! A simulation has one object. `host` implements the driver's trait over the simulated `world`
//! and injects the faults. A scenario's events act on the object, and `audit` checks every request
//! against the guarantees.

mod audit;
mod details;
mod duplicate;
mod environment;
pub mod format;
mod host;
mod object;
mod observe;
mod operator;
mod people;
mod play;
mod policies;
mod replay;
pub mod search;
mod simulation;
#[cfg(test)]
mod tests;
mod world;

pub use self::details::{PlanFile, supply};
pub use self::environment::Entry;
use self::environment::Pace;
pub use self::play::{Report, ask, play};
pub use self::policies::{Bindable, Policies};
pub use self::replay::{Replayed, StoredPlan, as_case, is_recorded, policy_of_candidate, replay};
use self::simulation::Simulation;

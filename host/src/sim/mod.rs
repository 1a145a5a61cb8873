//! The simulator: a third backend, on a virtual clock, under the lifecycle that production runs.
//!
//! A simulation is one object with its world. Its operator drives [`crate::lifecycle::decide`]
//! as the real one does, a scenario's events act on it, and an audit holds every request to the
//! guarantees, by the world's own truth.

mod audit;
pub mod format;
mod mistakes;
mod object;
mod operator;
mod people;
mod play;
mod policies;
mod replay;
pub mod search;
mod simulation;
mod summary;
#[cfg(test)]
mod tests;
mod world;

pub use self::play::{Report, ask, play};
pub use self::policies::{Bindable, Policies};
pub use self::replay::{Replayed, as_case, is_recorded, replay};
pub use self::simulation::Entry;
use self::simulation::{Pace, Simulation};
pub use self::summary::{RunSummary, Summary};

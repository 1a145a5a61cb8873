//! What the API says of workspaces and runs, kept as small as a fleet needs.

#[cfg(test)]
mod fuzz;
pub mod log;
mod run;
mod warnings;
mod workspace;

pub use run::{Run, phase};
pub use warnings::warnings;
pub use workspace::{Assessment, Attributes, CurrentState, Snapshot, StateVersion, VcsRepo};

//! What the API says of workspaces and runs, kept as small as a fleet needs.

#[cfg(test)]
mod fuzz;
pub mod log;
mod run;
mod workspace;

pub use run::{Run, phase};
pub use workspace::{Assessment, Attributes, Snapshot, StateVersion, VcsRepo};

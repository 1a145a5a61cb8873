//! Which Stacks wait for which.

mod commits;
mod graph;
mod readiness;

pub use commits::{COMMIT, Commits};
pub use graph::{Graph, Node};
pub use readiness::{readiness, refuse_cycle};

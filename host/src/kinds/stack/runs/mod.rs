//! A Stack's queue of Runs.

mod admission;
mod observed;
mod queue;

pub use admission::{INPUTS, is_ours, run_for};
pub use observed::{describe, observed};
pub use queue::{RunQueue, fail};

//! Workspaces, runs and logs as the API describes them. Only the fields in use are kept, to save memory.

#[cfg(test)]
mod fuzz;
pub mod log;
mod run;
mod workspace;

pub use run::{Attributes as RunAttributes, Run, phase};
pub use workspace::{
    Assessment, Attributes, CurrentState, Snapshot, StateVersion, VcsRepo, agent_pool_id,
};

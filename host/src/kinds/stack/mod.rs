//! The `Stack` kind, whose runs execute in Kubernetes Jobs.
//!
//! This executor does for a Stack what HCP does for a workspace. It keeps the queue of Runs, gives
//! the next Run a Job when there is room, and records the result. The lifecycle decides whether to
//! start, approve or retry a run.
//!
//! Start at `executor.rs`, which calls `sync`, `observe` and `act`. Those use the parts below. A
//! part imports only from the parts above it.
//!
//! | Part | Owns |
//! |---|---|
//! | `runs` | The queue of Runs |
//! | `state` | The state store's upkeep, `status.state`, and which Stack owns a state |
//! | `dependencies` | Which Stacks wait for which |
//! | `inputs` | Reading what the spec refers to, polling git and Flux, and the copies kept for a destroy |
//! | `jobs` | Creating, following and deleting Jobs |
//!
//! | In the Stack's namespace | Lasts |
//! |---|---|
//! | Runs, their Jobs, and each Job's report | until the history limit, or the Stack's deletion |
//! | a Job's input, ServiceAccount, Role and RoleBinding | while that Job runs |
//! | a ServiceAccount | as long as the Stack |
//!
//! None of these has an ownerReference, so a cascading delete cannot interrupt an apply.
//! `jobs/cleanup.rs` deletes them.

mod act;
mod defaults;
mod deletion;
mod dependencies;
mod error;
mod executor;
mod inputs;
mod jobs;
mod moving;
mod names;
mod namespaces;
mod observe;
mod options;
mod outputs;
mod previews;
mod quantity;
mod relevance;
mod requests;
mod runs;
mod state;
mod sync;
mod watch;

pub use executor::Stacks;

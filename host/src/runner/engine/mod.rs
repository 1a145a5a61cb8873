//! One interface to OpenTofu, Terraform and Pulumi. Nothing here knows of Kubernetes.
//!
//! A run takes two processes, each with a fresh copy of the source. The first calls [`prepare`]
//! and [`Engine::plan`]; the second calls [`prepare`] with the saved plan, and [`Engine::apply`].

mod console;
mod setup;
mod state;

use async_trait::async_trait;
use runwarden_sdk::{Operation, Plan, RunError};
use serde::{Deserialize, Serialize};

pub use console::Console;
pub use setup::{Backend, Setup, Variable};
pub use state::{HeldLock, Output, State};

/// An engine that is ready to work on one state.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Plans, and changes nothing. `None` means that there is nothing to apply.
    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error>;

    /// Applies the plan that [`prepare`] was given.
    async fn apply(&self) -> Result<(), Error>;

    /// Reads the state; `None` if there is none. It works after an interrupt, and under a lock.
    async fn state(&self) -> Result<Option<State>, Error>;

    /// Releases the locks with these ids and no others. One that is already gone is no error.
    async fn unlock(&self, ids: &[String]) -> Result<(), Error>;
}

/// Makes an engine ready: backend, variables, providers and dependencies.
///
/// To apply, give the [`Planned::saved`] of an earlier process that had the same source.
pub async fn prepare(
    setup: Setup,
    saved: Option<&[u8]>,
    console: &Console,
) -> Result<Box<dyn Engine>, Error> {
    let _ = saved;
    Err(console.error(&format!("the engine {} is not supported", setup.engine)))
}

/// What to plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// An apply, a destroy, or only a refresh.
    pub operation: Operation,
    /// Whether to trust the state, and not read the infrastructure first.
    pub no_refresh: bool,
    /// The addresses to limit the plan to; empty for everything.
    pub targets: Vec<String>,
}

/// A plan that changes something, if only an output.
pub struct Planned {
    /// The plan and all that must travel with it, compressed. It holds secrets.
    pub saved: Vec<u8>,
    /// What policies review. Its digest is that of `saved`.
    pub summary: Plan,
    /// What people review, with known secrets taken out.
    pub text: String,
    /// About how many bytes the state will take after the apply, once gzipped.
    pub state_size: Option<u64>,
}

/// Why an engine did not do its work.
#[derive(thiserror::Error)]
#[error("{}", .fact.text.as_deref().unwrap_or("the engine failed"))]
pub struct Error {
    /// The class and the redacted text. After an interrupt, the class is `interrupted`.
    pub fact: RunError,
    /// The locks that stood in the way.
    pub locks: Vec<HeldLock>,
    /// Whether an apply was killed, or could not save its state.
    pub state_unsaved: bool,
    /// The state that could not be saved, if the engine left it behind. It holds secrets.
    pub rescued_state: Option<Vec<u8>>,
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Error")
            .field("fact", &self.fact)
            .field("locks", &self.locks)
            .field("state_unsaved", &self.state_unsaved)
            .finish_non_exhaustive()
    }
}

impl From<RunError> for Error {
    fn from(fact: RunError) -> Self {
        Self {
            fact,
            locks: Vec::new(),
            state_unsaved: false,
            rescued_state: None,
        }
    }
}

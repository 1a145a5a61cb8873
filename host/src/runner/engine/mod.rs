//! One interface to OpenTofu, Terraform and Pulumi. Nothing here knows of Kubernetes.
//!
//! A run takes two processes, each with a fresh copy of the source. The first calls [`prepare`]
//! and [`Engine::plan`]; the second calls [`prepare`] with the saved plan, and [`Engine::apply`].

mod carried;
pub mod configuration;
mod console;
mod location;
mod plan_files;
pub(super) mod process;
mod pulumi;
mod setup;
mod state;
mod terraform;

use async_trait::async_trait;
use runwarden_sdk::{ErrorClass, Operation, Plan, RunError};
use serde::{Deserialize, Serialize};

use super::folder;
use crate::lifecycle::{digest, errors};
use plan_files::PlanFiles;

pub use console::Console;
pub use location::Location;
pub use setup::{Backend, Setup, Variable, without_templates};
pub use state::{HeldLock, Output, State};
pub use terraform::parse_state;

/// An engine that is ready to work on one state.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Where the state is; `None` for a backend whose arguments are not understood.
    fn location(&self) -> Option<Location>;

    /// The variables whose values reach neither plan nor state.
    fn ephemeral_variables(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether instance keys may come from a Secret. They outlast the code that made them.
    fn hides_keys(&self) -> bool {
        false
    }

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
    use runwarden_sdk::Engine::{OpenTofu, Pulumi, Terraform};

    let variables = setup.variables.iter().chain(&setup.current);
    console.hide(
        variables
            .filter(|it| it.sensitive)
            .map(|it| &it.value)
            .chain(&setup.secrets),
    );
    console.guard(setup.guarded());
    let saved = saved.map(PlanFiles::open).transpose()?;
    Ok(match setup.engine {
        OpenTofu | Terraform => Box::new(terraform::prepare(setup, saved, console).await?),
        Pulumi => Box::new(pulumi::prepare(setup, saved, console)?),
        other => {
            return Err(Error::misconfigured(format!(
                "there is no engine called {other}"
            )));
        }
    })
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

impl Planned {
    fn new(
        saved: &PlanFiles,
        mut summary: Plan,
        text: String,
        console: &Console,
    ) -> Result<Self, Error> {
        let saved = saved.seal()?;
        console.guarded(|secrets| secrets.plan(&mut summary));
        summary.digest = digest([&saved]);
        Ok(Self {
            saved,
            summary,
            text,
            state_size: None,
        })
    }
}

impl Error {
    /// An error in what the user asked for. The text must hold no secret.
    pub(super) fn misconfigured(text: impl Into<String>) -> Self {
        errors::of_class(ErrorClass::Configuration, Some(text.into())).into()
    }

    /// An error of the runner's own. The text must hold no secret.
    pub(super) fn internal(text: impl Into<String>) -> Self {
        errors::of_class(ErrorClass::Unknown, Some(text.into())).into()
    }

    /// The same error, said to be the cause of something. `context` must hold no secret.
    pub(super) fn after(self, context: &str) -> Self {
        errors::of_class(self.fact.class, Some(format!("{context}: {self}"))).into()
    }

    /// Gives only the position: the parser's own message may quote a secret.
    fn unreadable(what: &str, error: &serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        Self::internal(format!(
            "cannot read {what}: unexpected content at line {line}, column {column}"
        ))
    }

    fn no_operation(operation: Operation) -> Self {
        Self::misconfigured(format!("there is no operation called {operation}"))
    }

    fn no_plan() -> Self {
        Self::internal("there is no saved plan to apply")
    }
}

impl From<folder::Error> for Error {
    fn from(error: folder::Error) -> Self {
        match error {
            folder::Error::Io { .. } => Self::internal(error.to_string()),
            _ => Self::misconfigured(error.to_string()),
        }
    }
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

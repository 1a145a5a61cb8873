//! One interface to OpenTofu, Terraform and Pulumi. Nothing here calls the Kubernetes API.
//!
//! A run takes two steps, each with a fresh copy of the source. The first calls [`prepare`]
//! and [`Engine::plan`]; the second calls [`prepare`] with the saved plan, and [`Engine::apply`].

pub mod configuration;
mod console;
mod error;
#[cfg(test)]
mod fuzz;
mod interface;
mod location;
mod pipes;
mod plan_files;
pub(super) mod process;
mod pulumi;
mod setup;
mod snapshot;
mod state;
mod terraform;
mod unstartable;

use plan_files::PlanFiles;
use pulumi::Pulumi;
use runwarden_sdk::Engine as Kind;

pub use console::Console;
pub use error::Error;
pub use interface::{Engine, Planned, Request, StateSize};
pub use location::Location;
pub use setup::{Backend, Setup, Variable, without_templates};
pub use state::{HeldLock, Output, State};
pub use terraform::{parse_state, set_aside, smallest_downloads, token_variable};

/// Makes an engine ready: backend, variables, providers and dependencies.
///
/// To apply, pass the [`Planned::saved`] of an earlier step that had the same source.
pub async fn prepare(
    setup: Setup,
    saved: Option<&[u8]>,
    console: &Console,
) -> Result<Box<dyn Engine>, Error> {
    console.hide(setup.sensitive_variables().map(|it| &it.value));
    console.hide(&setup.secrets);
    console.guard(setup.guarded());
    let saved = saved.map(PlanFiles::open).transpose()?;
    match setup.engine {
        Kind::OpenTofu | Kind::Terraform => {
            Ok(Box::new(terraform::prepare(setup, saved, console).await?))
        }
        Kind::Pulumi => Ok(Box::new(Pulumi::prepare(setup, saved, console)?)),
        other => Err(Error::misconfigured(format!("unknown engine {other}"))),
    }
}

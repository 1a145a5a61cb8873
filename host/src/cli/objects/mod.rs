//! The day-to-day commands. `status` and `explain` cover every kind, and the rest need a kind with runs.
//!
//! All but `check` talk only to Kubernetes, with the caller's own rights. Except for `state`, they act only
//! through annotations and objects that a person could write by hand. [`crate::view`] works out what
//! to say, and these files render it.

mod act;
mod check;
mod explain;
mod logs;
mod plan;
mod preview;
mod render;
pub mod request;
mod run;
pub mod selection;
mod session;
pub mod state;
mod status;
mod wait;
pub mod watch;

use anyhow::Result;

pub use self::session::{Kinds, Scope, Session};
use crate::view::action::Verb;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List objects with their status, stalled objects first
    Status(status::Args),
    /// Show why an object has its status, and what to do next
    Explain(explain::Args),
    /// Request a run of one object or many
    Run(run::Args),
    /// Show what a run's plan would change, or plan another git reference
    Plan(plan::Args),
    /// Show a run's log
    Logs(logs::Args),
    /// Show the plan that awaits confirmation, and approve it
    Approve(act::VerdictArgs),
    /// Show the plan that awaits confirmation, and hold it back in your name
    Reject(act::VerdictArgs),
    /// Override an overridable policy's refusal, for one plan or run
    Override(act::RunArgs),
    /// Discard the plan that awaits confirmation
    Discard(act::RunArgs),
    /// Interrupt the run that is queued or executing
    Cancel(act::RunArgs),
    /// Request the release of a lock on the state
    Unlock(act::LockArgs),
    /// Confirm that you have checked a suspect or lost state, or what an adoption removes
    Acknowledge(act::Args),
    /// List, read, restore and move the versions of a Stack's state
    #[command(subcommand)]
    State(state::Command),
    /// Test the cluster, the tokens and the server, and list what a takeover would do. It changes nothing
    Check(check::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Status(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Run(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Logs(args) => args.run().await,
            Self::Approve(it) => it.run(Verb::Approve).await,
            Self::Reject(it) => it.run(Verb::Reject).await,
            Self::Override(it) => it.args.run(Verb::Override, it.run, None).await,
            Self::Discard(it) => it.args.run(Verb::Discard, it.run, None).await,
            Self::Cancel(it) => it.args.run(Verb::Cancel, it.run, None).await,
            Self::Unlock(it) => it.args.run(Verb::Unlock, it.lock, None).await,
            Self::Acknowledge(args) => args.run(Verb::Acknowledge, None, None).await,
            Self::State(command) => command.run().await,
            Self::Check(args) => args.run().await,
        }
    }
}

//! The day-to-day commands, for Workspaces and Stacks alike.
//!
//! They talk only to Kubernetes, with the caller's own rights, and act only by setting the
//! annotations that a person could set by hand. The operator and its policies do the rest.

mod explain;
mod follow;
mod history;
mod item;
mod live;
mod output;
mod remedy;
mod run;
mod runs;
mod selection;
mod session;
mod status;
mod steer;
mod words;

use anyhow::Result;

use self::steer::Verb;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how Workspaces and Stacks stand
    Status(status::Args),
    /// Tell why an object stands as it does, and the way out
    Explain(explain::Args),
    /// Ask for a run of one object or many
    Run(run::Args),
    /// Show what a run's plan would change
    Plan(output::PlanArgs),
    /// Show a run's log
    Logs(output::LogsArgs),
    /// Show the plan that awaits confirmation, and approve it
    Approve(steer::RunArgs),
    /// Turn down the plan that awaits confirmation
    Discard(steer::RunArgs),
    /// Interrupt the run that is queued or executing
    Cancel(steer::RunArgs),
    /// Ask for a lock on the state to be released
    Unlock(steer::LockArgs),
    /// Say that you have checked a suspect or lost state, or what an adoption removes
    Acknowledge(steer::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Status(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Run(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Logs(args) => args.run().await,
            Self::Approve(args) => args.run(Verb::Approve).await,
            Self::Discard(args) => args.run(Verb::Discard).await,
            Self::Cancel(args) => args.run(Verb::Cancel).await,
            Self::Unlock(args) => args.run().await,
            Self::Acknowledge(args) => args.run(Verb::Acknowledge, None).await,
        }
    }
}

/// How a command prints its result.
#[derive(clap::Args, Clone, Copy)]
struct Format {
    /// Print one line of JSON for each object
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Machine>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Machine {
    Json,
}

impl Format {
    fn is_json(self) -> bool {
        self.output.is_some()
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    super::print(serde_json::to_string(value)? + "\n")
}

//! `runwarden state`: reads and writes the state store, with the caller's own rights.

mod lock;
mod read;
mod relocate;
mod replacement;
mod target;
mod write;

use anyhow::Result;

pub use self::lock::Consent;
pub use self::read::{VERSION_HEADINGS, describe_version};
pub use self::replacement::Replacement;
pub use self::target::State;
use crate::cluster::{self, status_code};
use crate::state::Error;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the versions of a Stack's state, newest first
    History(read::HistoryArgs),
    /// Print a Stack's state
    Pull(read::PullArgs),
    /// Add a state file as the newest version
    Push(write::PushArgs),
    /// Add a copy of an earlier version as the newest
    Restore(write::RestoreArgs),
    /// Move a state and its versions to a Stack in another namespace
    Move(relocate::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let result = match self {
            Self::History(args) => args.run().await,
            Self::Pull(args) => args.run().await,
            Self::Push(args) => args.run().await,
            Self::Restore(args) => args.run().await,
            Self::Move(args) => args.run().await,
        };
        result.map_err(|error| match error.downcast_ref() {
            Some(Error::Cluster(cluster::Error::Request { cause, .. }))
                if status_code(cause) == Some(403) =>
            {
                anyhow::anyhow!(
                    "{error}; ask an administrator for the right to use Secrets in that namespace"
                )
            }
            _ => error,
        })
    }
}

//! The flags of HashiCorp's operator that have no effect here. They are accepted so that a
//! Deployment's arguments can be copied unchanged.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

/// The ignored flags that were given, each with the reason why it is ignored.
#[derive(Clone, Debug, Default)]
pub struct IgnoredFlags(Vec<(&'static str, &'static str)>);

impl IgnoredFlags {
    /// Logs a warning for each flag.
    pub fn warn(&self) {
        for (flag, why) in &self.0 {
            tracing::warn!("--{flag} is ignored: {why}");
        }
    }
}

const WORKERS: &str = "all kinds share one pool of workers; see --workers";
const POLLED: &str = "changes are watched and polled; see --poll-interval";
const FLAGS: [(&str, &str); 7] = [
    ("sync-period", POLLED),
    ("workspace-workers", WORKERS),
    ("agent-pool-workers", WORKERS),
    ("agent-token-workers", WORKERS),
    ("module-workers", WORKERS),
    ("project-workers", WORKERS),
    ("runs-collector-workers", WORKERS),
];

impl Args for IgnoredFlags {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(flag, _)| Arg::new(flag).long(flag).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |(flag, _): &(&str, _)| matches.ids().any(|id| id == flag);
        Ok(Self(FLAGS.into_iter().filter(is_given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

//! The flags of HashiCorp's operator that mean nothing here, accepted so that its arguments carry over.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

/// Those of the flags that were given.
#[derive(Clone, Debug, Default)]
pub struct ForeignFlags(Vec<(&'static str, &'static str)>);

impl ForeignFlags {
    /// Says of each that it is ignored, and why.
    pub fn warn(&self) {
        for (flag, why) in &self.0 {
            tracing::warn!("--{flag} is ignored: {why}");
        }
    }
}

const OTHER_KIND: &str = "that kind is still served by HashiCorp's operator";
const FLAGS: [(&str, &str); 12] = [
    (
        "workspace-workers",
        "many Workspaces are reconciled at once; see --workers",
    ),
    (
        "sync-period",
        "changes are watched and polled; see --poll-interval",
    ),
    ("agent-pool-workers", OTHER_KIND),
    ("agent-pool-sync-period", OTHER_KIND),
    ("agent-token-workers", OTHER_KIND),
    ("agent-token-sync-period", OTHER_KIND),
    ("module-workers", OTHER_KIND),
    ("module-sync-period", OTHER_KIND),
    ("project-workers", OTHER_KIND),
    ("project-sync-period", OTHER_KIND),
    ("runs-collector-workers", OTHER_KIND),
    ("runs-collector-sync-period", OTHER_KIND),
];

impl Args for ForeignFlags {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(flag, _)| Arg::new(flag).long(flag).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ForeignFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(
            FLAGS
                .into_iter()
                .filter(|(flag, _)| matches.contains_id(flag))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

//! The flags of HashiCorp's operator that have no effect here. They are accepted so that a
//! Deployment's arguments can be copied unchanged.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

/// The ignored flags that were given, each with the reason why it is ignored.
///
/// Flatten this after the kinds' options: a flag that a kind defines is not ignored.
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
const OTHER_KIND: &str = "that kind is still served by HashiCorp's operator";
const FLAGS: [(&str, &str); 12] = [
    ("sync-period", POLLED),
    ("workspace-workers", WORKERS),
    ("agent-pool-workers", WORKERS),
    ("agent-pool-sync-period", OTHER_KIND),
    ("agent-token-workers", WORKERS),
    ("agent-token-sync-period", OTHER_KIND),
    ("module-workers", WORKERS),
    ("module-sync-period", OTHER_KIND),
    ("project-workers", WORKERS),
    ("project-sync-period", OTHER_KIND),
    ("runs-collector-workers", WORKERS),
    ("runs-collector-sync-period", OTHER_KIND),
];

impl Args for IgnoredFlags {
    fn augment_args(mut command: Command) -> Command {
        for (flag, _) in FLAGS {
            if command
                .get_arguments()
                .all(|it| it.get_long() != Some(flag))
            {
                command = command.arg(Arg::new(flag).long(flag).hide(true));
            }
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // A kind's own flag has its field's name as its id, so it is not found here.
        let is_given = |(flag, _): &(&str, _)| matches.ids().any(|id| id == flag);
        Ok(Self(FLAGS.into_iter().filter(is_given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[arg(long)]
        module_sync_period: String,
        #[command(flatten)]
        ignored: IgnoredFlags,
    }

    #[test]
    fn a_flag_that_a_kind_defines_is_not_ignored() {
        let flags = Flags::parse_from(["-", "--module-sync-period=1m", "--module-workers=2"]);
        assert_eq!(flags.module_sync_period, "1m");
        assert_eq!(flags.ignored.0, [("module-workers", WORKERS)]);
    }
}

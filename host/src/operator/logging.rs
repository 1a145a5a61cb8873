//! The operator's log, on stderr.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result, anyhow};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "logging")]
pub struct Options {
    /// What to log: a level, or filters such as `info,runwarden::backends=debug`
    #[arg(long, env = "RUST_LOG", value_name = "FILTER", default_value = "info")]
    log_level: String,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn init(options: &Options) -> Result<()> {
    let filter = EnvFilter::try_new(&options.log_level)
        .context("--log-level is not a level or a list of filters")?;
    let colour =
        stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(colour);
    match options.log_format {
        Format::Text => log.with_target(false).try_init(),
        Format::Json => log
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .try_init(),
    }
    .map_err(|error| anyhow!("cannot start logging: {error}"))
}

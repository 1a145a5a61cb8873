//! The operator's log, on stderr.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result, anyhow};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "logging")]
pub struct Options {
    /// What to log: a level, or filters such as `info,runwarden::backends=debug` [default: $TF_LOG_OPERATOR, or info]
    #[arg(long, env = "RUST_LOG", value_name = "FILTER")]
    log_level: Option<String>,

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
    let filter = EnvFilter::try_new(
        options
            .log_level
            .as_deref()
            .unwrap_or_else(|| inherited_level()),
    )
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

/// The variable of HashiCorp's operator, which speaks of the operator and not of its libraries.
fn inherited_level() -> &'static str {
    match std::env::var("TF_LOG_OPERATOR")
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "trace" | "debug" => "info,runwarden=debug",
        "warn" => "warn",
        "error" | "dpanic" | "panic" | "fatal" => "error",
        _ => "info",
    }
}

//! The flag `--output`.

use anyhow::Result;

use crate::cli::terminal::print;

/// How a command prints its result.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print one line of JSON for each object
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Machine>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Machine {
    Json,
}

impl Format {
    pub fn is_json(self) -> bool {
        self.output.is_some()
    }
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(format_args!("{value}\n"))
}

//! The flag `--output`, in its two forms.

use anyhow::Result;

use super::terminal::print;

/// For a command that prints a line for each object or policy.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print one line of JSON for each result
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Machine>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Machine {
    Json,
}

/// For a command that prints one report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    /// For people
    #[default]
    Text,
    /// For scripts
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

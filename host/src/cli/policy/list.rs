//! `runwarden policy list`: the stock policies.

use anyhow::Result;
use runwarden_policies::BUILTINS;
use serde_json::json;

use crate::cli::terminal::print;
use crate::cli::terminal::{PLAIN, Table, paint, show};

#[derive(clap::Args)]
pub struct Args {
    /// Print a line of JSON for each policy
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.output.is_some() {
            return BUILTINS.iter().try_for_each(|it| {
                let line = json!({"name": it.name, "steps": it.steps, "summary": it.summary});
                print(format_args!("{line}\n"))
            });
        }
        let mut table = Table::new(["NAME", "WHAT IT DOES"]);
        for builtin in BUILTINS {
            table.row([builtin.name, builtin.summary].map(|text| paint(PLAIN, text)));
        }
        show(table)
    }
}

//! `runwarden policy list`: lists the stock policies.

use anyhow::Result;
use runwarden_policies::BUILTINS;
use serde_json::json;

use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{PLAIN, Table, paint, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.format.is_json() {
            return BUILTINS.iter().try_for_each(|it| {
                print_json(&json!({"name": it.name, "steps": it.steps, "summary": it.summary}))
            });
        }
        let mut table = Table::new(["NAME", "WHAT IT DOES"]);
        for builtin in BUILTINS {
            table.row([builtin.name, builtin.summary].map(|text| paint(PLAIN, text)));
        }
        show(table)
    }
}

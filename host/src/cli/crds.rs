//! `runwarden crds`.

use anyhow::{Context, Result};

use crate::kinds;

#[derive(clap::Args)]
pub struct Args {
    /// Print only those of these kinds [default: every kind]
    #[arg(value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = kinds::NAMES.to_vec())]
    kinds: Vec<String>,
}

impl Args {
    /// Prints the CRDs as a stream of YAML documents.
    pub fn run(self) -> Result<()> {
        for (_, crd) in kinds::crds(&self.kinds) {
            let yaml = serde_saphyr::to_string(&crd).context("cannot write a CRD as YAML")?;
            super::terminal::print(format_args!("---\n{yaml}"))?;
        }
        Ok(())
    }
}

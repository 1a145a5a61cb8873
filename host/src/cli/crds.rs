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
        let is_asked = |kind: &str| self.kinds.iter().any(|it| it.eq_ignore_ascii_case(kind));
        let mut all = kinds::crds();
        all.retain(|(kind, _)| self.kinds.is_empty() || is_asked(kind));
        for crd in all.iter().flat_map(|(_, crds)| crds) {
            let yaml = serde_saphyr::to_string(crd).context("cannot write a CRD as YAML")?;
            super::terminal::print(format_args!("---\n{yaml}"))?;
        }
        Ok(())
    }
}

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
        // Every kind with runs lists the CRD of Approval.
        let mut printed = std::collections::BTreeSet::new();
        let crds = all.iter().flat_map(|(_, crds)| crds);
        for crd in crds.filter(|crd| printed.insert(&crd.metadata.name)) {
            let yaml = serde_saphyr::to_string(crd).context("cannot write a CRD as YAML")?;
            super::terminal::print(format_args!("---\n{yaml}"))?;
        }
        Ok(())
    }
}

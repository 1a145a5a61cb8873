//! `runwarden crds`.

use anyhow::{Context, Result};

/// Prints the CRDs as a stream of YAML documents.
pub fn run() -> Result<()> {
    for crd in crate::kinds::crds() {
        let yaml = serde_saphyr::to_string(&crd).context("cannot write a CRD as YAML")?;
        super::terminal::print(format_args!("---\n{yaml}"))?;
    }
    Ok(())
}

//! `runwarden crds`.

use anyhow::{Context, Result};
use kube::CustomResourceExt;

use crate::api::run::Run;
use crate::api::stack::Stack;
use crate::api::workspace;

/// Prints the CRDs as a stream of YAML documents.
pub fn run() -> Result<()> {
    for crd in [workspace::crd(), Stack::crd(), Run::crd()] {
        let yaml = serde_saphyr::to_string(&crd).context("cannot write a CRD as YAML")?;
        super::print(format_args!("---\n{yaml}"))?;
    }
    Ok(())
}

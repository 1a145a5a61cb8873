//! `runwarden crds`.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::api::workspace;

/// Prints the CRDs as a stream of YAML documents.
pub fn run() -> Result<()> {
    let crds: Vec<CustomResourceDefinition> = vec![workspace::crd()];
    for crd in crds {
        let yaml = serde_saphyr::to_string(&crd).context("cannot write a CRD as YAML")?;
        super::print(format_args!("---\n{yaml}"))?;
    }
    Ok(())
}

//! Whether HashiCorp's operator may be running in the cluster.
//!
//! It serves all of its kinds, and none can be switched off. Two operators must never serve one
//! object, so any trace of it keeps its kinds from being served by default. The exception is
//! `Workspace`, which an installation serves from the start.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::Options;
use crate::api::Managed;
use crate::cluster::{Cluster, status_code};

/// Its kinds other than `Workspace`. It does not start without their CRDs.
const KINDS: [&str; 5] = [
    "AgentPool",
    "AgentToken",
    "Module",
    "Project",
    "RunsCollector",
];
/// It holds this Lease while it runs, and leaves it behind.
const LEASE: &str = "hashicorp-hcp-terraform-operator";
/// Its CRDs have this annotation, which stays when ours are applied over them on the server.
const GENERATOR: &str = "controller-gen.kubebuilder.io/version";

/// Why the kind is served only if `--kinds` names it.
pub async fn why_not_by_default<K: Managed>(
    cluster: &Cluster,
    options: &Options,
) -> anyhow::Result<Option<String>> {
    if options.beside_hcp_operator {
        let why = "--beside-hcp-operator says that HashiCorp's operator is running";
        return Ok(Some(why.to_owned()));
    }
    match look::<K>(cluster).await {
        Err(error) if status_code(&error) == Some(403) => Ok(Some(format!(
            "the operator's RBAC does not let it read {}s, or look for HashiCorp's operator",
            K::KIND
        ))),
        why => Ok(why?),
    }
}

/// A sign that HashiCorp's operator is or was installed. It completes "because ...".
pub async fn trace(client: &Client) -> kube::Result<Option<String>> {
    for kind in KINDS {
        let theirs = |crd: &_| !is_ours(crd) || crd.annotations().contains_key(GENERATOR);
        if crd(client, kind).await?.as_ref().is_some_and(theirs) {
            return Ok(Some(format!("its {kind} CRD is installed")));
        }
    }
    let named = ListParams::default().fields(&format!("metadata.name={LEASE}"));
    let leases = Api::<Lease>::all(client.clone())
        .list_metadata(&named)
        .await?;
    Ok(leases.iter().next().map(|lease| {
        format!(
            "its Lease {LEASE} is in namespace {}",
            lease.namespace().unwrap_or_default()
        )
    }))
}

/// Whether a CRD of one of HashiCorp's kinds has Runwarden's status fields.
pub fn is_ours(crd: &CustomResourceDefinition) -> bool {
    let mut status_fields = crd.spec.versions.iter().filter_map(|version| {
        let root = version.schema.as_ref()?.open_api_v3_schema.as_ref()?;
        root.properties.as_ref()?.get("status")?.properties.as_ref()
    });
    status_fields.any(|fields| fields.contains_key("kept"))
}

/// Fails with 403 if the operator lacks its rights.
async fn look<K: Managed>(cluster: &Cluster) -> kube::Result<Option<String>> {
    // The right to list proves nothing: the operator has it for kinds that it does not serve.
    let namespace = cluster.namespaces.first().map_or("default", String::as_str);
    cluster.api::<K>(namespace).get_metadata_opt("any").await?;
    if !crd(&cluster.client, K::KIND)
        .await?
        .as_ref()
        .is_some_and(is_ours)
    {
        return Ok(Some(format!(
            "the installed {} CRD is not Runwarden's",
            K::KIND
        )));
    }
    let trace = trace(&cluster.client).await?;
    Ok(trace.map(|it| format!("HashiCorp's operator may still be serving them, because {it}")))
}

async fn crd(client: &Client, kind: &str) -> kube::Result<Option<CustomResourceDefinition>> {
    let name = format!("{}s.app.terraform.io", kind.to_lowercase());
    Api::all(client.clone()).get_opt(&name).await
}

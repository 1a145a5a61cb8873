//! Whether Projects can be served without being asked for.
//!
//! HashiCorp's operator cannot switch off its Project controller, and installations that took over
//! only its Workspaces rely on that controller. Two operators must never serve one Project.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, CustomResourceExt, Resource};

use crate::api::project::Project;
use crate::cluster::{Cluster, status_code};
use crate::controller::Shared;

/// The kinds that only HashiCorp's operator defines. It does not start without their CRDs.
///
/// The Project CRD says nothing about that operator, because `runwarden crds` replaces it.
const UPSTREAM_KINDS: [&str; 4] = ["AgentPool", "AgentToken", "Module", "RunsCollector"];

/// Why Projects are served only if `--kinds` names them.
pub async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
    let cluster = &shared.cluster;
    let version = Project::api_version(&());
    let group = cluster.client.list_api_group_resources(&version).await?;
    let is_installed = |kind: &&str| group.resources.iter().any(|it| it.kind == *kind);
    if let Some(kind) = UPSTREAM_KINDS.into_iter().find(is_installed) {
        return Ok(Some(format!(
            "HashiCorp's operator may still be serving them, because its {kind} CRD is installed"
        )));
    }
    let why = match has_own_crd(cluster).await {
        _ if shared.hcp.sessions()?.options.beside_hcp_operator => {
            "--beside-hcp-operator says that HashiCorp's operator is running"
        }
        Ok(true) => return Ok(None),
        Ok(false) => "the installed Project CRD is not Runwarden's",
        Err(error) if status_code(&error) == Some(403) => {
            "the operator's RBAC does not let it read Projects and their CRD"
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Some(why.to_owned()))
}

/// Whether the CRD has Runwarden's status fields. Fails with 403 if the operator lacks its rights.
async fn has_own_crd(cluster: &Cluster) -> kube::Result<bool> {
    for api in cluster.served::<Project>().iter().take(1) {
        api.list_metadata(&ListParams::default().limit(1)).await?;
    }
    let crds = Api::<CustomResourceDefinition>::all(cluster.client.clone());
    let crd = crds.get(Project::crd_name()).await?;
    let mut status_fields = crd.spec.versions.iter().filter_map(|version| {
        let root = version.schema.as_ref()?.open_api_v3_schema.as_ref()?;
        root.properties.as_ref()?.get("status")?.properties.as_ref()
    });
    Ok(status_fields.any(|fields| fields.contains_key("kept")))
}

//! The `RunsCollector` kind: a superset of the one that HashiCorp's operator defines.

#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::columns::with_health_columns;
use super::hcp::{HcpObject, Reference, Token, ids};
use super::rules::{ONE_REFERENCE, with_rules};
use super::{CommonStatus, Managed, Status};

/// The pool whose runs are counted.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "RunsCollector",
    namespaced,
    status = "RunsCollectorStatus",
    doc = "Counts the unfinished runs of an agent pool, as the metrics hcp_tf_runs and hcp_tf_runs_total.",
    printcolumn(name = "Pool ID", type_ = "string", json_path = ".status.agentPool.id"),
    printcolumn(
        name = "Pool Name",
        type_ = "string",
        json_path = ".status.agentPool.name"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct RunsCollectorSpec {
    /// The organization that holds the pool.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token. Only the runs that it can see are counted.
    pub token: Token,
    /// The pool, which must exist.
    #[schemars(transform = ids("^apool-"))]
    pub agent_pool: Reference,
}

/// The pool as it was last seen.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct RunsCollectorStatus {
    /// The pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_pool: Option<Reference>,
    /// What every kind reports.
    #[serde(flatten)]
    pub common: CommonStatus,
}

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    let (rule, message) = ONE_REFERENCE;
    let crd = with_rules(
        RunsCollector::crd(),
        &[(&["spec.agentPool"], rule, message)],
    );
    with_health_columns(crd)
}

impl Status for RunsCollectorStatus {
    fn common(&self) -> &CommonStatus {
        &self.common
    }

    fn common_mut(&mut self) -> &mut CommonStatus {
        &mut self.common
    }
}

impl Managed for RunsCollector {
    type Status = RunsCollectorStatus;

    const KIND: &'static str = "RunsCollector";
    const FINALIZER: &'static str = "runscollector.app.terraform.io/finalizer";

    fn status(&self) -> Option<&RunsCollectorStatus> {
        self.status.as_ref()
    }
}

impl HcpObject for RunsCollector {
    fn organization(&self) -> &str {
        &self.spec.organization
    }

    fn token(&self) -> &Token {
        &self.spec.token
    }

    fn needs_token_to_delete(&self) -> bool {
        false
    }

    fn problems(&self) -> Vec<String> {
        Vec::from_iter(self.spec.agent_pool.problem("agentPool"))
    }
}

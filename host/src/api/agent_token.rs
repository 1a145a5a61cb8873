//! The `AgentToken` kind: a superset of the one that HashiCorp's operator defines.

#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::{HoldsTokens, TokenEntry, TokensStatus, token_problems};
use super::columns::with_health_columns;
use super::hcp::{DeletionPolicy, HcpObject, Location, Reference, Token, ids};
use super::rules::{ONE_REFERENCE, with_rules};
use super::{CommonStatus, Managed, Status};

/// The tokens that should exist, and the Secret that should hold them.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "AgentToken",
    namespaced,
    status = "AgentTokenStatus",
    doc = "Tokens with which agents join a pool in HCP Terraform or Terraform Enterprise.",
    printcolumn(
        name = "Pool Name",
        type_ = "string",
        json_path = ".status.agentPool.name"
    ),
    printcolumn(name = "Pool ID", type_ = "string", json_path = ".status.agentPool.id")
)]
#[serde(rename_all = "camelCase")]
pub struct AgentTokenSpec {
    /// The organization that holds the pool.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token.
    pub token: Token,
    /// The pool, which must exist. Changing it replaces the tokens.
    #[schemars(transform = ids("^apool-"))]
    pub agent_pool: Reference,
    /// The tokens. One that is taken off this list is revoked.
    #[schemars(length(min = 1))]
    pub agent_tokens: Vec<TokenEntry>,
    /// The Secret to create, with a key for each token. Changing it moves the tokens.
    #[schemars(length(min = 1))]
    pub secret_name: String,
    /// `merge` leaves the pool's other tokens alone. `owner` revokes those that no other object manages.
    #[serde(default)]
    pub management_policy: ManagementPolicy,
    /// What deleting this object does. `retain` leaves the tokens and the Secret. `destroy` revokes the tokens.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

/// What happens to the pool's other tokens.
#[expect(missing_docs, reason = "the field's description covers them")]
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum ManagementPolicy {
    #[default]
    Merge,
    Owner,
}

/// The tokens as they were last seen.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentTokenStatus {
    /// The pool that has the tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_pool: Option<Reference>,
    /// The server and organization that hold that pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The Secret that holds the tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The tokens.
    #[serde(flatten)]
    pub tokens: TokensStatus,
    /// What every kind reports.
    #[serde(flatten)]
    pub common: CommonStatus,
}

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    let (rule, message) = ONE_REFERENCE;
    let crd = with_rules(AgentToken::crd(), &[(&["spec.agentPool"], rule, message)]);
    with_health_columns(crd)
}

impl Status for AgentTokenStatus {
    fn common(&self) -> &CommonStatus {
        &self.common
    }

    fn common_mut(&mut self) -> &mut CommonStatus {
        &mut self.common
    }
}

impl Managed for AgentToken {
    type Status = AgentTokenStatus;

    const KIND: &'static str = "AgentToken";
    const FINALIZER: &'static str = "agenttoken.app.terraform.io/finalizer";

    fn status(&self) -> Option<&AgentTokenStatus> {
        self.status.as_ref()
    }
}

impl HcpObject for AgentToken {
    fn organization(&self) -> &str {
        &self.spec.organization
    }

    fn token(&self) -> &Token {
        &self.spec.token
    }

    fn needs_token_to_delete(&self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Destroy
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = token_problems(&self.spec.agent_tokens);
        problems.extend(self.spec.agent_pool.problem("agentPool"));
        if !super::names::is_name(&self.spec.secret_name) {
            problems
                .push("spec.secretName: use only lower-case letters, digits, `-` and `.`".into());
        }
        problems
    }
}

impl HoldsTokens for AgentToken {
    fn wanted_tokens(&self) -> &[TokenEntry] {
        &self.spec.agent_tokens
    }

    fn tokens(status: &mut AgentTokenStatus) -> &mut TokensStatus {
        &mut status.tokens
    }
}

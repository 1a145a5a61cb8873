//! The AgentPool spec. Names, defaults and schema rules are those of HashiCorp's operator.

#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::status::AgentPoolStatus;
use crate::api::Managed;
use crate::api::agents::{HoldsTokens, TokenEntry, TokensStatus, token_problems};
use crate::api::columns::with_health_columns;
use crate::api::hcp::{DeletionPolicy, HcpObject, Token};
use crate::api::owning::{Custody, Owning, Thing};
use crate::api::rules::{Rule, with_rules};
use crate::api::schema::any_object;

/// The environment variable from which an agent reads its token.
pub const AGENT_TOKEN: &str = "TFC_AGENT_TOKEN";

/// How the name of each pool's Deployment begins.
pub const DEPLOYMENT_PREFIX: &str = "agents-of-";

/// The pool that should exist, with its tokens and its agents.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "AgentPool",
    namespaced,
    status = "AgentPoolStatus",
    doc = "An agent pool in HCP Terraform or Terraform Enterprise, and the agents that serve it.",
    printcolumn(name = "Pool ID", type_ = "string", json_path = ".status.agentPoolID"),
    printcolumn(
        name = "Desired",
        type_ = "integer",
        json_path = ".status.autoscaling.desiredReplicas"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct AgentPoolSpec {
    /// The pool's name. Changing it renames the pool.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The organization that holds the pool. A pool cannot move to another.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token.
    pub token: Token,
    /// The tokens to keep in the Secret `<name>-agent-pool`. The pool's other tokens are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub agent_tokens: Vec<TokenEntry>,
    /// The agents to run in this namespace. Unset deletes their Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_deployment: Option<AgentDeployment>,
    /// Makes the number of agents follow the pool's runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// What deleting this object does. `retain` leaves the pool and its tokens. `destroy` deletes the pool once no workspace uses it.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

/// The Deployment `agents-of-<name>`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct AgentDeployment {
    /// How many agents to run without `autoscaling`. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The spec of the agents' Pods. The default is one container with the image `hashicorp/tfc-agent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub spec: Option<Value>,
    /// More labels for the Pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// The limits of autoscaling.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest agents to run.
    pub min_replicas: i32,
    /// The most agents to run.
    pub max_replicas: i32,
    /// How long after a change of the number of agents the next may come.
    #[serde(default = "five_minutes")]
    pub cooldown_period_seconds: i32,
    /// The same, for each direction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cooldown_period: Option<Cooldown>,
    /// On a server that cannot list an organization's runs, only these workspaces count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_workspaces: Option<Vec<TargetWorkspace>>,
}

/// The cooldown for each direction. One that is unset is `cooldownPeriodSeconds`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Cooldown {
    /// Before agents are added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_up_seconds: Option<i32>,
    /// Before agents are removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_down_seconds: Option<i32>,
}

/// One or more workspaces.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct TargetWorkspace {
    /// A workspace's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A workspace's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// A name in which `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub wildcard_name: Option<String>,
}

const REPLICA_RANGE: &str = "minReplicas must be from 0 to maxReplicas";
const RULES: &[Rule] = &[(
    &["spec.autoscaling"],
    "0 <= self.minReplicas && self.minReplicas <= self.maxReplicas",
    REPLICA_RANGE,
)];
/// The object's name is the value of a label.
const LONGEST_NAME: usize = 63;

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    with_health_columns(with_rules(AgentPool::crd(), RULES))
}

impl AgentPool {
    /// The name of the Secret that holds its tokens.
    pub fn secret_name(&self) -> String {
        format!("{}-agent-pool", self.name_any())
    }

    /// The name of its agents' Deployment.
    pub fn deployment_name(&self) -> String {
        format!("{DEPLOYMENT_PREFIX}{}", self.name_any())
    }
}

impl AgentDeployment {
    /// Whether a container of the spec sets this environment variable itself.
    pub fn sets(&self, variable: &str) -> bool {
        let mut variables = self
            .containers()
            .flat_map(|it| it["env"].as_array())
            .flatten();
        variables.any(|it| it["name"] == variable)
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        (self.spec.iter().flat_map(|it| it["containers"].as_array())).flatten()
    }
}

impl Managed for AgentPool {
    type Status = AgentPoolStatus;

    const KIND: &'static str = "AgentPool";
    const FINALIZER: &'static str = "agentpool.app.terraform.io/finalizer";

    fn status(&self) -> Option<&AgentPoolStatus> {
        self.status.as_ref()
    }
}

impl HcpObject for AgentPool {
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
        let mut rule = |is_valid: bool, field: &str, problem: &str| {
            problems.extend((!is_valid).then(|| format!("{field}: {problem}")));
        };
        if let Some(it) = &self.spec.autoscaling {
            let is_valid = (0..=it.max_replicas).contains(&it.min_replicas);
            rule(is_valid, "spec.autoscaling", REPLICA_RANGE);
            let has_agents = self.spec.agent_deployment.is_some();
            rule(has_agents, "spec.autoscaling", "it needs agentDeployment");
        }
        if let Some(agents) = &self.spec.agent_deployment {
            let has_token = !self.spec.agent_tokens.is_empty() || agents.sets(AGENT_TOKEN);
            rule(
                has_token,
                "spec.agentTokens",
                "agentDeployment needs at least one",
            );
            rule(
                agents.replicas.is_none_or(|replicas| replicas >= 0),
                "spec.agentDeployment.replicas",
                "it cannot be negative",
            );
            rule(
                agents.spec.is_none()
                    || agents.containers().next().is_some()
                        && agents.containers().all(Value::is_object),
                "spec.agentDeployment.spec.containers",
                "give a list with the agent's container",
            );
            rule(
                self.name_any().len() <= LONGEST_NAME,
                "metadata.name",
                "with agentDeployment it may have at most 63 characters",
            );
        }
        problems
    }
}

impl Owning for AgentPool {
    const THING: Thing = Thing {
        noun: "agent pool",
        title: "Agent pool",
        collection: "agent-pools",
        name_filter: "q",
        permission: "can-update-agent-pools",
        has_description: false,
        deletable: "no workspace uses it",
        link: "runwarden.io/agent-pool",
    };

    fn wanted_name(&self) -> &str {
        &self.spec.name
    }

    fn custody(status: &AgentPoolStatus) -> (&str, &Custody) {
        (&status.agent_pool_id, &status.custody)
    }

    fn custody_mut(status: &mut AgentPoolStatus) -> (&mut String, &mut Custody) {
        (&mut status.agent_pool_id, &mut status.custody)
    }
}

impl HoldsTokens for AgentPool {
    fn wanted_tokens(&self) -> &[TokenEntry] {
        &self.spec.agent_tokens
    }

    fn tokens(status: &mut AgentPoolStatus) -> &mut TokensStatus {
        &mut status.tokens
    }
}

fn five_minutes() -> i32 {
    300
}

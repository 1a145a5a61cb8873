//! The template of the agents' Pods. It equals that of HashiCorp's operator, down to the order of
//! the variables, so that handing a pool over in either direction restarts no agent.

use kube::ResourceExt;
use reqwest::Url;
use serde_json::{Value, json};

use crate::api::agent_pool::{AGENT_TOKEN, AgentDeployment, AgentPool};
use crate::hcp::client::Server;

/// The label that selects a pool's Pods. A Deployment's selector cannot be changed.
pub const POOL_NAME: &str = "agentpool.app.terraform.io/pool-name";
/// The environment variable with the name under which the server lists an agent.
pub const AGENT_NAME: &str = "TFC_AGENT_NAME";

/// Set on the Pods once their token has been replaced, so that they restart and read the new one.
pub const TOKEN_ID: &str = "runwarden.io/agent-token-id";
const AGENT: &str = "tfc-agent";
/// An agent that is told to stop first finishes its run.
const GRACE_SECONDS: u32 = 900;

/// The template for a valid spec. `token` is the key of the pool's Secret that the agents use.
pub fn template(
    pool: &AgentPool,
    agents: &AgentDeployment,
    token: Option<&str>,
    server: &Url,
) -> Value {
    let usual = || json!({"containers": [{"name": AGENT, "image": "hashicorp/tfc-agent"}]});
    let mut spec = agents.spec.clone().unwrap_or_else(usual);
    if spec["terminationGracePeriodSeconds"].is_null() {
        spec["terminationGracePeriodSeconds"] = GRACE_SECONDS.into();
    }
    let variables = variables(pool, token, server);
    let containers = spec["containers"].as_array_mut().into_iter().flatten();
    let mut containers = Vec::from_iter(containers);
    // A sidecar must not get the token. If no container can be told apart, any may be an agent.
    if containers.iter().any(|it| is_agent(it)) {
        containers.retain(|it| is_agent(it));
    }
    for container in containers {
        let mut env = container["env"].as_array().cloned().unwrap_or_default();
        let missing = variables
            .iter()
            .filter(|new| env.iter().all(|it| it["name"] != new["name"]));
        env.extend(Vec::from_iter(missing.cloned()));
        container["env"] = env.into();
    }
    let mut labels = agents.labels.clone();
    labels.insert(POOL_NAME.to_owned(), pool.name_any());
    json!({"metadata": {"labels": labels, "annotations": agents.annotations}, "spec": spec})
}

fn is_agent(container: &Value) -> bool {
    let text = |field| container[field].as_str().unwrap_or_default();
    text("name") == AGENT || text("image").contains(AGENT)
}

fn variables(pool: &AgentPool, token: Option<&str>, server: &Url) -> Vec<Value> {
    let token = token.map(|key| json!({"secretKeyRef": {"name": pool.secret_name(), "key": key}}));
    let address = (server.authority() != Server::DEFAULT_HOST).then(|| format!("{server}api/v2/"));
    let all = [
        Some(json!({"name": "TFC_AGENT_AUTO_UPDATE", "value": "disabled"})),
        token.map(|from| json!({"name": AGENT_TOKEN, "valueFrom": from})),
        Some(
            json!({"name": AGENT_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        ),
        address.map(|value| json!({"name": "TFC_ADDRESS", "value": value})),
    ];
    all.into_iter().flatten().collect()
}

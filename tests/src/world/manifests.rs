//! The smallest valid manifests, for tests to add to.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::cluster::Json;
use crate::hcp::ORGANIZATION;

/// The Secret in every world's namespace whose key `token` holds an owner's HCP token.
pub const TOKEN_SECRET: &str = "tfc";

/// A Workspace with only its required fields. The HCP workspace has the same name.
pub fn workspace(name: &str) -> Json {
    of_kind("Workspace", name, json!({"name": name}))
}

fn of_kind(kind: &str, name: &str, spec: Value) -> Json {
    let common = Json(json!({
        "apiVersion": "app.terraform.io/v1alpha2",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "organization": ORGANIZATION,
            "token": {"secretKeyRef": {"name": TOKEN_SECRET, "key": "token"}},
        },
    }));
    common.with_spec(spec)
}

/// A Project with only its required fields. The HCP project has the same name.
pub fn project(name: &str) -> Json {
    of_kind("Project", name, json!({"name": name}))
}

/// A Module with only its required fields, in the HCP workspace of the same name.
pub fn module(name: &str) -> Json {
    let source = json!({"source": "example/network/local", "version": "1.0.0"});
    of_kind(
        "Module",
        name,
        json!({"workspace": {"name": name}, "module": source}),
    )
}

/// An AgentPool with one token, named `agents`, and no Deployment. The HCP pool has the same name.
pub fn agent_pool(name: &str) -> Json {
    of_kind(
        "AgentPool",
        name,
        json!({"name": name, "agentTokens": [{"name": "agents"}]}),
    )
}

/// An AgentToken for the pool with this name. Its one token and its Secret are named after it.
pub fn agent_token(name: &str, pool: &str) -> Json {
    let spec =
        json!({"agentPool": {"name": pool}, "agentTokens": [{"name": name}], "secretName": name});
    of_kind("AgentToken", name, spec)
}

/// A RunsCollector for the pool with this name.
pub fn runs_collector(name: &str, pool: &str) -> Json {
    of_kind("RunsCollector", name, json!({"agentPool": {"name": pool}}))
}

/// A Stack with this spec.
pub fn stack(name: &str, spec: Value) -> Json {
    Json(json!({
        "apiVersion": "runwarden.io/v1alpha1",
        "kind": "Stack",
        "metadata": {"name": name},
        "spec": spec,
    }))
}

/// A Secret with these keys and values.
pub fn secret(name: &str, entries: &[(&str, &str)]) -> Json {
    let encode = |&(key, value): &(&str, &str)| (key.to_owned(), ByteString(value.into()));
    let data: BTreeMap<_, _> = entries.iter().map(encode).collect();
    Json(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}))
}

/// A ConfigMap with these keys and values.
pub fn config_map(name: &str, entries: &[(&str, &str)]) -> Json {
    let data: BTreeMap<_, _> = entries.iter().copied().collect();
    Json(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}))
}

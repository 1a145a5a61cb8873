//! The smallest valid manifests, for tests to add to.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::json;

use crate::cluster::Json;
use crate::hcp::ORGANIZATION;

/// The Secret in every world's namespace whose key `token` holds an owner's HCP token.
pub const TOKEN_SECRET: &str = "tfc";

/// A Workspace with only its required fields. The HCP workspace has the same name.
pub fn workspace(name: &str) -> Json {
    Json(json!({
        "apiVersion": "app.terraform.io/v1alpha2",
        "kind": "Workspace",
        "metadata": {"name": name},
        "spec": {
            "name": name,
            "organization": ORGANIZATION,
            "token": {"secretKeyRef": {"name": TOKEN_SECRET, "key": "token"}},
        },
    }))
}

/// A Project with only its required fields. The HCP project has the same name.
pub fn project(name: &str) -> Json {
    workspace(name).with(json!({"kind": "Project"}))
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

//! Reads what the server has for an object that Runwarden has yet to take over.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::Deserialize;

use crate::api::agent_pool::AgentPool;
use crate::api::agents::TokensStatus;
use crate::api::names::is_name;
use crate::cluster::secret_key;
use crate::hcp::client::{Client, Entry, Error, Request};
use crate::hcp::poller::Source;
use crate::hcp::resources::Snapshot;
use crate::view::Object;

/// The workspace, project or agent pool that an object's status names.
pub enum Remote {
    /// It was not read, or the read failed.
    Unread,
    /// The server answers 404.
    Missing,
    Workspace(Arc<Snapshot>),
    Project,
    /// With the names of the recorded tokens that are revoked, or whose values are not in the Secret.
    Pool {
        unusable: Vec<String>,
    },
}

impl Remote {
    pub async fn read(
        cluster: &kube::Client,
        api: &Client,
        source: &Source,
        object: &Object,
    ) -> Self {
        let Some(id) = id(object).filter(|_| object.status.common.conditions.is_empty()) else {
            return Self::Unread;
        };
        let read = match object.kind.name() {
            "Workspace" | "Module" => source.one(api, id).await.map(Self::Workspace),
            "Project" => (api.send(Request::get(&["projects", id])).await).map(|()| Self::Project),
            "RunsCollector" => Ok(Self::Pool {
                unusable: Vec::new(),
            }),
            _ => pool(cluster, api, object, id).await,
        };
        read.unwrap_or_else(|error| {
            if error.is_not_found() {
                Self::Missing
            } else {
                Self::Unread
            }
        })
    }
}

/// The id of what the object's status names on the server.
pub fn id(object: &Object) -> Option<&str> {
    let pointers = [
        "/status/workspaceID",
        "/status/id",
        "/status/agentPoolID",
        "/status/agentPool/id",
    ];
    pointers.into_iter().find_map(|it| object.field(it))
}

async fn pool(
    cluster: &kube::Client,
    api: &Client,
    object: &Object,
    id: &str,
) -> Result<Remote, Error> {
    let listed: Vec<Entry> =
        (api.list(Request::get(&["agent-pools", id, "authentication-tokens"]))).await?;
    let name = match object.typed::<AgentPool>() {
        Ok(pool) => Some(pool.secret_name()),
        Err(_) => object.field("/spec/secretName").map(str::to_owned),
    };
    let Some(name) = name.filter(|it| is_name(it)) else {
        return Ok(Remote::Unread);
    };
    let Ok(secret) = Api::<Secret>::namespaced(cluster.clone(), &object.namespace)
        .get_opt(&name)
        .await
    else {
        return Ok(Remote::Unread);
    };
    let mut tokens = TokensStatus::deserialize(object.raw_status())
        .unwrap_or_default()
        .agent_tokens;
    tokens.retain(|token| {
        let has_value = secret
            .iter()
            .any(|it| secret_key(it, &token.name).is_some());
        !has_value || listed.iter().all(|it| it.id != token.id)
    });
    Ok(Remote::Pool {
        unusable: tokens.into_iter().map(|it| it.name).collect(),
    })
}

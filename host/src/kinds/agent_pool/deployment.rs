//! Creates, updates and deletes the Deployment of a pool's agents.
//!
//! The template is written only when the spec, the token or the stored template has changed, because
//! a write of another one restarts every agent.

use axum::http::Request;
use axum::http::header::CONTENT_TYPE;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use reqwest::Url;
use serde_json::{Value, json};

use super::template::{POOL_NAME, TOKEN_ID, template};
use crate::api::agent_pool::{AGENT_TOKEN, AgentDeployment, AgentPool, PodTemplate};
use crate::api::agents::TokenEntry;
use crate::api::hcp::HcpObject;
use crate::cluster::{self, Handle, MANAGER, Severity, children, explain, status_code};
use crate::hcp::Error;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

const POOL_ID: &str = "agentpool.app.terraform.io/pool-id";
/// Set by `kubectl rollout restart`.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Accepts the template that HashiCorp's operator wrote, if it had seen the current spec.
pub fn inherit(handle: &mut Handle<AgentPool>, server: &Url) {
    let (pool, status) = (handle.object(), &handle.status);
    let is_current = status.common.observed_generation == pool.metadata.generation;
    if let Some(agents) = &pool.spec.agent_deployment
        && status.common.is_inherited()
        && status.pod_template.is_none()
    {
        let token = token(handle);
        let wanted = || wanted_digest(&template(pool, agents, token.map(|it| &*it.name), server));
        handle.status.pod_template = Some(PodTemplate {
            wanted: (is_current && pool.problems().is_empty()).then(wanted),
            stored: None,
            token_id: token.map(|it| it.id.clone()),
        });
    }
}

/// The object's own Deployment, if there is one that is not being deleted.
pub async fn read(handle: &Handle<AgentPool>) -> Result<Option<Deployment>, cluster::Error> {
    let found =
        cluster::get::<Deployment>(&handle.api(), &handle.object().deployment_name()).await?;
    Ok(found.filter(|it| children::owns(handle, it) && it.metadata.deletion_timestamp.is_none()))
}

/// Makes the Deployment match a valid spec, but for its number of agents. Returns it, if there is one.
pub async fn sync(
    handle: &mut Handle<AgentPool>,
    server: &Url,
) -> Result<Option<Deployment>, Error> {
    let name = handle.object().deployment_name();
    let Some(agents) = handle.object().spec.agent_deployment.clone() else {
        return delete(handle).await.map(|()| None);
    };
    let found = cluster::get::<Deployment>(&handle.api(), &name).await?;
    // Without its status, only the Deployment says which token the agents have.
    if let Some(key) = found
        .as_ref()
        .filter(|_| handle.status.pod_template.is_none())
        .and_then(token_key)
    {
        (handle.status.tokens.agent_tokens).sort_by_key(|it| it.name != key);
    }
    let token = token(handle).cloned();
    if token.is_none() && !agents.sets(AGENT_TOKEN) {
        return Ok(read(handle).await?);
    }
    let template = template(
        handle.object(),
        &agents,
        token.as_ref().map(|it| &*it.name),
        server,
    );
    let (wanted, token_id) = (Some(wanted_digest(&template)), token.map(|it| it.id));
    let deployment = match found {
        None => create(handle, &agents, template, token_id.as_ref()).await?,
        Some(found) => update(handle, found, template, token_id.as_ref()).await?,
    };
    handle.status.agent_deployment_name = Some(name);
    let stored = Some(stored_digest(&deployment));
    handle.status.pod_template = Some(PodTemplate {
        wanted,
        stored,
        token_id,
    });
    Ok(Some(deployment))
}

/// Sets the number of agents.
pub async fn scale(
    handle: &mut Handle<AgentPool>,
    deployment: &Deployment,
    to: i32,
) -> Result<(), Error> {
    patch(handle, deployment, vec![("/spec/replicas", to.into())]).await?;
    let message = format!("Scaled the agents from {} to {to}.", replicas(deployment));
    (handle.event(Severity::Normal, "AgentsScaled", &message)).await;
    Ok(())
}

/// How many agents the Deployment asks for.
pub fn replicas(deployment: &Deployment) -> i32 {
    (deployment.spec.as_ref().and_then(|it| it.replicas)).unwrap_or(1)
}

/// Why the Deployment does not get its Pods, if Kubernetes has given a reason.
pub fn failure(deployment: &Deployment) -> Option<Condition> {
    let status = deployment.status.as_ref()?;
    let failed = status.conditions.iter().flatten().find(|it| {
        matches!(
            (&*it.type_, &*it.status),
            ("ReplicaFailure", "True") | ("Progressing", "False")
        )
    });
    let why = failed.filter(|_| status.observed_generation == deployment.metadata.generation)?;
    let why = printable(why.message.as_deref().unwrap_or_default(), 600);
    let message = format!(
        "Deployment {}: {}.",
        deployment.name_any(),
        why.trim_end_matches('.')
    );
    Some(Condition::stalled(Reason::AgentsUnavailable, message).with_exit())
}

/// The token that the agents use: the oldest of those that the spec lists.
fn token(handle: &Handle<AgentPool>) -> Option<&TokenEntry> {
    let wanted = &handle.object().spec.agent_tokens;
    (handle.status.tokens.agent_tokens.iter())
        .find(|it| wanted.iter().any(|one| one.name == it.name))
}

/// The key of a Secret from which the Deployment's agents get their token.
fn token_key(deployment: &Deployment) -> Option<&str> {
    let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
    let mut variables = containers.iter().flat_map(|it| it.env.iter().flatten());
    let source = variables
        .find(|it| it.name == AGENT_TOKEN)?
        .value_from
        .as_ref()?;
    Some(&source.secret_key_ref.as_ref()?.key)
}

async fn create(
    handle: &mut Handle<AgentPool>,
    agents: &AgentDeployment,
    mut template: Value,
    token_id: Option<&String>,
) -> Result<Deployment, Error> {
    if let Some(id) = token_id.filter(|_| !handle.status.tokens.retiring_tokens.is_empty()) {
        template["metadata"]["annotations"][TOKEN_ID] = json!(id);
    }
    handle.save_as_precondition().await?;
    let (pool, api) = (handle.object(), handle.api::<Deployment>());
    let fewest = pool.spec.autoscaling.as_ref().map(|it| it.min_replicas);
    let body = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": pool.deployment_name(),
            "annotations": {POOL_NAME: pool.name_any(), POOL_ID: handle.status.agent_pool_id},
            "ownerReferences": children::owners(handle),
        },
        "spec": {
            "replicas": fewest.or(agents.replicas).unwrap_or(1),
            "selector": {"matchLabels": {POOL_NAME: pool.name_any()}},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}},
            "template": template,
        },
    });
    // The client's own `create` cannot ask the server to refuse a mistyped field.
    let url = format!(
        "{}?fieldManager={MANAGER}&fieldValidation=Strict",
        api.resource_url()
    );
    let request = Request::post(url).header(CONTENT_TYPE, "application/json");
    let created = match request.body(body.to_string().into_bytes()) {
        Ok(request) => handle.cluster.client.request(request).await,
        Err(error) => Err(kube::Error::HttpError(error)),
    };
    let created = created.map_err(|error| refusal(handle, error))?;
    let message = format!("Created Deployment {}.", pool.deployment_name());
    (handle.event(Severity::Normal, "AgentsCreated", &message)).await;
    Ok(created)
}

async fn update(
    handle: &mut Handle<AgentPool>,
    found: Deployment,
    mut template: Value,
    token_id: Option<&String>,
) -> Result<Deployment, Error> {
    let mut changes = Vec::new();
    if !children::owns(handle, &found) {
        let is_for_pool = found.annotations().get(POOL_NAME) == Some(&handle.object().name_any());
        if !(is_for_pool && children::is_orphan(handle, &found)) {
            return Err(cluster::Error::Foreign(format!("Deployment {}", found.name_any())).into());
        }
        changes.push(("/metadata/ownerReferences", json!(children::owners(handle))));
    }
    if found.annotations().get(POOL_ID) != Some(&handle.status.agent_pool_id) {
        let mut annotations = found.annotations().clone();
        annotations.insert(POOL_ID.to_owned(), handle.status.agent_pool_id.clone());
        changes.push(("/metadata/annotations", json!(annotations)));
    }
    let last = handle.status.pod_template.clone().unwrap_or_default();
    let new_token = token_id.filter(|id| last.token_id.iter().any(|last| last != *id));
    if new_token.is_some()
        || last.wanted != Some(wanted_digest(&template))
        || last.stored.is_some_and(|it| it != stored_digest(&found))
    {
        let before = json!(found.spec.as_ref().map(|it| &it.template));
        for (key, new) in [(TOKEN_ID, new_token), (RESTARTED_AT, None)] {
            let kept = before["metadata"]["annotations"].get(key).cloned();
            if let Some(value) = new.map(|id| json!(id)).or(kept)
                && template["metadata"]["annotations"][key].is_null()
            {
                template["metadata"]["annotations"][key] = value;
            }
        }
        changes.push(("/spec/template", template));
    }
    if changes.is_empty() {
        return Ok(found);
    }
    let updated = patch(handle, &found, changes).await?;
    if updated.spec != found.spec {
        let message = format!(
            "Updated Deployment {}, so its agents restart.",
            found.name_any()
        );
        (handle.event(Severity::Normal, "AgentsUpdated", &message)).await;
    }
    Ok(updated)
}

async fn delete(handle: &mut Handle<AgentPool>) -> Result<(), Error> {
    if let Some(found) = read(handle).await? {
        handle.save_as_precondition().await?;
        let (api, name) = (handle.api::<Deployment>(), found.name_any());
        let deleted = api.delete(&name, &cluster::same_uid(&found)).await;
        deleted
            .map_err(|error| cluster::patch_error(error, format!("delete Deployment {name}")))?;
        (handle.event(
            Severity::Normal,
            "AgentsDeleted",
            &format!("Deleted Deployment {name}."),
        ))
        .await;
    }
    (
        handle.status.agent_deployment_name,
        handle.status.pod_template,
    ) = (None, None);
    Ok(())
}

/// Sets these fields, unless the object or its Deployment has been replaced.
async fn patch(
    handle: &mut Handle<AgentPool>,
    found: &Deployment,
    changes: Vec<(&str, Value)>,
) -> Result<Deployment, Error> {
    handle.save_as_precondition().await?;
    let changes = changes
        .into_iter()
        .chain([("/metadata/uid", json!(found.uid()))]);
    let operations =
        changes.map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
    let (api, params): (Api<Deployment>, _) =
        (handle.api(), cluster::patch_params().validation_strict());
    let patched = match serde_json::from_value(operations.collect()) {
        Ok(operations) => {
            (api.patch(&found.name_any(), &params, &Patch::<()>::Json(operations))).await
        }
        Err(error) => Err(kube::Error::SerdeError(error)),
    };
    patched.map_err(|error| refusal(handle, error))
}

/// Only the API server knows every field of a Pod, so it checks `agentDeployment`.
fn refusal(handle: &Handle<AgentPool>, error: kube::Error) -> Error {
    if matches!(status_code(&error), Some(400 | 422)) {
        // The server's message may begin with the whole object.
        let why = explain(&error);
        let why = why
            .rsplit_once("strict decoding error: ")
            .map_or(&*why, |it| it.1);
        let message = format!("spec.agentDeployment: {}.", printable(why, 600));
        return Condition::stalled(Reason::InvalidSpec, message).into();
    }
    let attempt = format!("write Deployment {}", handle.object().deployment_name());
    cluster::patch_error(error, attempt).into()
}

fn wanted_digest(template: &Value) -> String {
    format!("{:.16}", digest([template.to_string()]))
}

/// Leaves out the Pods' annotations, which other tools set to restart them.
fn stored_digest(deployment: &Deployment) -> String {
    let template = deployment.spec.as_ref().map(|it| &it.template);
    wanted_digest(&json!(
        template.map(|it| (&it.spec, it.metadata.as_ref().map(|it| &it.labels)))
    ))
}

//! Makes sure that scaling down removes only idle agents, and that no agent loses its token.
//!
//! Kubernetes chooses the Pods. Among ready Pods of one ReplicaSet it removes those with the lowest
//! deletion cost, so the busy ones are given a high cost first. An agent that takes a run after the
//! last look still finishes it, within its grace period.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use serde_json::json;

use super::demand::demand;
use super::template::{AGENT_NAME, POOL_NAME, TOKEN_ID};
use crate::api::agent_pool::AgentPool;
use crate::cluster::{self, Handle};
use crate::hcp::Error;
use crate::hcp::client::{Entry, Request};
use crate::hcp::owned::Remote;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const MARKED_AT: &str = "runwarden.io/marked-at";
const BUSY: &str = "1000000";
/// Long enough for the ReplicaSet's controller to have seen a new cost.
const AFTER_MARKING: Duration = Duration::from_secs(2);

/// How few agents the Deployment can be given now without losing a busy one.
pub async fn fewest(
    handle: &Handle<AgentPool>,
    remote: &Remote,
    current: i32,
    period: Duration,
) -> Result<i32, Error> {
    let request = Request::get(&["agent-pools", &handle.status.agent_pool_id, "agents"]);
    let agents: Vec<Entry> = match remote.client.list(request).await {
        // The server does not say which agents are busy, so any may be while the pool has work.
        Err(error) if error.is_denied() => {
            let listing = remote.session.backlog.get(period).await?;
            let is_idle = demand(listing.of(&handle.status.agent_pool_id), None) == 0;
            return Ok(if is_idle { 0 } else { current });
        }
        agents => agents?,
    };
    let busy = agents.iter().filter(|it| it.text("status") == "busy");
    let busy = BTreeSet::from_iter(busy.map(|it| it.text("name")));
    if busy.is_empty() {
        return Ok(0);
    }
    // An agent with a name of its own could be in any Pod.
    if handle
        .object()
        .spec
        .agent_deployment
        .iter()
        .any(|it| it.sets(AGENT_NAME))
    {
        return Ok(current);
    }
    let mut pods = pods(handle).await?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    let is_busy = |pod: &&Pod| busy.contains(pod.name_any().as_str());
    let revisions = BTreeSet::from_iter(pods.iter().map(|it| it.labels().get("pod-template-hash")));
    let count = pods.iter().filter(is_busy).count();
    if count > 0 && (revisions.len() > 1 || !pods.iter().filter(is_busy).all(is_ready)) {
        return Ok(current);
    }
    let is_marked = |pod: &Pod| pod.annotations().get(COST).is_some_and(|it| it == BUSY);
    let wrong = Vec::from_iter(pods.iter().filter(|pod| is_marked(pod) != is_busy(pod)));
    for pod in &wrong {
        mark(handle, pod, is_busy(pod)).await?;
    }
    if !wrong.is_empty() || pods.iter().any(was_just_marked) {
        handle.requeue_after(AFTER_MARKING);
        return Ok(current);
    }
    Ok(count.try_into().unwrap_or(current))
}

/// Whether a Pod may still run with a token that has been replaced.
pub async fn has_old_token(handle: &Handle<AgentPool>) -> Result<bool, cluster::Error> {
    let is_old = |pod: &Pod| match &handle.status.pod_template {
        Some(template) => template
            .token_id
            .iter()
            .any(|id| pod.annotations().get(TOKEN_ID) != Some(id)),
        None => true,
    };
    Ok(pods(handle).await?.iter().any(is_old))
}

/// The pool's Pods that have not ended.
async fn pods(handle: &Handle<AgentPool>) -> Result<Vec<Pod>, cluster::Error> {
    let selector = ListParams::default().labels(&format!("{POOL_NAME}={}", handle.key.name));
    let listed = handle.api::<Pod>().list(&selector).await;
    let mut pods = listed
        .map_err(cluster::Error::attempting("list the agents' Pods"))?
        .items;
    let has_ended = |pod: &Pod| {
        matches!(
            pod.status.as_ref().and_then(|it| it.phase.as_deref()),
            Some("Succeeded" | "Failed")
        )
    };
    pods.retain(|pod| !has_ended(pod));
    Ok(pods)
}

async fn mark(handle: &Handle<AgentPool>, pod: &Pod, is_busy: bool) -> Result<(), cluster::Error> {
    let annotations = json!({COST: is_busy.then_some(BUSY), MARKED_AT: Timestamp::now()});
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let (api, name) = (handle.api::<Pod>(), pod.name_any());
    let patched = api
        .patch(&name, &cluster::patch_params(), &patch)
        .await
        .map(drop);
    patched.map_err(|error| cluster::patch_error(error, format!("annotate Pod {name}")))
}

fn was_just_marked(pod: &Pod) -> bool {
    let at = pod
        .annotations()
        .get(MARKED_AT)
        .and_then(|it| it.parse().ok());
    at.is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < AFTER_MARKING)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

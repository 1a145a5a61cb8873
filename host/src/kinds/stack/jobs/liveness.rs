//! Whether a Pod's engine may still be running, and why a Pod has not started.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::api::run::Claim;
use crate::cluster::{Cluster, Error, get, status_code};
use crate::kinds::stack::names::JOB;
use crate::kinds::stack::requests::listed;
use crate::lifecycle::errors::printable;
use crate::runner::pod::CONTAINER;

/// What can be proven of a Pod that claimed some work.
#[derive(Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// Its node does not answer, so it may be running.
    Unreachable,
    /// Its Pod object has ended, but no responsive node has confirmed that.
    Unaccounted,
    /// It has stopped, in this way.
    Dead(String),
}

/// What can be proven of a node.
#[derive(Clone, Copy, Debug)]
enum NodeState {
    Ready,
    Silent,
    Gone,
    /// The operator may not read nodes.
    Unknown,
}

impl Liveness {
    pub fn is_alive(&self) -> Option<bool> {
        match self {
            Self::Alive => Some(true),
            Self::Unreachable | Self::Unaccounted => None,
            Self::Dead(_) => Some(false),
        }
    }
}

/// Reads a Pod and its node, and says what they prove.
pub async fn read(cluster: &Cluster, namespace: &str, claim: &Claim) -> Result<Liveness, Error> {
    let pod = get::<Pod>(&cluster.api(namespace), &claim.name).await?;
    let pod = pod.filter(|pod| pod.uid().as_ref() == Some(&claim.uid));
    let (nodes, name) = (Api::all(cluster.client.clone()), &claim.node);
    let node = match nodes.get_opt(name).await {
        Ok(None) => NodeState::Gone,
        Ok(Some(node)) if is_ready(&node) => NodeState::Ready,
        Ok(Some(_)) => NodeState::Silent,
        Err(error) if status_code(&error) == Some(403) => NodeState::Unknown,
        Err(error) => return Err(Error::attempting(format!("read Node {name}"))(error)),
    };
    Ok(judge(pod.as_ref(), node))
}

/// Whether no Pod of the Job will do anything more.
pub fn has_finished(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|it| &it.conditions).flatten();
    conditions.any(|it| it.status == "True" && ["Complete", "Failed"].contains(&&*it.type_))
}

/// The Pods of a Job.
pub async fn pods_of(api: &Api<Pod>, job: &str) -> Result<Vec<Pod>, Error> {
    let of_job = ListParams::default().labels(&format!("{JOB}={job}"));
    listed(api.list(&of_job).await)
}

/// Whether the Pod is in a terminal phase, or its runner has exited.
pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed")) || runner_has_exited(pod)
}

/// Whether the runner has exited, and a container that someone injected has not.
pub fn lingers(pod: &Pod) -> bool {
    runner_has_exited(pod) && !containers(pod).all(has_exited)
}

/// Why a Pod cannot start, or why it failed. The usual wait for a container is not a problem.
pub fn problem(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let of_pod =
        (status.reason.as_ref()).map(|reason| with_message(reason, status.message.as_deref()));
    let of_container = states(pod).find_map(|state| {
        if let Some(ended) = state.terminated.as_ref().filter(|it| it.exit_code != 0) {
            let reason = ended.reason.as_deref().unwrap_or("Error");
            let reason = format!("{reason}, exit code {}", ended.exit_code);
            return Some(with_message(&reason, ended.message.as_deref()));
        }
        let waiting = state.waiting.as_ref()?;
        let reason = waiting.reason.as_deref()?;
        let is_usual = ["ContainerCreating", "PodInitializing"].contains(&reason);
        (!is_usual).then(|| with_message(reason, waiting.message.as_deref()))
    });
    let unscheduled = (status.conditions.iter().flatten())
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
        .map(|condition| with_message("Unschedulable", condition.message.as_deref()));
    of_pod.or(of_container).or(unscheduled)
}

fn judge(pod: Option<&Pod>, node: NodeState) -> Liveness {
    let dead = || Liveness::Dead(pod.and_then(problem).unwrap_or("it was deleted".into()));
    // Only a kubelet reports an exit. The control plane can write a phase for a node that is only silent.
    let is_still = |pod| has_ended(pod) && states(pod).all(|state| state.running.is_none());
    let exited = pod.is_some_and(|pod| runner_has_exited(pod) || is_still(pod));
    match (pod.filter(|pod| !has_ended(pod)), node) {
        _ if exited => dead(),
        (_, NodeState::Gone) | (None, NodeState::Ready) => dead(),
        (None, NodeState::Silent | NodeState::Unknown) => Liveness::Unaccounted,
        (Some(_), NodeState::Silent) => Liveness::Unreachable,
        (Some(_), NodeState::Ready | NodeState::Unknown) => Liveness::Alive,
    }
}

/// The state of each container. The runner's comes first, because a sidecar's says nothing of the work.
fn states(pod: &Pod) -> impl Iterator<Item = &ContainerState> {
    let init = (pod.status.iter()).flat_map(|it| it.init_container_statuses.iter().flatten());
    let mut all = Vec::from_iter(init.chain(containers(pod)));
    all.sort_by_key(|container| container.name != CONTAINER);
    all.into_iter().filter_map(|it| it.state.as_ref())
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    (pod.status.iter()).flat_map(|it| it.container_statuses.iter().flatten())
}

fn runner_has_exited(pod: &Pod) -> bool {
    containers(pod).any(|it| it.name == CONTAINER && has_exited(it))
}

fn has_exited(container: &ContainerStatus) -> bool {
    (container.state.as_ref()).is_some_and(|state| state.terminated.is_some())
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn with_message(reason: &str, message: Option<&str>) -> String {
    let message = message.map(|message| printable(message, 400));
    match message.filter(|message| !message.is_empty()) {
        Some(message) => format!("{reason}: {}", message.trim_end_matches('.')),
        None => reason.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(phase: &str, state: &Value) -> Pod {
        let status =
            json!({"phase": phase, "containerStatuses": [{"name": "runner", "state": state}]});
        serde_json::from_value(json!({"status": status})).unwrap()
    }

    #[test]
    fn only_a_node_that_answers_or_is_gone_proves_a_pod_dead() {
        let running = pod("Running", &json!({"running": {}}));
        let written_off = pod("Failed", &json!({"running": {}}));
        let killed = pod(
            "Failed",
            &json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
        );
        for (pod, node, alive) in [
            (Some(&running), NodeState::Ready, Some(true)),
            (Some(&running), NodeState::Silent, None),
            (Some(&written_off), NodeState::Silent, None),
            (Some(&killed), NodeState::Silent, Some(false)),
            (None, NodeState::Silent, None),
            (None, NodeState::Unknown, None),
            (None, NodeState::Ready, Some(false)),
            (None, NodeState::Gone, Some(false)),
        ] {
            assert_eq!(judge(pod, node).is_alive(), alive, "{pod:?} on {node:?}");
        }
    }
}

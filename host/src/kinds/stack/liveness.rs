//! Whether a Pod's engine may still be at work, and why a Pod has not started.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Node, Pod};
use kube::{Api, ResourceExt};

use super::Pass;
use super::home::Site;
use super::requests::get;
use crate::api::run::Claim;
use crate::cluster::{Error, status_code};
use crate::lifecycle::errors::printable;

/// What can be proven of a Pod that claimed some work.
#[derive(Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    /// Its node does not answer, so it may be at work.
    Unreachable,
    /// Its Pod object has ended, but not on the word of a node that answers.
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

impl Life {
    pub fn is_alive(&self) -> Option<bool> {
        match self {
            Self::Alive => Some(true),
            Self::Unreachable | Self::Unaccounted => None,
            Self::Dead(_) => Some(false),
        }
    }
}

impl Pass<'_> {
    pub(super) async fn life(&self, claim: &Claim, site: Site) -> Result<Life, Error> {
        let pod = get(&self.api::<Pod>(site), &claim.name).await?;
        let pod = pod.filter(|pod| pod.uid().as_ref() == Some(&claim.uid));
        let nodes = Api::<Node>::all(self.jobs.cluster.client.clone());
        let node = match nodes.get_opt(&claim.node).await {
            Ok(None) => NodeState::Gone,
            Ok(Some(node)) if is_ready(&node) => NodeState::Ready,
            Ok(Some(_)) => NodeState::Silent,
            Err(error) if status_code(&error) == Some(403) => NodeState::Unknown,
            Err(error) => {
                return Err(Error::attempting(format!("read Node {}", claim.node))(
                    error,
                ));
            }
        };
        Ok(judge(pod.as_ref(), node))
    }
}

/// Whether no Pod of the Job will do anything more.
pub fn has_finished(job: &Job) -> bool {
    let conditions = job
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.into_iter().any(|condition| {
        condition.status == "True" && ["Complete", "Failed"].contains(&&*condition.type_)
    })
}

pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// What keeps a Pod from starting, or has ended it, if it is anything but the usual wait.
pub fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let of_pod = (status.reason.as_ref()).map(|reason| words(reason, status.message.as_deref()));
    let of_container = states(pod).find_map(|state| {
        let failed = state
            .terminated
            .as_ref()
            .filter(|ended| ended.exit_code != 0);
        let ended = failed.map(|ended| {
            let reason = ended.reason.as_deref().unwrap_or("Error");
            words(
                &format!("{reason}, exit code {}", ended.exit_code),
                ended.message.as_deref(),
            )
        });
        ended.or_else(|| {
            let waiting = state.waiting.as_ref()?;
            let usual = ["ContainerCreating", "PodInitializing"];
            let reason = waiting
                .reason
                .as_deref()
                .filter(|reason| !usual.contains(reason))?;
            Some(words(reason, waiting.message.as_deref()))
        })
    });
    let unscheduled = (status.conditions.iter().flatten())
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
        .map(|condition| words("Unschedulable", condition.message.as_deref()));
    of_pod.or(of_container).or(unscheduled)
}

fn judge(pod: Option<&Pod>, node: NodeState) -> Life {
    let dead = || {
        Life::Dead(
            pod.and_then(trouble)
                .unwrap_or_else(|| "it was deleted".to_owned()),
        )
    };
    // Only a kubelet reports an exit. A phase can be written for a node that has merely gone quiet.
    let exited =
        pod.is_some_and(|pod| has_ended(pod) && states(pod).all(|state| state.running.is_none()));
    match (pod.filter(|pod| !has_ended(pod)), node) {
        _ if exited => dead(),
        (_, NodeState::Gone) | (None, NodeState::Ready) => dead(),
        (None, NodeState::Silent | NodeState::Unknown) => Life::Unaccounted,
        (Some(_), NodeState::Silent) => Life::Unreachable,
        (Some(_), NodeState::Ready | NodeState::Unknown) => Life::Alive,
    }
}

fn states(pod: &Pod) -> impl Iterator<Item = &ContainerState> {
    (pod.status.iter())
        .flat_map(|status| {
            status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses)
        })
        .flatten()
        .filter_map(|container| container.state.as_ref())
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn words(reason: &str, message: Option<&str>) -> String {
    match message
        .map(|message| printable(message, 400))
        .filter(|message| !message.is_empty())
    {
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

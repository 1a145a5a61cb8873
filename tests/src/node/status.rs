//! Container states, and the Pod status that a kubelet derives from them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::container::{Exit, Sandbox};
use crate::cluster::Json;
use crate::wait::poll_within;

/// One container of a Pod.
pub(super) struct Container {
    pub spec: Json,
    pub is_init: bool,
    pub state: State,
}

pub(super) enum State {
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        sandbox: Arc<Sandbox>,
        since: String,
    },
    Terminated {
        exit: Exit,
        since: String,
        until: String,
    },
}

impl Container {
    /// A Pod's containers, init containers first, all waiting.
    pub fn all_of(pod: &Json) -> Vec<Self> {
        let init = pod.items("/spec/initContainers");
        let reason = if init.is_empty() {
            "ContainerCreating"
        } else {
            "PodInitializing"
        };
        let main = pod
            .items("/spec/containers")
            .into_iter()
            .map(|spec| (spec, false));
        let specs = init.into_iter().map(|spec| (spec, true)).chain(main);
        specs
            .map(|(spec, is_init)| Self {
                spec,
                is_init,
                state: State::Waiting {
                    reason,
                    message: String::new(),
                },
            })
            .collect()
    }

    pub fn notice_exit(&mut self) {
        if let State::Running { sandbox, since } = &self.state
            && let Some(exit) = sandbox.exit()
        {
            self.state = State::Terminated {
                exit,
                since: since.clone(),
                until: now(),
            };
        }
    }

    /// Notices its exit at once, if that comes within `limit`.
    pub fn await_exit(&mut self, limit: Duration) {
        poll_within(limit, || {
            self.notice_exit();
            (!self.is_running()).then_some(())
        });
    }

    pub fn has_succeeded(&self) -> bool {
        self.exit_code() == Some(0)
    }

    fn exit_code(&self) -> Option<i32> {
        match &self.state {
            State::Terminated { exit, .. } => Some(exit.code),
            _ => None,
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    fn status(&self) -> Value {
        let (name, fields, message) = match &self.state {
            State::Waiting { reason, message } => {
                ("waiting", json!({"reason": reason}), message.as_str())
            }
            State::Running { since, .. } => ("running", json!({"startedAt": since}), ""),
            State::Terminated { exit, since, until } => (
                "terminated",
                json!({"exitCode": exit.code, "reason": exit.reason, "startedAt": since, "finishedAt": until}),
                exit.message.as_str(),
            ),
        };
        let message = Some(message).filter(|text| !text.is_empty());
        let mut status = json!({
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": if self.is_init { self.has_succeeded() } else { self.is_running() },
            "started": self.is_running(),
            "restartCount": 0,
            "state": {name: Json(fields).with(json!({"message": message}))},
            "lastState": {},
        });
        if name != "waiting" {
            status["containerID"] = json!(format!("bwrap://{}", self.spec.text("/name")));
        }
        status
    }
}

/// The phase of a Pod whose containers never restart.
pub(super) fn phase(containers: &[Container], is_stopping: bool, is_failed: bool) -> &'static str {
    let has_ended = |container: &Container| container.exit_code().is_some();
    let init_failed = containers
        .iter()
        .any(|init| init.is_init && has_ended(init) && !init.has_succeeded());
    let nothing_will_start = is_stopping || init_failed || containers.iter().all(has_ended);
    if nothing_will_start && !containers.iter().any(Container::is_running) {
        let succeeded = !is_failed && containers.iter().all(Container::has_succeeded);
        return if succeeded { "Succeeded" } else { "Failed" };
    }
    let has_started = |container: &Container| has_ended(container) || container.is_running();
    if containers.iter().all(has_started) {
        "Running"
    } else {
        "Pending"
    }
}

/// The status fields that a kubelet owns. Conditions that others set on `seen` are kept.
pub(super) fn of_pod(seen: &Json, containers: &[Container], phase: &str) -> Value {
    let (init, main): (Vec<_>, Vec<_>) = containers.iter().partition(|container| container.is_init);
    let is_ready = main.iter().all(|container| container.is_running());
    let ours = [
        (
            "Initialized",
            init.iter().all(|container| container.has_succeeded()),
        ),
        ("Ready", is_ready),
        ("ContainersReady", is_ready),
    ];
    let mut conditions = seen.items("/status/conditions");
    conditions.retain(|other| ours.iter().all(|(kind, _)| other["type"] != *kind));
    conditions.extend(ours.map(|(kind, holds)| condition(seen, kind, holds)));

    let statuses = |containers: &[&Container]| {
        let statuses: Vec<_> = containers
            .iter()
            .map(|container| container.status())
            .collect();
        Some(statuses).filter(|statuses| !statuses.is_empty())
    };
    json!({
        "phase": phase,
        "hostIP": "127.0.0.1",
        "podIP": "127.0.0.1",
        "conditions": conditions,
        "initContainerStatuses": statuses(&init),
        "containerStatuses": statuses(&main),
    })
}

/// The time, to the second, as the API server stores it.
pub(super) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

fn condition(seen: &Json, kind: &str, holds: bool) -> Json {
    let status = if holds { "True" } else { "False" };
    let before = seen.condition(kind);
    if before["status"] == status {
        return before;
    }
    json!({"type": kind, "status": status, "lastTransitionTime": now()}).into()
}

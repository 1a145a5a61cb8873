//! One Pod's life on the node: bound, started, watched, terminated, reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use axum::http::Method;
use serde_json::{Value, json};

use super::container::Sandbox;
use super::status::{self, Container, State};
use super::{Machine, Pod, volumes};
use crate::cluster::Json;
use crate::process::Signal;
use crate::sync::lock;

const TICK: Duration = Duration::from_millis(150);

/// A kubelet gives a container this long even when its Pod is deleted by force.
const LEAST_GRACE: Duration = Duration::from_secs(2);

/// Runs a Pod to its end, if it is this node's to run.
pub(super) fn run(machine: &Machine, manifest: Json) {
    let namespace = machine
        .cluster
        .namespace(manifest.text("/metadata/namespace"));
    let Some(namespace) = persist(machine, || namespace.itself().find()) else {
        return;
    };
    if !namespace.is_some_and(|namespace| machine.serves(&namespace)) {
        return;
    }
    let pod = Pod::new(machine, manifest);
    if let Some(Some(bound)) = persist(machine, || bind(machine, &pod)) {
        lock(&machine.pods).push(pod.clone());
        let mut worker = Worker::new(machine, &pod, bound);
        persist(machine, || worker.sync());
        pod.kill();
        volumes::tear_down(&pod);
    }
}

struct Worker<'a> {
    machine: &'a Machine,
    pod: &'a Pod,
    /// The Pod as the API server last showed it.
    seen: Json,
    containers: Vec<Container>,
    start_time: String,
    began: Instant,
    has_volumes: bool,
    last_warning: String,
    /// Since when it is being terminated.
    stopping: Option<Instant>,
    /// The reason and message with which the node itself failed it.
    failure: Option<(&'static str, &'static str)>,
}

impl<'a> Worker<'a> {
    fn new(machine: &'a Machine, pod: &'a Pod, seen: Json) -> Self {
        Self {
            machine,
            pod,
            containers: Container::all_of(&seen),
            start_time: status::now(),
            began: Instant::now(),
            has_volumes: false,
            last_warning: String::new(),
            stopping: None,
            failure: unsupported(&seen).map(|message| ("UnexpectedAdmissionError", message)),
            seen,
        }
    }

    /// Does what is due. An error means that there is more to do.
    fn sync(&mut self) -> Result<()> {
        let current = current(self.pod)?;
        let is_gone = current.is_none();
        self.seen = current.unwrap_or_else(|| self.seen.clone());
        let is_deleted = is_gone || !self.seen["metadata"]["deletionTimestamp"].is_null();

        self.containers.iter_mut().for_each(Container::notice_exit);
        let deadline = self.seen["spec"]["activeDeadlineSeconds"].as_u64();
        if deadline.is_some_and(|seconds| self.began.elapsed().as_secs() >= seconds) {
            self.failure = Some(("DeadlineExceeded", "The Pod outlived its deadline."));
        }
        if self.pod.is_under_pressure() {
            self.failure = Some((
                "Evicted",
                "The node was low on resource: ephemeral-storage.",
            ));
            self.pod.kill();
        }
        if is_deleted || self.failure.is_some() {
            self.terminate(is_gone);
        } else {
            self.start_containers();
        }

        let phase = status::phase(
            &self.containers,
            self.stopping.is_some(),
            self.failure.is_some(),
        );
        if !is_gone {
            self.report(phase)?;
        }
        if !matches!(phase, "Succeeded" | "Failed") {
            return Err(anyhow!("the Pod is {phase}"));
        }
        if is_deleted && !is_gone {
            let uid = self.seen.text("/metadata/uid");
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            self.pod
                .object()
                .request(Method::DELETE, "", Some(&options))?;
        }
        Ok(())
    }

    fn terminate(&mut self, is_gone: bool) {
        let since = *self.stopping.get_or_insert_with(|| {
            self.pod.signal(Signal::TERM);
            Instant::now()
        });
        let grace = self.seen["metadata"]["deletionGracePeriodSeconds"].as_u64();
        let grace = grace.or(self.seen["spec"]["terminationGracePeriodSeconds"].as_u64());
        let grace = Duration::from_secs(grace.filter(|_| !is_gone).unwrap_or(0));
        if since.elapsed() >= grace.max(LEAST_GRACE) {
            self.pod.kill();
        }
    }

    fn start_containers(&mut self) {
        if !self.has_volumes {
            if let Err(error) = volumes::set_up(self.machine, self.pod, &self.seen) {
                return self.warn("FailedMount", format!("{error:#}"));
            }
            self.has_volumes = true;
        }
        for index in 0..self.containers.len() {
            if matches!(self.containers[index].state, State::Waiting { .. }) {
                self.containers[index].state = self.start(&self.containers[index].spec.clone());
            }
            let container = &mut self.containers[index];
            if container.is_init {
                container.await_exit(TICK);
                if !container.has_succeeded() {
                    return;
                }
            }
        }
    }

    fn start(&mut self, spec: &Json) -> State {
        match Sandbox::start(self.machine, self.pod, &self.seen, spec) {
            Ok(sandbox) => {
                let sandbox = Arc::new(sandbox);
                self.pod.add_container(spec.text("/name"), sandbox.clone());
                State::Running {
                    sandbox,
                    since: status::now(),
                }
            }
            Err((reason, error)) => {
                let message = format!("{error:#}");
                self.warn("Failed", message.clone());
                State::Waiting { reason, message }
            }
        }
    }

    fn report(&self, phase: &str) -> Result<()> {
        let mut status = status::of_pod(&self.seen, &self.containers, phase);
        status["startTime"] = json!(self.start_time);
        if let Some((reason, message)) = self.failure {
            status["reason"] = json!(reason);
            status["message"] = json!(message);
        }
        let mut fields = status.as_object().into_iter().flatten();
        if fields.any(|(key, value)| self.seen["status"][key] != *value) {
            let version = self.seen.text("/metadata/resourceVersion");
            let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
            self.pod
                .object()
                .request(Method::PATCH, "/status", Some(&patch))?;
        }
        Ok(())
    }

    fn warn(&mut self, reason: &str, message: String) {
        if message == self.last_warning {
            return;
        }
        let [name, namespace, uid]: [&Value; 3] =
            ["name", "namespace", "uid"].map(|key| &self.seen["metadata"][key]);
        let event = json!({
            "metadata": {"generateName": format!("{}.", self.seen.name())},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "name": name, "namespace": namespace, "uid": uid},
            "source": {"component": "kubelet", "host": self.machine.name},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "lastTimestamp": status::now(),
        });
        let events = format!(
            "/api/v1/namespaces/{}/events",
            self.seen.text("/metadata/namespace")
        );
        // A kubelet drops an Event that it cannot record.
        let _ = self
            .machine
            .cluster
            .request(Method::POST, &events, Some(&event));
        self.last_warning = message;
    }
}

/// Repeats `attempt`, while the node can reach the API server, until it succeeds or the node stops.
fn persist<T>(machine: &Machine, mut attempt: impl FnMut() -> Result<T>) -> Option<T> {
    while !machine.is_stopped() {
        if machine.is_reachable()
            && let Ok(value) = attempt()
        {
            return Some(value);
        }
        std::thread::sleep(TICK);
    }
    None
}

/// Binds a Pod to this node and returns it, unless it has gone or gone elsewhere.
fn bind(machine: &Machine, pod: &Pod) -> Result<Option<Json>> {
    let binding = json!({
        "metadata": {"name": pod.object().name(), "uid": pod.manifest()["metadata"]["uid"]},
        "target": {"kind": "Node", "name": machine.name},
    });
    let reply = pod
        .object()
        .request(Method::POST, "/binding", Some(&binding));
    match current(pod)? {
        Some(seen) if seen["spec"]["nodeName"] == machine.name => Ok(Some(seen)),
        Some(seen)
            if seen["spec"]["nodeName"].is_null()
                && seen["metadata"]["deletionTimestamp"].is_null() =>
        {
            reply.map(|_| None)
        }
        _ => Ok(None),
    }
}

/// The Pod as it is now; another Pod of the same name does not count.
fn current(pod: &Pod) -> Result<Option<Json>> {
    let uid = &pod.manifest()["metadata"]["uid"];
    Ok(pod
        .object()
        .find()?
        .filter(|seen| seen["metadata"]["uid"] == *uid))
}

fn unsupported(pod: &Json) -> Option<&'static str> {
    let has_sidecar = |spec: &Json| spec["restartPolicy"] == "Always";
    let restarts = pod["spec"]["restartPolicy"] != "Never"
        || pod.items("/spec/initContainers").iter().any(has_sidecar);
    restarts.then_some("The node stand-in restarts no container: use restartPolicy Never.")
}

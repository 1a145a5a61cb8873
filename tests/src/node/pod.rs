//! A test's handle on one Pod of the node.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::Method;
use serde_json::json;

use super::Machine;
use super::container::Sandbox;
use crate::cluster::{Json, Object};
use crate::process::Signal;
use crate::sync::lock;

/// A Pod that the node has taken on. The handle and its logs outlive the Pod object.
#[derive(Clone)]
pub struct Pod(Arc<Inner>);

struct Inner {
    manifest: Json,
    object: Object,
    dir: PathBuf,
    /// Its containers by name, in the order in which they were started.
    started: Mutex<Vec<(String, Arc<Sandbox>)>>,
    is_under_pressure: AtomicBool,
}

impl Pod {
    /// The Pod as it was when it was scheduled.
    pub fn manifest(&self) -> &Json {
        &self.0.manifest
    }

    /// The Pod object, to wait on or delete.
    pub fn object(&self) -> &Object {
        &self.0.object
    }

    /// Whether one of its main containers has a live process.
    pub fn is_running(&self) -> bool {
        let containers = self.manifest().items("/spec/containers");
        let mut sandboxes = containers
            .iter()
            .filter_map(|spec| self.container(spec.text("/name")));
        sandboxes.any(|sandbox| sandbox.is_alive())
    }

    /// The host's id of a container's main process, while that runs.
    pub fn process_id(&self, container: &str) -> Option<u32> {
        self.container(container)?.process_id()
    }

    /// What its containers have printed, init containers first.
    pub fn logs(&self) -> String {
        let started = lock(&self.0.started);
        started.iter().map(|(_, sandbox)| sandbox.log()).collect()
    }

    /// Ends all its processes at once. The exit code is 137.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// Has the out-of-memory killer end a whole container, as under cgroup v2. With a `victim`, it
    /// ends only the process of that name, as under the kubelet's `singleProcessOOMKill`.
    #[track_caller]
    pub fn run_out_of_memory(&self, container: &str, victim: Option<&str>) {
        let container = self
            .container(container)
            .expect("the container has started");
        container.run_out_of_memory(victim);
    }

    /// Has the node evict it at a hard threshold, which allows no grace period.
    pub fn evict_under_pressure(&self) {
        self.0.is_under_pressure.store(true, Ordering::SeqCst);
    }

    /// Sends a signal to the main process of each running container.
    pub fn signal(&self, signal: Signal) {
        for (_, sandbox) in &*lock(&self.0.started) {
            sandbox.signal(signal);
        }
    }

    /// Evicts it through the Eviction API, as `kubectl drain` does.
    #[track_caller]
    pub fn evict(&self) {
        let name = self.object().name();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let reply = self
            .object()
            .request(Method::POST, "/eviction", Some(&eviction));
        reply.expect("evict a Pod");
    }

    pub(super) fn new(machine: &Machine, manifest: Json) -> Self {
        let namespace = machine
            .cluster
            .namespace(manifest.text("/metadata/namespace"));
        Self(Arc::new(Inner {
            object: namespace.object("Pod", manifest.name()),
            dir: machine.folder(Path::new("pods").join(manifest.text("/metadata/uid"))),
            started: Mutex::default(),
            is_under_pressure: AtomicBool::new(false),
            manifest,
        }))
    }

    pub(super) fn is_under_pressure(&self) -> bool {
        self.0.is_under_pressure.load(Ordering::SeqCst)
    }

    pub(super) fn dir(&self) -> &Path {
        &self.0.dir
    }

    pub(super) fn container(&self, name: &str) -> Option<Arc<Sandbox>> {
        let started = lock(&self.0.started);
        let (_, sandbox) = started.iter().find(|(other, _)| other == name)?;
        Some(sandbox.clone())
    }

    pub(super) fn add_container(&self, name: &str, sandbox: Arc<Sandbox>) {
        lock(&self.0.started).push((name.to_owned(), sandbox));
    }
}

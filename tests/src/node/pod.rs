//! A test's handle on one Pod of the node.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::http::Method;
use serde_json::json;

use super::Machine;
use super::container::Sandbox;
use crate::cluster::{Json, Object};
use crate::process::{Signal, lock};

/// A Pod that the node has taken on. The handle and its logs outlive the Pod object.
#[derive(Clone)]
pub struct Pod(Arc<Inner>);

struct Inner {
    manifest: Json,
    object: Object,
    dir: PathBuf,
    /// Its containers by name, in the order in which they were started.
    started: Mutex<Vec<(String, Arc<Sandbox>)>>,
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

    /// Ends all its processes at once, as the out-of-memory killer would. The exit code is 137.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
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
            manifest,
        }))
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

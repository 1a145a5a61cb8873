//! A stand-in for the scheduler and one kubelet. It runs Pods as processes on the host's network,
//! each container in a bubblewrap sandbox with its own root, mounts and process ids. Linux only.

mod container;
mod env;
mod image;
mod logs;
mod pod;
mod pressure;
mod status;
mod volumes;
mod worker;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

pub use pod::Pod;

use crate::cluster::{Cluster, Json};
use crate::https::Https;
use crate::process::Scope;
use crate::runtime::runtime;
use crate::sync::lock;
use crate::wait::eventually;

/// Where every container sees the folder of [`Node::cloud`].
pub const CLOUD: &str = "/cloud";

/// A node. Dropping it kills its Pods' processes.
pub struct Node {
    machine: Arc<Machine>,
    scheduler: tokio::task::JoinHandle<()>,
    _logs: Https,
}

/// What the node shares with the threads that run its Pods.
struct Machine {
    name: String,
    cluster: Cluster,
    /// Where on loopback its Pods find the API server.
    api_port: u16,
    /// `None` stands for every namespace.
    namespaces: Mutex<Option<Vec<String>>>,
    pods: Mutex<Vec<Pod>>,
    workers: Mutex<Vec<std::thread::JoinHandle<()>>>,
    reachable: AtomicBool,
    stopped: AtomicBool,
    scope: Scope,
}

impl Node {
    /// Registers a node that runs the Pods of `namespaces`, or of all if that is `None`. They
    /// reach the API server at `api_port`.
    ///
    /// It also serves their companions: a namespace whose name contains one of these names, or
    /// that has one of them as the value of a label or annotation.
    pub fn start(
        cluster: &Cluster,
        name: &str,
        namespaces: Option<Vec<String>>,
        api_port: u16,
    ) -> Self {
        container::check_sandbox();
        let machine = Arc::new(Machine {
            name: name.to_owned(),
            cluster: cluster.clone(),
            api_port,
            namespaces: Mutex::new(namespaces),
            pods: Mutex::default(),
            workers: Mutex::default(),
            reachable: AtomicBool::new(true),
            stopped: AtomicBool::new(false),
            scope: Scope::new(),
        });
        let logs = logs::serve(machine.clone());
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
        cluster
            .namespace("default")
            .apply(node)
            .patch_status(json!({
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": logs.port}},
            }));
        let node = Self {
            scheduler: runtime().spawn(schedule(machine.clone())),
            machine,
            _logs: logs,
        };
        node.set_reachable(true);
        node
    }

    /// The name of its Node object.
    pub fn name(&self) -> &str {
        &self.machine.name
    }

    /// Also runs the Pods that are made in this namespace from now on.
    pub fn serve(&self, namespace: &str) {
        if let Some(namespaces) = &mut *lock(&self.machine.namespaces) {
            namespaces.push(namespace.to_owned());
        }
    }

    /// Every Pod that it has taken on, oldest first, deleted ones included.
    pub fn pods(&self) -> Vec<Pod> {
        lock(&self.machine.pods).clone()
    }

    /// Waits until a Pod's main containers are running, and returns the newest such Pod.
    #[track_caller]
    pub fn wait_running(&self) -> Pod {
        eventually("a Pod is running", || {
            self.pods().into_iter().rfind(Pod::is_running)
        })
    }

    /// A folder that every container can write to at [`CLOUD`]: the place for what a test's
    /// infrastructure code makes, and for files that steer it.
    pub fn cloud(&self) -> PathBuf {
        self.machine.cloud()
    }

    /// The folder behind a `hostPath` volume.
    pub fn host_path(&self, path: &str) -> PathBuf {
        self.machine.host_path(path)
    }

    /// The folder behind a `persistentVolumeClaim` volume. The claim need not exist.
    pub fn claim(&self, namespace: &str, name: &str) -> PathBuf {
        self.machine.claim(namespace, name)
    }

    /// Cuts the kubelet off from the API server, or reconnects it. While it is cut off, its
    /// processes go on, it hears of no deletion, it reports nothing, and `Ready` is `Unknown`.
    pub fn set_reachable(&self, reachable: bool) {
        self.machine.reachable.store(reachable, Ordering::SeqCst);
        let (ready, reason, taints) = if reachable {
            ("True", "KubeletReady", json!(null))
        } else {
            let taint = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"});
            ("Unknown", "NodeStatusUnknown", json!([taint]))
        };
        let node = self.machine.cluster.object("Node", self.name());
        node.patch_spec(json!({"taints": taints}));
        node.patch_status(json!({"conditions": [{
            "type": "Ready",
            "status": ready,
            "reason": reason,
            "lastHeartbeatTime": status::now(),
            "lastTransitionTime": status::now(),
        }]}));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.machine.stopped.store(true, Ordering::SeqCst);
        self.scheduler.abort();
        for worker in std::mem::take(&mut *lock(&self.machine.workers)) {
            let _ = worker.join();
        }
    }
}

impl Machine {
    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    fn is_reachable(&self) -> bool {
        self.reachable.load(Ordering::SeqCst)
    }

    fn serves(&self, namespace: &Json) -> bool {
        let metadata = &namespace["metadata"];
        let marks = [&metadata["labels"], &metadata["annotations"]];
        let marks: Vec<_> = marks
            .iter()
            .filter_map(|map| map.as_object())
            .flatten()
            .collect();
        lock(&self.namespaces).as_ref().is_none_or(|served| {
            served.iter().any(|name| {
                namespace.name().contains(name) || marks.iter().any(|(_, value)| *value == name)
            })
        })
    }

    fn cloud(&self) -> PathBuf {
        self.folder("cloud")
    }

    fn host_path(&self, path: &str) -> PathBuf {
        self.folder(Path::new("host").join(path.trim_start_matches('/')))
    }

    fn claim(&self, namespace: &str, name: &str) -> PathBuf {
        self.folder(Path::new("claims").join(namespace).join(name))
    }

    fn folder(&self, relative: impl AsRef<Path>) -> PathBuf {
        let folder = self.scope.dir().join(relative);
        // If a test has put a file there, that file is what gets mounted.
        let _ = std::fs::create_dir_all(&folder);
        folder
    }
}

/// Starts a worker for each Pod that has no node yet.
async fn schedule(machine: Arc<Machine>) {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
    let pods = Api::<DynamicObject>::all_with(machine.cluster.client(), &kind);
    let unbound = watcher(pods, watcher::Config::default().fields("spec.nodeName="));
    let mut unbound = std::pin::pin!(unbound.default_backoff().applied_objects());
    let mut seen = BTreeSet::new();
    while let Some(event) = unbound.next().await {
        if let Ok(pod) = event
            && seen.insert(pod.metadata.uid.clone())
        {
            let shared = machine.clone();
            let worker = std::thread::spawn(move || worker::run(&shared, json!(pod).into()));
            lock(&machine.workers).push(worker);
        }
    }
}

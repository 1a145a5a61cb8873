//! What one test gets: namespaces, an HCP stand-in and an operator, all its own.

mod builder;
mod installation;
mod manifests;
mod report;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

pub use builder::Builder;
pub use manifests::{
    TOKEN_SECRET, agent_pool, agent_token, config_map, module, project, runs_collector, secret,
    stack, workspace,
};

use self::installation::Installation;
use crate::cluster::{Cluster, ControlPlane, Json, Namespace, Object};
use crate::hcp::Hcp;
use crate::node::Node;
use crate::operator::{Operator, crds};
use crate::process::Scope;
use crate::proxy::Proxy;
use crate::sync::lock;
use crate::tools::{Output, isolated, run, runwarden_bin};
use crate::wait::eventually;

/// How many polls [`World::settle`] lets pass.
const QUIET_POLLS: usize = 5;

/// One test's surroundings. If the test panics, dropping this prints what they looked like.
///
/// ```no_run
/// use runwarden_tests::prelude::*;
///
/// let world = World::start();
/// let demo = world.apply(workspace("demo").with_spec(json!({"deletionPolicy": "soft"})));
/// demo.wait_ready();
/// demo.delete();
/// demo.wait_gone();
/// assert!(world.hcp.workspaces().is_empty());
/// ```
pub struct World {
    /// The operator, which watches only `tenant` and `platform`.
    pub operator: Operator,
    installation: Installation,
    replicas: Mutex<Vec<Arc<Operator>>>,
    node: Option<Node>,
    proxy: Option<Proxy>,
    /// The HCP stand-in. Each new workspace has a configuration of three resources, not applied.
    pub hcp: Hcp,
    /// The namespace of the objects under test.
    pub tenant: Namespace,
    /// The operator's own namespace, which is also its `--policy-namespace`.
    pub platform: Namespace,
    /// The whole cluster, which other tests share unless the world is private.
    pub cluster: Cluster,
    scope: Arc<Scope>,
    /// The processes behind `cluster`.
    pub control_plane: Arc<ControlPlane>,
}

impl World {
    /// A world on the shared control plane, with its operator running and no node.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Any other world.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Creates or updates an object in the tenant's namespace.
    #[track_caller]
    pub fn apply(&self, manifest: impl Into<Json>) -> Object {
        self.tenant.apply(manifest)
    }

    /// A handle on an object in the tenant's namespace, which need not exist.
    pub fn object(&self, kind: &str, name: &str) -> Object {
        self.tenant.object(kind, name)
    }

    /// Runs `kubectl` in the tenant's namespace, as the administrator.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.tenant.kubectl(args)
    }

    /// Runs `runwarden` as the administrator, whose default namespace is the tenant's.
    #[track_caller]
    pub fn runwarden(&self, args: &[&str]) -> Output {
        run(self.runwarden_command().args(args))
    }

    /// The command behind [`Self::runwarden`], to add to.
    pub fn runwarden_command(&self) -> Command {
        let kubeconfig = self.dir().join("admin.kubeconfig");
        if !kubeconfig.exists() {
            let mut text = self.cluster.admin_kubeconfig(self.tenant.name());
            if let Some(proxy) = &self.proxy {
                text = text.replace(&self.cluster.address(), proxy.address_for_commands());
            }
            std::fs::write(&kubeconfig, text).expect("write a kubeconfig");
        }
        let mut command = isolated(runwarden_bin());
        command
            .env("KUBECONFIG", kubeconfig)
            .env("HOME", self.dir());
        command.env("TFE_ADDRESS", self.hcp.address());
        command
    }

    /// The node of a world made with [`Builder::node`].
    #[track_caller]
    pub fn node(&self) -> &Node {
        self.node.as_ref().expect("this world has a node")
    }

    /// The proxy of a world made with [`Builder::proxied`].
    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("this world has a proxy")
    }

    /// Brings a world made with [`Builder::on_earlier_release`] up to date, in the changelog's
    /// order: the CRDs, the chart, and then the operator.
    pub fn upgrade(&self) {
        self.cluster.install_crds(&crds());
        self.operator.set_launch(self.installation.of_today(self));
        self.operator.terminate();
        self.operator.restart();
    }

    /// Starts another operator like the first, with these flags added or replaced.
    pub fn add_operator(&self, flags: &[&str]) -> Arc<Operator> {
        let mut replicas = lock(&self.replicas);
        let name = format!("operator-{}", replicas.len() + 2);
        let replica = Arc::new(self.operator.sibling(name, flags));
        replica.restart();
        replicas.push(replica.clone());
        replica
    }

    /// Waits until the operator has polled HCP several more times. Call it before asserting that
    /// something has not happened. It needs a Workspace that is being polled.
    #[track_caller]
    pub fn settle(&self) {
        let since = Timestamp::now();
        eventually("the operator has polled HCP several times", || {
            let mut repeats = BTreeMap::new();
            let requests = self.hcp.requests().into_iter();
            for read in requests.filter(|request| request.at > since && !request.is_write()) {
                *repeats.entry((read.path, read.query)).or_insert(0) += 1;
            }
            repeats.values().any(|count| *count >= QUIET_POLLS)
        });
    }

    /// Every write that the operator has sent to the API server, as `verb path status`, but for
    /// those that keep it the leader.
    pub fn operator_writes(&self) -> Vec<String> {
        let describe = |event: Json| {
            let status = &event["responseStatus"]["code"];
            format!(
                "{} {} {status}",
                event.text("/verb"),
                event.text("/requestURI")
            )
        };
        let events = self.control_plane.writes_by(self.platform.name());
        let own_lease = format!("/namespaces/{}/leases", self.platform.name());
        let writes = events.into_iter().map(describe);
        writes.filter(|write| !write.contains(&own_lease)).collect()
    }

    /// A temporary folder that goes with the world.
    pub fn dir(&self) -> &Path {
        self.scope.dir()
    }

    /// For starting further processes that must go with the world.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", report::describe(self));
        }
    }
}

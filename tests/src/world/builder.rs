//! Setting a world up.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use super::installation::Installation;
use super::{TOKEN_SECRET, World, secret};
use crate::cluster::{ControlPlane, Json};
use crate::earlier;
use crate::hcp::{self, Configuration, Hcp};
use crate::node::Node;
use crate::operator::{Launch, Operator, crds, crds_of};
use crate::process::Scope;
use crate::proxy::Proxy;
use crate::tools::runwarden_bin;

/// Describes a [`World`] that differs from the default.
#[must_use = "a builder does nothing until it is started"]
pub struct Builder {
    /// The CRDs of a private control plane; `None` shares one.
    private: Option<Vec<Json>>,
    names: Option<(String, String)>,
    hcp: hcp::Options,
    launch: Launch,
    values: Vec<&'static str>,
    omitted_flags: Vec<&'static str>,
    earlier_release: bool,
    all_namespaces: bool,
    cluster_wide_rights: bool,
    stacks: bool,
    node: bool,
    proxied: bool,
    stopped: bool,
}

impl Builder {
    /// Gives it a control plane of its own, which costs seconds of CPU. For tests that change
    /// CRDs, restart the API server or otherwise reach beyond their namespaces.
    pub fn private(self) -> Self {
        self.private_with_crds(crds())
    }

    /// [`Self::private`], serving these CRDs in place of ours.
    pub fn private_with_crds(mut self, crds: Vec<Json>) -> Self {
        self.private = Some(crds);
        self
    }

    /// Begins with the CRDs, the chart and the binary of the [`earlier`] release, on a private
    /// control plane, until [`World::upgrade`].
    pub fn on_earlier_release(mut self) -> Self {
        // It may have to be built, which must not happen in the middle of a test.
        runwarden_bin();
        self.earlier_release = true;
        self.private_with_crds(crds_of(&earlier::binary().expect("find the release")))
    }

    /// Starts the operator without `--namespace`, on a private control plane.
    pub fn all_namespaces(mut self) -> Self {
        self.all_namespaces = true;
        self.private = self.private.or_else(|| Some(crds()));
        self
    }

    /// Gives the operator rights that outlast the tenant's namespace, as a default installation has.
    pub fn cluster_wide_rights(mut self) -> Self {
        self.cluster_wide_rights = true;
        self
    }

    /// Names the tenant's and the platform's namespaces. Only for a private control plane.
    pub fn namespaces(mut self, tenant: &str, platform: &str) -> Self {
        self.names = Some((tenant.into(), platform.into()));
        self
    }

    /// Adds a [`Node`] that runs this world's Pods, and has the operator serve Stacks.
    pub fn node(mut self) -> Self {
        self.node = true;
        self.stacks()
    }

    /// Has the operator serve Stacks. Without [`Self::node`], their Pods never start.
    pub fn stacks(mut self) -> Self {
        self.stacks = true;
        self
    }

    /// Has the operator serve Modules, AgentPools, AgentTokens and RunsCollectors too, and look at
    /// each several times a second.
    pub fn every_hcp_kind(mut self) -> Self {
        self.values.extend([
            "modules.enabled=true",
            "agentPools.enabled=true,agentPools.syncPeriod=300ms",
            "agentTokens.enabled=true,agentTokens.syncPeriod=300ms",
            "runsCollectors.enabled=true,runsCollectors.syncPeriod=300ms",
        ]);
        self
    }

    /// Puts a [`Proxy`] between the operator, the Pods and the commands, and their servers.
    pub fn proxied(mut self) -> Self {
        self.proxied = true;
        self
    }

    /// Changes the HCP stand-in's options.
    pub fn hcp(mut self, change: impl FnOnce(&mut hcp::Options)) -> Self {
        change(&mut self.hcp);
        self
    }

    /// Passes `--name` or `--name=value` to the operator, in place of the rig's flag of that name.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.launch.flags.push(flag.into());
        self
    }

    /// Installs the chart with this argument of `--set`.
    pub fn value(mut self, value: &'static str) -> Self {
        self.values.push(value);
        self
    }

    /// Leaves out a flag that the chart would pass, such as `--kinds`.
    pub fn without_flag(mut self, name: &'static str) -> Self {
        self.omitted_flags.push(name);
        self
    }

    /// Sets a variable in the operator's environment.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.launch.env.push((name.into(), value.into()));
        self
    }

    /// Runs this program, with these first arguments, in place of the binary under test.
    pub fn program(mut self, program: &[&str]) -> Self {
        self.launch.program = program.iter().map(|word| (*word).to_owned()).collect();
        self
    }

    /// Leaves the operator down until [`Operator::restart`].
    pub fn stopped(mut self) -> Self {
        self.stopped = true;
        self
    }

    /// Makes the world.
    pub fn start(self) -> World {
        static SHARED: LazyLock<Arc<ControlPlane>> =
            LazyLock::new(|| Arc::new(ControlPlane::start(&crds())));
        let control_plane = match &self.private {
            Some(crds) => Arc::new(ControlPlane::start(crds)),
            None => SHARED.clone(),
        };
        let cluster = control_plane.cluster().clone();
        let (tenant, platform) = self.names.unwrap_or_else(fresh_names);
        let tenant = cluster.create_namespace(&tenant);
        let platform = cluster.create_namespace(&platform);
        tenant.apply(secret(TOKEN_SECRET, &[("token", hcp::TOKEN)]));

        let hcp = Hcp::start_with(self.hcp).expect("start the HCP stand-in");
        let proxy = self
            .proxied
            .then(|| Proxy::start(&control_plane, &hcp.address()));
        let node = self.node.then(|| {
            let own = vec![tenant.name().into(), platform.name().into()];
            let name = format!("node-{}", tenant.name());
            let served = Some(own).filter(|_| !self.all_namespaces);
            let api_port = proxy.as_ref().map_or(cluster.port(), Proxy::port_for_pods);
            Node::start(&cluster, &name, served, api_port)
        });

        let scope = Arc::new(Scope::new());
        // The least rights that the chart can give for what the test needs.
        let stacks = format!("stacks.enabled={}", self.stacks);
        let namespaces = format!("namespaces={{{}}}", tenant.name());
        let rights = format!("rbac.clusterWide={}", self.cluster_wide_rights);
        let values: &[&str] = if self.all_namespaces {
            &[&stacks]
        } else {
            &[&stacks, &namespaces, &rights]
        };
        let values = values.iter().chain(&self.values);
        let world = World {
            operator: Operator::new("operator".into(), Launch::default(), scope.clone()),
            installation: Installation {
                values: values.map(|value| (*value).to_owned()).collect(),
                omitted_flags: self.omitted_flags,
                overrides: self.launch,
                is_private: self.private.is_some(),
            },
            replicas: Mutex::default(),
            node,
            proxy,
            hcp,
            tenant,
            platform,
            cluster,
            scope,
            control_plane,
        };
        let launch = match self.earlier_release {
            true => (world.installation.of_earlier_release(&world)).expect("find the release"),
            false => world.installation.of_today(&world),
        };
        world.operator.set_launch(launch);
        if !self.stopped {
            world.operator.restart();
        }
        world
    }

    pub(super) fn new() -> Self {
        Self {
            private: None,
            names: None,
            hcp: hcp::Options {
                configuration: Some(Configuration::resources(3)),
                ..hcp::Options::default()
            },
            launch: Launch::default(),
            values: Vec::new(),
            omitted_flags: Vec::new(),
            earlier_release: false,
            all_namespaces: false,
            cluster_wide_rights: false,
            stacks: false,
            node: false,
            proxied: false,
            stopped: false,
        }
    }
}

/// Of equal length, so that no world's name contains another's.
fn fresh_names() -> (String, String) {
    static WORLDS: AtomicUsize = AtomicUsize::new(1);
    let number = WORLDS.fetch_add(1, Ordering::Relaxed);
    (format!("team-{number:04}"), format!("platform-{number:04}"))
}

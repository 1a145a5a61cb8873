//! The real `runwarden operator` as a child process, and the identity that it runs under.

use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::cluster::{Json, Namespace};
use crate::process::{Process, Scope, Signal, lock};
use crate::tools::{isolated, run, runwarden_bin};

const SERVICE_ACCOUNT: &str = "runwarden";

/// One replica of the operator, through any number of restarts.
pub struct Operator {
    name: String,
    launch: Launch,
    scope: Arc<Scope>,
    process: Mutex<Option<Arc<Process>>>,
}

/// The arguments and environment of an operator.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub flags: Vec<String>,
    pub env: Vec<(String, String)>,
}

impl Operator {
    /// Starts it, killing it first if it runs. Its log goes on in the same file.
    pub fn restart(&self) {
        self.kill();
        *lock(&self.process) = Some(self.scope.spawn(&self.name, &mut self.command()));
    }

    /// Ends it with `SIGKILL`, as a crash would.
    pub fn kill(&self) {
        if let Some(process) = &*lock(&self.process) {
            process.kill();
        }
    }

    /// Asks it to shut down with `SIGTERM`, and waits until it has.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        let process = self.process();
        process.signal(Signal::TERM);
        process.wait()
    }

    /// Stops it in its tracks, as a paused virtual machine would.
    pub fn freeze(&self) {
        self.process().signal(Signal::STOP);
    }

    /// Lets it go on after [`Self::freeze`].
    pub fn thaw(&self) {
        self.process().signal(Signal::CONT);
    }

    /// Everything that it has logged.
    pub fn log(&self) -> String {
        let process = lock(&self.process);
        process
            .as_ref()
            .map(|process| process.log())
            .unwrap_or_default()
    }

    /// Its latest process.
    #[track_caller]
    pub fn process(&self) -> Arc<Process> {
        let process = lock(&self.process).clone();
        process.expect("the operator has been started")
    }

    pub(crate) fn new(name: String, launch: Launch, scope: Arc<Scope>) -> Self {
        Self {
            name,
            launch,
            scope,
            process: Mutex::new(None),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn sibling(&self, name: String, flags: &[&str]) -> Self {
        let changes = Launch {
            flags: flags.iter().map(|flag| (*flag).to_owned()).collect(),
            env: Vec::new(),
        };
        Self::new(
            name,
            self.launch.clone().overridden_by(changes),
            self.scope.clone(),
        )
    }

    fn command(&self) -> Command {
        let mut command = isolated(runwarden_bin());
        command.arg("operator").args(&self.launch.flags);
        command.current_dir(self.scope.dir()).env("NO_COLOR", "1");
        command.envs(self.launch.env.iter().cloned());
        command
    }
}

impl Launch {
    /// Gives the operator an account and rights in the cluster, and says how to start it.
    pub fn install(platform: &Namespace, tenant: &Namespace, hcp: &str, scope: &Scope) -> Self {
        platform.apply(json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": SERVICE_ACCOUNT},
        }));
        platform.apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": platform.name()},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": platform.name()}],
        }));
        let kubeconfig = scope.dir().join("operator.kubeconfig");
        std::fs::write(&kubeconfig, platform.kubeconfig_of(SERVICE_ACCOUNT))
            .expect("write a kubeconfig");

        Self {
            flags: vec![
                format!("--namespace={}", tenant.name()),
                format!("--policy-namespace={}", platform.name()),
                "--http-addr=127.0.0.1:0".into(),
                "--poll-interval=200ms".into(),
            ],
            env: vec![
                ("KUBECONFIG".into(), kubeconfig.display().to_string()),
                ("TFE_ADDRESS".into(), hcp.into()),
            ],
        }
    }

    /// Adds the flags and variables of `other`, which replace those of the same name.
    pub fn overridden_by(mut self, other: Self) -> Self {
        for flag in &other.flags {
            self.remove_flag(flag.split('=').next().unwrap_or(flag));
        }
        self.flags.extend(other.flags);
        self.env.extend(other.env);
        self
    }

    pub fn remove_flag(&mut self, name: &str) {
        self.flags
            .retain(|flag| flag.split('=').next() != Some(name));
    }
}

/// The CustomResourceDefinitions that `runwarden crds` prints.
pub fn crds() -> Vec<Json> {
    Json::from_yaml(&run(isolated(runwarden_bin()).arg("crds")).success())
}

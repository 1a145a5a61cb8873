//! The real `runwarden operator` as a child process, and the identity that it runs under.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};

use axum::http::Method;

use crate::chart;
use crate::cluster::{Cluster, Json, Namespace, Object};
use crate::loopback::http_client;
use crate::process::{Process, Scope, Signal};
use crate::proxy::Proxy;
use crate::runtime::block_on;
use crate::sync::lock;
use crate::tools::{isolated, run, runwarden_bin};
use crate::wait::eventually;

/// So that no test loses its leader to a loaded machine or a stopped API server.
const LONG_LEASE: &str = "--lease-duration=1h";
const KUBECONFIG: &str = "operator.kubeconfig";

/// One replica of the operator, through any number of restarts.
pub struct Operator {
    name: String,
    launch: Mutex<Launch>,
    scope: Arc<Scope>,
    process: Mutex<Option<Arc<Process>>>,
}

/// The arguments and environment of an operator.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub flags: Vec<String>,
    pub env: Vec<(String, String)>,
    /// What runs in place of the binary under test, with its first arguments.
    pub program: Vec<String>,
    lease: Option<Object>,
}

impl Operator {
    /// Starts it, killing it first if it runs. Its log goes on in the same file.
    pub fn restart(&self) {
        self.kill();
        let launch = lock(&self.launch).clone();
        if let Some(lease) = &launch.lease
            && launch.flags.iter().any(|flag| flag == LONG_LEASE)
        {
            // Stands in for the wait until a dead leader's Lease has run out.
            drop(lease.request(Method::DELETE, "", None));
        }
        *lock(&self.process) = Some(self.scope.spawn(&self.name, &mut self.command(&launch)));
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

    /// Suspends the process, as pausing its virtual machine would.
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

    /// What it serves at a path of its `--http-addr`, once it answers with success.
    #[track_caller]
    pub fn http_get(&self, path: &str) -> String {
        let client = http_client();
        eventually(&format!("{} serves {path}", self.name), || {
            let port = self.port("listening");
            block_on(async {
                let reply = client
                    .get(format!("http://127.0.0.1:{port}{path}"))
                    .send()
                    .await
                    .ok()?;
                reply.error_for_status().ok()?.text().await.ok()
            })
        })
    }

    /// The port in the last line of its log that has these words, once there is one.
    #[track_caller]
    pub fn port(&self, words: &str) -> String {
        eventually(&format!("{} is {words}", self.name), || {
            let log = self.log();
            let line = log.lines().rfind(|line| line.contains(words))?;
            let rest = line.split_once("127.0.0.1:")?.1;
            Some(rest.chars().take_while(char::is_ascii_digit).collect())
        })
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
            launch: Mutex::new(launch),
            scope,
            process: Mutex::new(None),
        }
    }

    /// Changes how it is started from now on.
    pub(crate) fn set_launch(&self, launch: Launch) {
        *lock(&self.launch) = launch;
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn sibling(&self, name: String, flags: &[&str]) -> Self {
        let changes = Launch {
            flags: flags.iter().map(|flag| (*flag).to_owned()).collect(),
            ..Launch::default()
        };
        let launch = Launch {
            lease: None,
            ..lock(&self.launch).clone()
        };
        Self::new(name, launch.overridden_by(changes), self.scope.clone())
    }

    fn command(&self, launch: &Launch) -> Command {
        let mut command = match launch.program.first() {
            Some(program) => isolated(program),
            None => isolated(runwarden_bin()),
        };
        command.args(launch.program.iter().skip(1));
        command.arg("operator").args(&launch.flags);
        command.current_dir(self.scope.dir()).env("NO_COLOR", "1");
        command.envs(launch.env.iter().cloned());
        command
    }
}

impl Launch {
    /// Applies what the chart makes with these values, but for the Pods, and says how to start
    /// the operator as its Deployment would. An admission policy would act on every world that
    /// shares the control plane, so only a private one gets it.
    pub fn install(
        chart: &Path,
        platform: &Namespace,
        values: &[&str],
        hcp: &str,
        scope: &Scope,
        is_private: bool,
    ) -> Self {
        let mut launch = Self::default();
        let values = [
            &["crds.install=false", "rbac.aggregateToEdit=false"],
            values,
        ]
        .concat();
        for manifest in chart::render_from(chart, platform.name(), &values) {
            match manifest.text("/kind") {
                "Deployment" => launch.flags = chart::operator_flags(&manifest),
                "Service" | "PodDisruptionBudget" => {}
                kind if kind.starts_with("ValidatingAdmissionPolicy") && !is_private => {}
                _ => drop(
                    platform
                        .cluster()
                        .namespace(manifest.text("/metadata/namespace"))
                        .apply(manifest),
                ),
            }
        }
        let kubeconfig = scope.dir().join(KUBECONFIG);
        std::fs::write(&kubeconfig, platform.kubeconfig_of(chart::RELEASE))
            .expect("write a kubeconfig");

        launch.lease = Some(platform.object("Lease", chart::RELEASE));
        launch.overridden_by(Self {
            flags: [
                "--http-addr=127.0.0.1:0",
                "--log-format=text",
                "--poll-interval=200ms",
                LONG_LEASE,
            ]
            .map(String::from)
            .into(),
            env: vec![
                ("KUBECONFIG".into(), kubeconfig.display().to_string()),
                ("TFE_ADDRESS".into(), hcp.into()),
            ],
            ..Self::default()
        })
    }

    /// Has the operator reach both of its servers through the proxy.
    pub fn through(mut self, proxy: &Proxy, cluster: &Cluster, scope: &Scope) -> Self {
        let file = scope.dir().join(KUBECONFIG);
        let direct = std::fs::read_to_string(&file).expect("read a kubeconfig");
        let proxied = direct.replace(&cluster.address(), proxy.kubernetes_address());
        std::fs::write(file, proxied).expect("write a kubeconfig");
        self.env
            .push(("TFE_ADDRESS".into(), proxy.hcp_address().into()));
        self
    }

    /// Adds the flags and variables of `other`, which replace those of the same name.
    pub fn overridden_by(mut self, other: Self) -> Self {
        for flag in &other.flags {
            self.remove_flag(flag.split('=').next().unwrap_or(flag));
        }
        self.flags.extend(other.flags);
        self.env.extend(other.env);
        self.program.extend(other.program);
        self
    }

    /// Removes every flag of this name.
    pub fn remove_flag(&mut self, name: &str) {
        self.flags
            .retain(|flag| flag.split('=').next() != Some(name));
    }
}

/// The CustomResourceDefinitions that `runwarden crds` prints.
pub fn crds() -> Vec<Json> {
    crds_of(runwarden_bin())
}

pub(crate) fn crds_of(binary: &Path) -> Vec<Json> {
    Json::from_yaml(&run(isolated(binary).arg("crds")).success())
}

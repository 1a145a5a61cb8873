//! Runs etcd, kube-apiserver and kube-controller-manager on loopback.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Method;
use serde_json::json;

use super::{Cluster, Json};
use crate::process::{Process, Scope};
use crate::sync::lock;
use crate::tools::{run, tool};
use crate::wait::eventually_within;

const STARTUP: Duration = Duration::from_mins(3);

const CONTROLLERS: &[&str] = &[
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "ttl-after-finished-controller",
];

/// A cluster with RBAC, service accounts, garbage collection and Jobs, but no node.
pub struct ControlPlane {
    cluster: Cluster,
    ports: Ports,
    flags: ExtraFlags,
    api_server: Mutex<Arc<Process>>,
    _etcd: Arc<Process>,
    _controllers: Arc<Process>,
    scope: Scope,
}

/// More flags for the servers. One that takes a list adds to the usual one, and any other replaces it.
#[derive(Default)]
pub struct ExtraFlags {
    /// For kube-apiserver.
    pub api_server: Vec<String>,
    /// For kube-controller-manager.
    pub controllers: Vec<String>,
}

#[derive(Clone, Copy)]
struct Ports {
    etcd: u16,
    etcd_peer: u16,
    api: u16,
}

impl ControlPlane {
    /// Starts a control plane that serves `crds`.
    ///
    /// They are installed before the garbage collector starts, which otherwise takes up to 30
    /// seconds to notice a new kind.
    pub fn start(crds: &[Json]) -> Self {
        Self::start_with(crds, ExtraFlags::default())
    }

    /// [`Self::start`], with more flags.
    pub fn start_with(crds: &[Json], flags: ExtraFlags) -> Self {
        // Starting takes seconds of CPU, and an API server that is starved of it gives up.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        let scope = Scope::new();
        let ports = Ports {
            etcd: free_port(),
            etcd_peer: free_port(),
            api: free_port(),
        };
        let token = write_configuration(&scope);
        let etcd = start_etcd(&scope, ports);
        let api_server = start_api_server(&scope, ports, &flags);

        let ca = scope.dir().join("apiserver.crt");
        // The server writes its key after its certificate.
        eventually_within(STARTUP, "the API server has made its certificate", || {
            scope.dir().join("apiserver.key").exists()
        });
        let ca = std::fs::read(ca).expect("read the API server's certificate");
        let cluster = Cluster::connect(ports.api, ca, &token, &scope.dir().join("kubeconfig"));
        wait_until_ready(&cluster);
        cluster.install_crds(crds);

        Self {
            _controllers: start_controllers(&scope, &flags),
            _etcd: etcd,
            api_server: Mutex::new(api_server),
            cluster,
            ports,
            flags,
            scope,
        }
    }

    /// An administrator's client.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Kills the API server. Only for a private control plane.
    pub fn stop_api_server(&self) {
        lock(&self.api_server).kill();
    }

    /// Kills the API server if it runs, and starts it again at the same address.
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        *lock(&self.api_server) = start_api_server(&self.scope, self.ports, &self.flags);
        wait_until_ready(&self.cluster);
    }

    /// The audit events of every write that a service account in `namespace` has attempted.
    pub fn writes_by(&self, namespace: &str) -> Vec<Json> {
        let user = format!("\"username\":\"system:serviceaccount:{namespace}:");
        let log = std::fs::read_to_string(self.scope.dir().join("audit.log")).unwrap_or_default();
        let events = log.lines().filter(|line| line.contains(&user));
        events
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// The key of the API server's certificate, as PEM.
    pub(crate) fn key(&self) -> Vec<u8> {
        std::fs::read(self.scope.dir().join("apiserver.key")).expect("read the API server's key")
    }

    pub(super) fn etcd_address(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports.etcd)
    }
}

/// Writes the files that the servers read, and returns the administrator's token.
fn write_configuration(scope: &Scope) -> String {
    let write = |name: &str, text: String| {
        std::fs::write(scope.dir().join(name), text).expect("write to a temporary folder");
    };
    let openssl =
        |args: &[&str]| run(tool("openssl").args(args).current_dir(scope.dir())).success();

    let token = openssl(&["rand", "-hex", "16"]).trim().to_owned();
    write(
        "tokens.csv",
        format!("{token},admin,admin,system:masters\n"),
    );
    let key = openssl(&["ecparam", "-genkey", "-noout", "-name", "prime256v1"]);
    write("service-accounts.key", key);
    // Nobody gets a certificate from this authority, so any key will do.
    let authority = "req -new -x509 -config /dev/null -subj /CN=clients -key service-accounts.key";
    write(
        "clients.crt",
        openssl(&Vec::from_iter(authority.split(' '))),
    );
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{
            "level": "Metadata",
            "userGroups": ["system:serviceaccounts"],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }],
    });
    write("audit.json", audit.to_string());
    token
}

fn start_etcd(scope: &Scope, ports: Ports) -> Arc<Process> {
    let client = format!("http://127.0.0.1:{}", ports.etcd);
    let peer = format!("http://127.0.0.1:{}", ports.etcd_peer);
    let mut etcd = server(scope, "etcd");
    etcd.args([
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        // The largest benchmark outgrows the default between two compactions.
        "--quota-backend-bytes=8000000000",
        &format!("--listen-client-urls={client}"),
        &format!("--advertise-client-urls={client}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=default={peer}"),
    ]);
    // etcd 3.4 refuses to start on Arm without this.
    etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    scope.spawn("etcd", &mut etcd)
}

fn start_api_server(scope: &Scope, ports: Ports, flags: &ExtraFlags) -> Arc<Process> {
    let mut api_server = server(scope, "kube-apiserver");
    api_server.args([
        &format!("--etcd-servers=http://127.0.0.1:{}", ports.etcd),
        &format!("--secure-port={}", ports.api),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        // As in a real cluster. A server that asks for no certificate sends nothing after the
        // handshake, and Nagle's algorithm then holds each connection's first request for 40 ms.
        "--client-ca-file=clients.crt",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-accounts.key",
        "--service-account-signing-key-file=service-accounts.key",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit.log",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
        // No controller here would lift the taint that this puts on a new node.
        "--disable-admission-plugins=TaintNodesByCondition",
    ]);
    scope.spawn("kube-apiserver", api_server.args(&flags.api_server))
}

fn start_controllers(scope: &Scope, flags: &ExtraFlags) -> Arc<Process> {
    let mut controllers = server(scope, "kube-controller-manager");
    controllers.args([
        &format!("--controllers={}", CONTROLLERS.join(",")),
        "--kubeconfig=kubeconfig",
        "--root-ca-file=apiserver.crt",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    controllers.args(&flags.controllers);
    scope.spawn("kube-controller-manager", &mut controllers)
}

fn server(scope: &Scope, program: &str) -> std::process::Command {
    let mut command = tool(program);
    // Collecting garbage less often trades memory for a good part of the start-up time.
    command.current_dir(scope.dir()).env("GOGC", "300");
    command
}

fn wait_until_ready(cluster: &Cluster) {
    eventually_within(STARTUP, "the API server is ready", || {
        cluster.request(Method::GET, "/readyz", None)
    });
}

/// A free port below the range that the kernel hands out, so that no outgoing connection takes
/// it before the server binds it, or while the server restarts.
fn free_port() -> u16 {
    (0..1000)
        .map(|_| fastrand::u16(12_000..32_000))
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("find a free port on loopback")
}

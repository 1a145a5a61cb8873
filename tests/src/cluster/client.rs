//! An administrator's connection to the API server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::http::{Method, Request, header};
use k8s_openapi::ByteString;
use kube::config::{Config, KubeConfigOptions};
use serde_json::{Value, json};

use super::{Json, Namespace, Object};
use crate::runtime::block_on;
use crate::sync::lock;
use crate::tools::tool;
use crate::wait::eventually;

/// The group versions in which a bare kind such as `Job` is looked up.
const API_VERSIONS: &[&str] = &[
    "v1",
    "app.terraform.io/v1alpha2",
    "runwarden.io/v1alpha1",
    "batch/v1",
    "rbac.authorization.k8s.io/v1",
    "apiextensions.k8s.io/v1",
    "coordination.k8s.io/v1",
    "apps/v1",
    "policy/v1",
    "admissionregistration.k8s.io/v1",
    "source.toolkit.fluxcd.io/v1",
];

/// A blocking client with every right. Cheap to clone.
#[derive(Clone)]
pub struct Cluster(Arc<Connection>);

struct Connection {
    client: kube::Client,
    port: u16,
    ca: Vec<u8>,
    token: String,
    kubeconfig: PathBuf,
    resources: Mutex<BTreeMap<String, Resource>>,
}

#[derive(Clone)]
struct Resource {
    root: String,
    plural: String,
    namespaced: bool,
}

impl Cluster {
    /// Connects to the control plane of another process, which wrote this kubeconfig.
    pub fn from_kubeconfig(file: &Path) -> Self {
        let text = std::fs::read_to_string(file).expect("read a kubeconfig");
        let document: Json = serde_json::from_str(&text).expect("a kubeconfig in JSON");
        let server = document.text("/clusters/0/cluster/server");
        let port = server.rsplit(':').next().and_then(|port| port.parse().ok());
        let ca = document["clusters"][0]["cluster"]["certificate-authority-data"].clone();
        let ByteString(ca) = serde_json::from_value(ca).expect("a certificate");
        let token = document.text("/users/0/user/token");
        Self::connect(port.expect("a server with a port"), ca, token, file)
    }

    /// Makes a namespace, and waits until it can hold Pods.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) -> Namespace {
        let namespace = self.namespace(name);
        namespace
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let account = namespace.object("ServiceAccount", "default");
        account.wait_for("exists", |_| true);
        namespace
    }

    /// A handle on a namespace, which need not exist.
    pub fn namespace(&self, name: &str) -> Namespace {
        Namespace::new(self.clone(), name)
    }

    /// A handle on an object that belongs to no namespace.
    pub fn object(&self, kind: &str, name: &str) -> Object {
        self.namespace("default").object(kind, name)
    }

    /// Applies CustomResourceDefinitions and waits until they are served.
    #[track_caller]
    pub fn install_crds(&self, crds: &[Json]) {
        let default = self.namespace("default");
        let crds: Vec<_> = crds.iter().map(|crd| default.apply(crd.clone())).collect();
        for crd in crds {
            let crd = crd.wait_for("is established", |crd| crd.is("Established"));
            eventually("discovery lists a new kind", || {
                self.resource(crd.text("/spec/names/kind"))
            });
        }
    }

    /// Sends any request. A `PATCH` is a JSON patch if its body is an array, a server-side apply
    /// if its path names a field manager, and otherwise a merge patch. A reply that is not JSON
    /// comes back as a string.
    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Json> {
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) if path.contains("fieldManager=") => "application/apply-patch+yaml",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        let reply = block_on(self.0.client.request_text(request))
            .with_context(|| format!("{method} {path}"))?;
        Ok(serde_json::from_str(&reply).unwrap_or_else(|_| Value::String(reply).into()))
    }

    /// `kubectl` as the administrator.
    pub fn kubectl(&self) -> Command {
        self.aim(tool("kubectl"))
    }

    /// Points a command, such as `helm`, at this cluster as the administrator.
    pub fn aim(&self, mut command: Command) -> Command {
        command.env("KUBECONFIG", self.kubeconfig());
        command.envs(self.kubeconfig().parent().map(|dir| ("HOME", dir)));
        command
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// The text of a kubeconfig for the administrator, with this default namespace.
    pub fn admin_kubeconfig(&self, namespace: &str) -> String {
        self.kubeconfig_for(&self.0.token, namespace)
    }

    /// The text of a kubeconfig for whoever holds `token`.
    pub fn kubeconfig_for(&self, token: &str, namespace: &str) -> String {
        kubeconfig(self.port(), &self.0.ca, token, namespace).to_string()
    }

    /// The API server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// The API server's URL.
    pub(crate) fn address(&self) -> String {
        format!("https://127.0.0.1:{}", self.port())
    }

    /// What its certificate is signed by, as PEM.
    pub(crate) fn ca(&self) -> &[u8] {
        &self.0.ca
    }

    /// The asynchronous client underneath, for use with [`block_on`].
    pub fn client(&self) -> kube::Client {
        self.0.client.clone()
    }

    /// Writes a kubeconfig to `file` and connects with it.
    pub(super) fn connect(port: u16, ca: Vec<u8>, token: &str, file: &Path) -> Self {
        let document = kubeconfig(port, &ca, token, "default");
        std::fs::write(file, document.to_string()).expect("write a kubeconfig");
        let client = block_on(async {
            let options = KubeConfigOptions::default();
            let document = serde_json::from_value(document)?;
            let mut config = Config::from_custom_kubeconfig(document, &options).await?;
            config.proxy_url = None;
            config.default_retry = false;
            anyhow::Ok(kube::Client::try_from(config)?)
        });
        Self(Arc::new(Connection {
            client: client.expect("make a Kubernetes client"),
            port,
            ca,
            token: token.to_owned(),
            kubeconfig: file.to_owned(),
            resources: Mutex::default(),
        }))
    }

    /// The path of the collection that holds objects of `kind`.
    pub(super) fn collection(&self, kind: &str, namespace: &str) -> Result<String> {
        let Resource {
            root,
            plural,
            namespaced,
        } = self.resource(kind)?;
        Ok(if namespaced {
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        })
    }

    fn resource(&self, kind: &str) -> Result<Resource> {
        let known = || lock(&self.0.resources).get(kind).cloned();
        known()
            .or_else(|| {
                API_VERSIONS.iter().find_map(|version| {
                    self.discover(version);
                    known()
                })
            })
            .with_context(|| format!("the cluster serves no {kind} in {API_VERSIONS:?}"))
    }

    fn discover(&self, version: &str) {
        let prefix = if version == "v1" { "api" } else { "apis" };
        let root = format!("/{prefix}/{version}");
        let list = self.request(Method::GET, &root, None).unwrap_or_default();
        for entry in list.items("/resources") {
            let resource = Resource {
                root: root.clone(),
                plural: entry.text("/name").to_owned(),
                namespaced: entry["namespaced"] == true,
            };
            if !resource.plural.contains('/') {
                lock(&self.0.resources).insert(entry.text("/kind").to_owned(), resource);
            }
        }
    }
}

/// Whether the API server answered 404.
pub(super) fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404)
}

/// Unwraps the result of a request that a test expects to succeed.
#[track_caller]
pub(super) fn expect<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}: {}", error.root_cause()),
    }
}

fn kubeconfig(port: u16, ca: &[u8], token: &str, namespace: &str) -> Value {
    let name = "runwarden-dev";
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        "users": [{"name": name, "user": {"token": token}}],
        "clusters": [{"name": name, "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": ByteString(ca.to_vec()),
            "disable-compression": true,
        }}],
    })
}

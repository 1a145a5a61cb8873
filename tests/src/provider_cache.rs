//! The real `runwarden provider-cache` as a child process, with the Helm chart's arguments.

use std::path::PathBuf;
use std::sync::Arc;

use crate::chart;
use crate::loopback::http_client;
use crate::process::{Process, Scope};
use crate::registry::Registry;
use crate::runtime::block_on;
use crate::tools::{isolated, runwarden_bin};
use crate::wait::eventually;

/// A running cache.
pub struct ProviderCache {
    /// Its URL.
    pub url: String,
    /// Where it keeps packages.
    pub folder: PathBuf,
    /// Its process.
    pub process: Arc<Process>,
    _scope: Scope,
}

impl ProviderCache {
    /// Starts a cache for this registry alone. Only its address, folder and authority are changed.
    pub fn start(registry: &Registry) -> Self {
        let listed = format!("providerCache.registries={{{}}}", registry.https.host);
        let manifests = chart::render("system", &["providerCache.enabled=true", &listed]);
        let deployment = manifests.iter().find(|manifest| {
            manifest["kind"] == "Deployment" && manifest.name().ends_with("provider-cache")
        });
        let flags = chart::operator_flags(deployment.expect("the chart has the cache"));

        let scope = Scope::new();
        let folder = scope.dir().join("packages");
        let mut command = isolated(runwarden_bin());
        command.arg("provider-cache").args(flags);
        command
            .args(["--http-addr=127.0.0.1:0", "--folder"])
            .arg(&folder);
        command.env("SSL_CERT_FILE", &registry.https.certificate);
        let process = scope.spawn("provider-cache", &mut command);
        let url = eventually("the provider cache listens", || {
            let line: crate::Json = serde_json::from_str(process.log().lines().next()?).ok()?;
            Some(format!("http://{}", line["address"].as_str()?))
        });
        Self {
            url,
            folder,
            process,
            _scope: scope,
        }
    }

    /// The status with which it answers a request.
    pub fn status(&self, method: &str, path: &str) -> u16 {
        let method = method.parse().expect("an HTTP method");
        let request = http_client().request(method, format!("{}{path}", self.url));
        let reply = block_on(async { request.send().await }).expect("the cache answers");
        reply.status().as_u16()
    }

    /// The names of the files that it keeps.
    pub fn files(&self) -> Vec<String> {
        let listed = self.folder.read_dir().expect("list the cache").flatten();
        listed
            .map(|it| it.file_name().display().to_string())
            .collect()
    }
}

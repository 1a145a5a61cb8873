//! HashiCorp's own operator, unmodified, as a peer.
//!
//! It serves its probes on every interface, at a port that no flag changes. So a test that starts
//! it runs again, whole, in a network namespace that has nothing but loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use anyhow::Result;
use serde_json::json;

use crate::process::Process;
use crate::tools::{find, isolated, runwarden_bin};
use crate::{Json, World};

/// Names the binary of HashiCorp's operator.
pub const BINARY: &str = "RUNWARDEN_UPSTREAM_OPERATOR";
/// Names a checkout of its source.
pub const SOURCE: &str = "RUNWARDEN_UPSTREAM_SOURCE";
const INSIDE: &str = "RUNWARDEN_LOOPBACK_ONLY";

/// The kinds without whose CRDs it does not start.
const OTHER_KINDS: [&str; 5] = [
    "AgentPool",
    "AgentToken",
    "Module",
    "Project",
    "RunsCollector",
];

/// The right to start it, which only exists where nothing but loopback does.
pub struct Upstream(PathBuf);

impl Upstream {
    /// Runs `test`, which must be the whole of the calling test, in a network namespace of its own.
    #[track_caller]
    pub fn confine(test: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        required(BINARY);
        if let Some(upstream) = Self::inside() {
            return test(upstream);
        }
        let only_this = ["--include-ignored", "--exact", &test_name()];
        let output = confined_self().args(only_this).output();
        let output = output.expect("start bwrap");
        let (stdout, stderr) = (
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        assert!(
            output.status.success() && stdout.contains(" 1 passed"),
            "{stdout}\n{stderr}"
        );
        Ok(())
    }

    /// The right, if this process was started by [`confined_self`] and the binary is named.
    pub fn inside() -> Option<Self> {
        env::var_os(INSIDE)?;
        path_from(BINARY).map(Self)
    }

    /// Starts it on the world's tenant namespace and HCP stand-in. Dropping the result kills it.
    pub fn start(&self, world: &World, flags: &[&str]) -> Arc<Process> {
        world.cluster.install_crds(&OTHER_KINDS.map(any_fields));
        // One that was killed still holds its Lease.
        world
            .cluster
            .namespace("default")
            .kubectl(&["delete", "leases", "--all"])
            .success();
        let mut command = isolated(&self.0);
        command
            .arg(format!("--namespace={}", world.tenant.name()))
            .args(flags);
        command
            .env("KUBECONFIG", world.cluster.kubeconfig())
            .env("TFE_ADDRESS", world.hcp.address());
        world.scope().spawn("upstream", &mut command)
    }
}

/// A command that runs this program again, in a network namespace that has nothing but loopback.
pub fn confined_self() -> Command {
    let mut again =
        Command::new(find("bwrap").expect("bwrap is installed: run `./dev tools` once"));
    again.args(["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]);
    again.arg(env::current_exe().expect("this program's path"));
    again.env(INSIDE, "1").env("RUNWARDEN_BIN", runwarden_bin());
    again
}

/// A file of its source.
#[track_caller]
pub fn source(file: impl AsRef<Path>) -> PathBuf {
    required(SOURCE).join(file)
}

#[track_caller]
fn required(variable: &str) -> PathBuf {
    match path_from(variable) {
        Some(path) => path,
        None => panic!("{variable} is not set: see docs/development.md"),
    }
}

fn path_from(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(
        std::fs::canonicalize(&path)
            .unwrap_or_else(|error| panic!("{variable}={}: {error}", path.display())),
    )
}

fn test_name() -> String {
    thread::current()
        .name()
        .expect("a test's thread has its name")
        .to_owned()
}

fn any_fields(kind: &str) -> Json {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    Json(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.app.terraform.io")},
        "spec": {
            "group": "app.terraform.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha2", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    }))
}

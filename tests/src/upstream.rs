//! HashiCorp's own operator, unmodified, as a peer.
//!
//! It serves its probes on every interface, at a port that no flag changes. So a test that starts
//! it runs again, whole, in a network namespace that has nothing but loopback.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::process::Process;
use crate::tools::isolated;
use crate::{Json, World, confined};

/// Names the binary of HashiCorp's operator.
pub const BINARY: &str = "RUNWARDEN_UPSTREAM_OPERATOR";
/// Names a checkout of its source.
const SOURCE: &str = "RUNWARDEN_UPSTREAM_SOURCE";

/// A handle that can start HashiCorp's operator. It exists only inside a loopback-only network
/// namespace.
pub struct Upstream(PathBuf);

impl Upstream {
    /// Runs `test`, which must be the whole of the calling test, in a network namespace of its own.
    #[track_caller]
    pub fn confine(test: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        required(BINARY);
        confined::test(|| test(Self(required(BINARY))))
    }

    /// Returns the handle if this process is [`confined`] and the binary is named.
    pub fn inside() -> Option<Self> {
        path_from(BINARY)
            .filter(|_| confined::is_inside())
            .map(Self)
    }

    /// Starts it on the world's tenant namespace and HCP stand-in. Dropping the result kills it.
    pub fn start(&self, world: &World, flags: &[&str]) -> Arc<Process> {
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

/// A file of its source.
#[track_caller]
pub fn source(file: impl AsRef<Path>) -> PathBuf {
    required(SOURCE).join(file)
}

#[track_caller]
fn required(variable: &str) -> PathBuf {
    match path_from(variable) {
        Some(path) => path,
        None => panic!("{variable} is not set: see docs/contributing/development.md"),
    }
}

fn path_from(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(
        std::fs::canonicalize(&path)
            .unwrap_or_else(|error| panic!("{variable}={}: {error}", path.display())),
    )
}

/// A CRD for one of its kinds that accepts any fields.
pub fn any_fields(kind: &str) -> Json {
    let plural = format!("{}s", kind.to_lowercase());
    Json::open_crd("app.terraform.io", "v1alpha2", kind, &plural)
}

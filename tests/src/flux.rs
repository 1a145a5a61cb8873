//! A stand-in for Flux's source-controller, written from its API reference: the CRDs, the status
//! that it writes, and the server of its artifacts.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::cluster::{Json, Object};
use crate::loopback::Server;
use crate::process::Scope;
use crate::sync::lock;
use crate::tools::{hex, isolated, run};

/// Each kind, with its plural.
pub const KINDS: [(&str, &str); 3] = [
    ("GitRepository", "gitrepositories"),
    ("OCIRepository", "ocirepositories"),
    ("Bucket", "buckets"),
];

/// The path and the content of the one artifact that is served. Flux soon deletes the older ones.
type Served = Arc<Mutex<(String, Vec<u8>)>>;

/// The server of artifacts.
pub struct Flux {
    served: Served,
    server: Server,
}

impl Flux {
    /// The CRDs, with open schemas.
    pub fn crds() -> [Json; 3] {
        KINDS.map(|(kind, plural)| Json::open_crd("source.toolkit.fluxcd.io", "v1", kind, plural))
    }

    /// The manifest of a source.
    pub fn source(kind: &str, name: &str) -> Json {
        Json(json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"interval": "1m"},
        }))
    }

    /// Serves nothing yet.
    pub fn start() -> Self {
        let served = Served::default();
        let answer = async |State(served): State<Served>, uri: Uri| {
            let (path, content) = lock(&served).clone();
            (uri.path() == path)
                .then_some(content)
                .ok_or(StatusCode::NOT_FOUND)
        };
        let router = Router::new().fallback(answer).with_state(served.clone());
        let server = Server::start(router);
        Self { served, server }
    }

    /// Makes these files a source's artifact. Returns its checksum.
    pub fn publish(&self, source: &Object, commit: &str, files: &[(&str, &str)]) -> String {
        let content = archive(files);
        let checksum = hex(&Sha256::digest(&content));
        let path = format!("/source/{}/{commit}.tar.gz", source.name());
        let artifact = json!({
            "url": format!("{}{path}", self.server.address),
            "revision": format!("main@sha1:{commit}"),
            "digest": format!("sha256:{checksum}"),
        });
        *lock(&self.served) = (path, content);
        source.patch_status(json!({
            "observedGeneration": source.get()["metadata"]["generation"],
            "conditions": [{"type": "Ready", "status": "True"}],
            "artifact": artifact,
        }));
        checksum
    }

    /// Serves other files than the status says.
    pub fn corrupt(&self, files: &[(&str, &str)]) {
        lock(&self.served).1 = archive(files);
    }
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let scope = Scope::new();
    let (folder, archive) = (scope.dir().join("files"), scope.dir().join("archive"));
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().expect("a folder")).expect("make a folder");
        std::fs::write(path, text).expect("write a file");
    }
    run(isolated("tar")
        .arg("-czf")
        .arg(&archive)
        .arg("-C")
        .arg(folder)
        .arg("."))
    .success();
    std::fs::read(archive).expect("read the archive")
}

//! A stand-in for the registries of npm and pip, on loopback. It serves the real packages of
//! Pulumi's examples, and a package `moving` whose versions a test publishes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path as Route, State};
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::get;
use serde_json::{Value, json};

use crate::loopback::Server;
use crate::process::Scope;
use crate::sync::lock;
use crate::tools::{isolated, pulumi_packages, repo_path, run};

/// A running registry.
pub struct Packages {
    shared: Arc<Shared>,
    server: Server,
}

struct Shared {
    /// The files of `moving`.
    scope: Scope,
    /// The manifest of each npm package, by name and version.
    manifests: Mutex<BTreeMap<String, BTreeMap<String, Value>>>,
}

impl Packages {
    /// Starts one in which `moving` has no version yet.
    pub fn start() -> Self {
        let shared = Arc::new(Shared {
            scope: Scope::new(),
            manifests: Mutex::default(),
        });
        let router = Router::new()
            .route("/npm/{*name}", get(describe))
            .route("/wheels", get(list))
            .route("/files/{name}", get(download))
            .with_state(shared.clone());
        let server = Server::start(router);
        let this = Self { shared, server };
        let locked = fs::read(repo_path("examples/pulumi/typescript/package-lock.json"));
        let locked: Value = serde_json::from_slice(&locked.expect("read a lock file")).unwrap();
        for (path, manifest) in locked["packages"].as_object().into_iter().flatten() {
            if let Some((_, name)) = path.rsplit_once("node_modules/") {
                this.add(name, manifest.clone());
            }
        }
        this
    }

    /// The variables under which npm and pip use this registry and nothing else.
    pub fn env(&self) -> [(&'static str, String); 5] {
        let url = &self.server.address;
        [
            ("npm_config_registry", format!("{url}/npm/")),
            ("npm_config_audit", "false".into()),
            ("npm_config_update_notifier", "false".into()),
            ("PIP_NO_INDEX", "true".into()),
            ("PIP_FIND_LINKS", format!("{url}/wheels")),
        ]
    }

    /// Publishes a version of `moving`, which holds no code, for both npm and pip.
    pub fn publish(&self, version: &str) {
        let manifest = json!({"name": "moving", "version": version});
        let info = format!("moving-{version}.dist-info");
        let metadata = format!("Metadata-Version: 2.1\nName: moving\nVersion: {version}\n");
        let wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
        for (folder, name, text) in [
            ("package", "package.json", &*manifest.to_string()),
            (&info, "METADATA", &metadata),
            (&info, "WHEEL", wheel),
            (&info, "RECORD", ""),
        ] {
            let folder = self.shared.scope.dir().join(folder);
            fs::create_dir_all(&folder).expect("make a folder");
            fs::write(folder.join(name), text).expect("write a package's file");
        }
        for (module, archive, folder) in [
            ("tarfile", ".tgz", "package"),
            ("zipfile", "-py3-none-any.whl", &info),
        ] {
            let mut python = isolated(pulumi_packages().join("python/bin/python3"));
            let archive = format!("moving-{version}{archive}");
            python.args(["-m", module, "--create", &archive, folder]);
            run(python.current_dir(self.shared.scope.dir())).success();
        }
        self.add("moving", manifest);
    }

    fn add(&self, name: &str, mut manifest: Value) {
        let version = manifest["version"].as_str().unwrap_or_default().to_owned();
        // As `npm pack` names it.
        let file = name.replace('@', "").replace('/', "-");
        let tarball = format!("{}/files/{file}-{version}.tgz", self.server.address);
        manifest["name"] = name.into();
        manifest["dist"] = json!({"tarball": tarball});
        let mut manifests = lock(&self.shared.manifests);
        let versions = manifests.entry(name.into()).or_default();
        versions.insert(version, manifest);
    }
}

impl Shared {
    fn files(&self) -> impl Iterator<Item = fs::DirEntry> {
        let (real, own) = (pulumi_packages(), Path::to_owned(self.scope.dir()));
        let folders = [real.join("npm"), real.join("wheels"), own].into_iter();
        folders.flat_map(|folder| fs::read_dir(folder).expect("list packages").flatten())
    }
}

async fn describe(
    State(shared): State<Arc<Shared>>,
    Route(name): Route<String>,
) -> Result<axum::Json<Value>, StatusCode> {
    let manifests = lock(&shared.manifests);
    let versions = manifests.get(&name).ok_or(StatusCode::NOT_FOUND)?;
    Ok(axum::Json(json!({"name": name, "versions": versions})))
}

async fn list(State(shared): State<Arc<Shared>>) -> Html<String> {
    let names = shared
        .files()
        .map(|it| it.file_name().display().to_string());
    let wheels = names.filter(|name| name.ends_with(".whl"));
    let links = wheels.map(|name| format!("<a href=\"/files/{name}\">{name}</a>\n"));
    Html(links.collect())
}

async fn download(
    State(shared): State<Arc<Shared>>,
    Route(name): Route<String>,
) -> Result<Vec<u8>, StatusCode> {
    let file = shared.files().find(|file| file.file_name() == *name);
    let content = file.and_then(|file| fs::read(file.path()).ok());
    content.ok_or(StatusCode::NOT_FOUND)
}

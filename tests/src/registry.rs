//! A provider registry, written from the published registry protocol. It counts downloads.
//!
//! Each namespace has the real `random` provider, signed with a key of the registry's own. The
//! namespace `private` needs [`TOKEN`].

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use serde_json::json;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use crate::https::Https;
use crate::process::Scope;
use crate::sync::lock;
use crate::tools::{hex, provider_mirror, run_with_input, tool};

/// The token for the namespace `private`.
pub const TOKEN: &str = "registry-token";
const VERSION: &str = "3.9.0";

/// A running registry.
pub struct Registry {
    /// Its server.
    pub https: Https,
    shared: Arc<Shared>,
}

struct Shared {
    public: Release,
    private: Release,
    key: String,
    downloads: AtomicUsize,
    /// What is served in place of the public package.
    substitute: Mutex<Option<Bytes>>,
    /// Whether the next list of versions fails.
    fails_once: AtomicBool,
}

struct Release {
    zip: Bytes,
    shasum: String,
    signature: Vec<u8>,
}

impl Registry {
    /// Packs and signs the provider, and serves it.
    pub fn start() -> Self {
        let home = Scope::new();
        let identity = "registry@example.com";
        let generate = ["--quick-generate-key", identity, "rsa2048", "sign", "never"];
        gpg(home.dir(), &generate, "");
        let shared = Arc::new(Shared {
            public: Release::new(home.dir(), "public"),
            private: Release::new(home.dir(), "private"),
            key: gpg(home.dir(), &["--armor", "--export"], ""),
            downloads: AtomicUsize::new(0),
            substitute: Mutex::default(),
            fails_once: AtomicBool::new(false),
        });
        let routes = Router::new().fallback(answer).with_state(shared.clone());
        Self {
            https: Https::start(|_| routes),
            shared,
        }
    }

    /// How many packages have been downloaded since the last call.
    pub fn take_downloads(&self) -> usize {
        self.shared.downloads.swap(0, SeqCst)
    }

    /// The SHA-256 of the public package.
    pub fn shasum(&self) -> &str {
        &self.shared.public.shasum
    }

    /// Answers the next request for a provider's versions with 503.
    pub fn fail_once(&self) {
        self.shared.fails_once.store(true, SeqCst);
    }

    /// Serves these bytes as the public package, or the real one again.
    pub fn substitute(&self, package: Option<&'static [u8]>) {
        *lock(&self.shared.substitute) = package.map(Bytes::from_static);
    }
}

impl Release {
    /// `note` makes the package differ from any other.
    fn new(home: &Path, note: &str) -> Self {
        let program = format!("terraform-provider-random_v{VERSION}");
        let folder = format!("registry.terraform.io/hashicorp/random/{VERSION}");
        let platform = provider_mirror().with_file_name(folder).read_dir();
        let platform = platform.expect("list the mirror").flatten().next();
        let platform = platform.expect("the mirror has the provider").path();
        let content = std::fs::read(platform.join(&program)).expect("read the provider");

        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let stored = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .unix_permissions(0o755);
        for (name, content) in [(&*program, &*content), ("NOTE", note.as_bytes())] {
            zip.start_file(name, stored).expect("pack a file");
            zip.write_all(content).expect("pack a file");
        }
        let zip = Bytes::from(zip.finish().expect("pack the provider").into_inner());
        let shasum = hex(&Sha256::digest(&zip));
        gpg(home, &["--output", note, "--detach-sign"], &sums(&shasum));
        Self {
            signature: std::fs::read(home.join(note)).expect("read a signature"),
            zip,
            shasum,
        }
    }
}

fn sums(shasum: &str) -> String {
    format!("{shasum}  provider.zip\n")
}

/// Its agent ends when `home` is removed.
fn gpg(home: &Path, args: &[&str], input: &str) -> String {
    let mut gpg = tool("gpg");
    gpg.current_dir(home).arg("--homedir").arg(home);
    gpg.args(["--batch", "--pinentry-mode=loopback", "--passphrase", ""]);
    run_with_input(gpg.args(args), input).success()
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let path = Vec::from_iter(uri.path().split('/').skip(1));
    let is_private = path.contains(&"private");
    let release = [&shared.public, &shared.private][usize::from(is_private)];
    let token = headers.get(header::AUTHORIZATION);
    let is_authorized = token.is_some_and(|token| *token == format!("Bearer {TOKEN}"));
    match path[..] {
        [".well-known", "terraform.json"] => {
            Json(json!({"providers.v1": "/providers/", "modules.v1": "/modules/"})).into_response()
        }
        ["providers", ..] if is_private && !is_authorized => {
            StatusCode::UNAUTHORIZED.into_response()
        }
        ["providers", .., "versions"] if shared.fails_once.swap(false, SeqCst) => {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
        ["providers", _, "random", "versions"] => {
            Json(json!({"versions": [{"version": VERSION, "protocols": ["5.0"]}]})).into_response()
        }
        [
            "providers",
            namespace,
            "random",
            VERSION,
            "download",
            os,
            arch,
        ] => Json(json!({
            "protocols": ["5.0"],
            "os": os,
            "arch": arch,
            "filename": "provider.zip",
            "download_url": format!("/releases/{namespace}/provider.zip"),
            "shasums_url": format!("/releases/{namespace}/SHA256SUMS"),
            "shasums_signature_url": format!("/releases/{namespace}/SHA256SUMS.sig"),
            "shasum": release.shasum,
            "signing_keys": {"gpg_public_keys": [{"ascii_armor": shared.key}]},
        }))
        .into_response(),
        ["releases", _, "SHA256SUMS"] => sums(&release.shasum).into_response(),
        ["releases", _, "SHA256SUMS.sig"] => release.signature.clone().into_response(),
        // As a release on GitHub does.
        ["releases", namespace, "provider.zip"] => {
            Redirect::temporary(&format!("/objects/{namespace}")).into_response()
        }
        ["objects", _] => {
            shared
                .downloads
                .fetch_add(usize::from(method == Method::GET), SeqCst);
            let substitute = lock(&shared.substitute).clone().filter(|_| !is_private);
            substitute.unwrap_or(release.zip.clone()).into_response()
        }
        ["modules", _, _, _, "versions"] => {
            Json(json!({"modules": [{"versions": [{"version": "1.0.0"}]}]})).into_response()
        }
        ["modules", _, _, _, "1.0.0", "download"] => {
            let location = [("X-Terraform-Get", "/module.zip")];
            (StatusCode::NO_CONTENT, location).into_response()
        }
        ["module.zip"] => module().into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

/// A module with the output `from`.
fn module() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("main.tf", SimpleFileOptions::default())
        .expect("pack a file");
    zip.write_all(br#"output "from" { value = "the registry" }"#)
        .expect("pack a file");
    zip.finish().expect("pack the module").into_inner()
}

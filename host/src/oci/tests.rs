//! Pulls from a stand-in for what the end-to-end test's registry lacks: tokens, redirects, the
//! referrers API and misbehaviour. OpenSSL makes the signatures, in the forms that cosign writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, LOCATION, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Parser;
use parking_lot::Mutex;
use runwarden_tests::tools::{run, run_with_input, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::artifact::describe;
use super::credentials::Credentials;
use super::manifest::Descriptor;
use super::*;
use crate::size::Size;

const LIMIT: Size = Size::kib(4);
const SIGN: &str = "https://sigstore.dev/cosign/sign/v1";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const P256: &str = "EC -pkeyopt ec_paramgen_curve:P-256";

/// A registry that demands a token, and redirects to a second host for blobs.
struct StandIn {
    host: String,
    storage: String,
    /// By the path within the repository.
    content: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    downloads: Arc<Mutex<Vec<String>>>,
    files: Files,
    digest: Digest,
}

struct Signer(TempDir);

impl StandIn {
    async fn start() -> Self {
        let files = Files::from([(MODULE.into(), b"\0asm and more".to_vec())]);
        let manifest = describe(&files).1;
        let content = Arc::new(Mutex::new(BTreeMap::<String, Vec<u8>>::new()));
        let downloads = Arc::<Mutex<Vec<String>>>::default();
        let found = |bytes: Option<&Vec<u8>>| match bytes {
            Some(bytes) => bytes.clone().into_response(),
            None => (StatusCode::NOT_FOUND, "a private reply").into_response(),
        };
        let (blobs, log) = (content.clone(), downloads.clone());
        let storage = serve(move |path, authorization| {
            log.lock().push(path.to_owned());
            match authorization {
                "" => found(blobs.lock().get(&path[1..])),
                _ => StatusCode::BAD_REQUEST.into_response(),
            }
        });
        let (storage, documents) = (storage.await, content.clone());
        let elsewhere = storage.clone();
        let host = serve(move |path, authorization| {
            match (path.strip_prefix("/v2/team/policy/"), authorization) {
                // This is `me:secret`.
                (None, "Basic bWU6c2VjcmV0") => r#"{"access_token": "t"}"#.into_response(),
                (Some(path), "Bearer t") if path.starts_with("blobs/") => {
                    let location = [(LOCATION, format!("http://{elsewhere}/{path}"))];
                    (StatusCode::TEMPORARY_REDIRECT, location).into_response()
                }
                (Some(path), "Bearer t") => found(documents.lock().get(path)),
                _ => {
                    let challenge = [(WWW_AUTHENTICATE, r#"Bearer realm="/token""#)];
                    (StatusCode::UNAUTHORIZED, challenge).into_response()
                }
            }
        });
        let stand_in = Self {
            host: host.await,
            storage,
            content,
            downloads,
            digest: Digest::of(&manifest),
            files,
        };
        stand_in.add("manifests", "", &manifest);
        stand_in.add("blobs", "", &stand_in.files[MODULE]);
        stand_in
    }

    fn put(&self, path: String, bytes: impl Into<Vec<u8>>) {
        self.content.lock().insert(path, bytes.into());
    }

    fn add(&self, folder: &str, media_type: &str, bytes: &[u8]) -> Value {
        self.put(format!("{folder}/{}", Digest::of(bytes)), bytes);
        json!(Descriptor::of(media_type, bytes))
    }

    /// Makes these bundles the artifact's referrers.
    fn attach(&self, bundles: &[Value]) {
        let referrers = bundles.iter().map(|bundle| {
            let layer = self.add("blobs", BUNDLE, bundle.to_string().as_bytes());
            let manifest = json!({"layers": [layer]}).to_string();
            self.add("manifests", "", manifest.as_bytes())
        });
        let index = json!({"manifests": Vec::from_iter(referrers)});
        self.put(format!("referrers/{}", self.digest), index.to_string());
    }

    fn registry(&self, password: Option<&str>, plain_http: &[&String]) -> Registry {
        let reference = format!("{}/team/policy", self.host).parse().unwrap();
        let credentials = password.map(|it| Credentials::Password("me".into(), it.into()));
        let plain_http = plain_http.iter().map(|it| (*it).clone()).collect();
        let http = client().no_proxy().build().unwrap();
        Registry::new(http, &reference, credentials, plain_http).unwrap()
    }

    async fn pull(&self, keys: &[Key]) -> Result<Artifact, Error> {
        let mut registry = self.registry(Some("secret"), &[&self.host, &self.storage]);
        Artifact::pull(&mut registry, &self.digest, keys, LIMIT).await
    }

    fn has_served_the_module(&self) -> bool {
        let digest = Digest::of(&self.files[MODULE]);
        (self.downloads.lock().iter()).any(|path| path.ends_with(digest.hex()))
    }
}

/// `reply` gets a request's path and `Authorization`. Returns the server's host and port.
async fn serve(reply: impl Fn(&str, &str) -> Response + Clone + Send + Sync + 'static) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let routes = axum::Router::new().fallback(move |request: Request| {
        let authorization = request.headers().get(AUTHORIZATION);
        let authorization = authorization.map_or("", |it| it.to_str().unwrap());
        std::future::ready(reply(request.uri().path(), authorization))
    });
    tokio::spawn(axum::serve(listener, routes).into_future());
    host
}

impl Signer {
    fn new(algorithm: &str) -> Self {
        let signer = Self(TempDir::new().unwrap());
        signer.openssl(&format!("genpkey -out key -algorithm {algorithm}"), "");
        signer
    }

    fn openssl(&self, args: &str, input: &str) -> String {
        let mut openssl = tool("openssl");
        run_with_input(openssl.args(args.split(' ')).current_dir(&self.0), input).success()
    }

    fn pem(&self) -> String {
        let args = ["pkey", "-in", "key", "-pubout"];
        run(tool("openssl").args(args).current_dir(&self.0)).success()
    }

    fn keys(&self) -> Vec<Key> {
        Key::parse_all(&self.pem()).unwrap()
    }

    fn sign(&self, message: &str) -> String {
        self.openssl("dgst -sha256 -sign key -out signature", message);
        BASE64_STANDARD.encode(std::fs::read(self.0.path().join("signature")).unwrap())
    }

    fn bundle(&self, digest: &Digest, predicate: &str) -> Value {
        let subject = json!([{"digest": {"sha256": digest.hex()}}]);
        let payload = json!({"subject": subject, "predicateType": predicate}).to_string();
        let length = payload.len();
        let signed = format!("DSSEv1 28 application/vnd.in-toto+json {length} {payload}");
        let signatures = json!([{"sig": self.sign(&signed)}]);
        json!({"dsseEnvelope": {"payload": BASE64_STANDARD.encode(payload), "signatures": signatures}})
    }
}

#[tokio::test]
async fn a_pull_gets_a_token_and_sends_it_to_no_other_host() {
    let stand_in = StandIn::start().await;
    let pulled = stand_in.pull(&[]).await.unwrap();
    assert_eq!(pulled.into_files(), stand_in.files);

    let (host, storage) = (&stand_in.host, &stand_in.storage);
    let no_tls = Error::Unreachable("it does not speak TLS, and plain HTTP is not allowed for it");
    for (password, plain_http, error) in [
        (None, &[host, storage][..], Error::Anonymous),
        (Some("wrong"), &[host, storage], Error::Denied),
        (Some("secret"), &[host], Error::PlainHttp(storage.clone())),
        (Some("secret"), &[storage], no_tls),
    ] {
        let mut registry = stand_in.registry(password, plain_http);
        let pulled = Artifact::pull(&mut registry, &stand_in.digest, &[], LIMIT).await;
        assert_eq!(pulled, Err(error));
    }
}

#[tokio::test]
async fn other_bytes_than_the_digest_names_are_refused() {
    let stand_in = StandIn::start().await;
    let layer = format!("blobs/{}", Digest::of(&stand_in.files[MODULE]));
    for other in ["\0asm and MORE", "\0asm", "\0asm and more and more"] {
        stand_in.put(layer.clone(), other);
        assert_eq!(stand_in.pull(&[]).await, Err(Error::Altered("a layer")));
    }
    let other = describe(&[(MODULE.into(), b"\0asm".to_vec())].into()).1;
    stand_in.put(format!("manifests/{}", stand_in.digest), other);
    let pulled = stand_in.pull(&[]).await;
    assert_eq!(pulled, Err(Error::Altered("its manifest")));
}

#[tokio::test]
async fn nothing_is_downloaded_of_what_is_too_large_or_no_policy() {
    let mut stand_in = StandIn::start().await;
    let layer = |media_type: &str, size: usize| json!({"mediaType": media_type, "size": size, "digest": Digest::of(b"")});
    let (wasm, tar) = ("application/wasm", "application/vnd.oci.image.layer.v1.tar");
    for (manifest, complaint) in [
        (
            json!({"layers": [layer(wasm, usize::MAX)]}),
            "limit of 4 KiB",
        ),
        (json!({"padding": " ".repeat(300_000)}), "limit of 256 KiB"),
        (json!({"layers": [layer(tar, 1)]}), "not one module"),
        (
            json!({"layers": [layer(wasm, 1), layer(wasm, 1)]}),
            "not one module",
        ),
        (json!({"manifests": [layer("", 1)]}), "an index"),
    ] {
        stand_in.add("manifests", "", manifest.to_string().as_bytes());
        stand_in.digest = Digest::of(manifest.to_string().as_bytes());
        let error = stand_in.pull(&[]).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(stand_in.downloads.lock().is_empty());
}

#[tokio::test]
async fn only_a_trusted_keys_signature_of_this_digest_counts() {
    let stand_in = StandIn::start().await;
    let (trusted, other, digest) = (Signer::new(P256), Signer::new(P256), &stand_in.digest);
    let keys = [Signer::new(P256).keys(), trusted.keys()].concat();
    assert_eq!(stand_in.pull(&keys).await, Err(Error::Unsigned));

    let mut bundles = vec![
        other.bundle(digest, SIGN),
        trusted.bundle(&Digest::of(b"another artifact"), SIGN),
        trusted.bundle(digest, "https://cosign.sigstore.dev/attestation/vuln/v1"),
        json!("no bundle"),
    ];
    let mut swapped = bundles[1].clone();
    swapped["dsseEnvelope"]["payload"] = bundles[0]["dsseEnvelope"]["payload"].clone();
    bundles.push(swapped);
    stand_in.attach(&bundles);
    assert_eq!(stand_in.pull(&keys).await, Err(Error::Untrusted));
    assert!(!stand_in.has_served_the_module());

    bundles.insert(0, trusted.bundle(digest, SIGN));
    stand_in.attach(&bundles);
    assert!(stand_in.pull(&keys).await.is_ok() && stand_in.has_served_the_module());
}

#[tokio::test]
async fn a_legacy_signature_counts_only_for_its_own_digest_with_any_supported_key() {
    let stand_in = StandIn::start().await;
    let tag = format!("manifests/sha256-{}.sig", stand_in.digest.hex());
    for algorithm in [P256, "EC -pkeyopt ec_paramgen_curve:P-384", "RSA"] {
        let signer = Signer::new(algorithm);
        for (signed, counts) in [(&Digest::of(b""), false), (&stand_in.digest, true)] {
            let image = json!({"docker-manifest-digest": signed});
            let claim = json!({"image": image, "type": "cosign container image signature"});
            let payload = json!({"critical": claim}).to_string();
            let mut layer = stand_in.add("blobs", "", payload.as_bytes());
            layer["annotations"] =
                json!({"dev.cosignproject.cosign/signature": signer.sign(&payload)});
            stand_in.put(tag.clone(), json!({"layers": [layer]}).to_string());
            assert_eq!(stand_in.pull(&signer.keys()).await.is_ok(), counts);
        }
    }
}

#[tokio::test]
async fn a_packed_copy_is_checked_like_a_pull() {
    let (stand_in, signer) = (StandIn::start().await, Signer::new(P256));
    let (digest, keys) = (&stand_in.digest, signer.keys());
    stand_in.attach(&[signer.bundle(digest, SIGN)]);
    let signed = stand_in.pull(&keys).await.unwrap();
    let bytes = signed.pack().bytes;
    let unpack = |bytes: &[u8], keys: &[Key]| Artifact::unpack(bytes, digest, keys, LIMIT);
    assert_eq!(unpack(&bytes, &keys).as_ref(), Ok(&signed));

    let rotated = Signer::new(P256).keys();
    assert_eq!(unpack(&bytes, &rotated), Err(Error::Untrusted));
    let unsigned = stand_in.pull(&[]).await.unwrap().pack().bytes;
    assert_eq!(unpack(&unsigned, &keys), Err(Error::Unsigned));
    assert!(Artifact::unpack(&bytes, &Digest::of(b""), &[], LIMIT).is_err());

    // gzip's own checksum must not be what notices a change.
    let plain = crate::files::read_bounded(flate2::read::GzDecoder::new(&*bytes), LIMIT);
    let plain = plain.unwrap().unwrap();
    for position in 0..plain.len() {
        let mut altered = plain.clone();
        altered[position] ^= 1;
        let gzip = flate2::read::GzEncoder::new(&*altered, flate2::Compression::none());
        let altered = crate::files::read_bounded(gzip, LIMIT).unwrap().unwrap();
        assert!(unpack(&altered, &keys).is_err(), "{position}");
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    trust: Trust,
}

fn trust(flags: &[&str]) -> Result<Trust, clap::Error> {
    Ok(Flags::try_parse_from([&["operator"], flags].concat())?.trust)
}

#[test]
fn keys_come_as_text_or_as_files_and_a_flag_without_one_is_an_error() {
    let signer = Signer::new(P256);
    let file = signer.0.path().join("cosign.pub");
    let flag = format!("--policy-key={}", file.display());
    let two = format!("\u{feff}{}", signer.pem().repeat(2).replace('\n', " \r\n"));
    std::fs::write(&file, two).unwrap();
    let text = format!("--policy-key={}", signer.pem());
    let given = trust(&[&flag, &text, "--policy-unsigned-namespace=lab"]).unwrap();
    assert_eq!(["team", "lab"].map(|it| given.keys_for(it).len()), [3, 0]);

    let private = std::fs::read_to_string(signer.0.path().join("key")).unwrap();
    for wrong in [String::new(), private, Signer::new("ED25519").pem()] {
        std::fs::write(&file, wrong).unwrap();
        assert!(trust(&[&flag]).is_err());
    }
    assert!(trust(&["--policy-key="]).is_err());
}

#[test]
fn registries_can_be_restricted() {
    let reference = "a.test/team/policy".parse().unwrap();
    let admits = |flags: &[&str]| trust(flags).unwrap().admit(&reference).is_ok();
    assert!(admits(&[]) && admits(&["--policy-registry=b.test,oci://a.test/team/"]));
    assert!(!admits(&["--policy-registry=a.test/other"]));
    for wrong in [
        "",
        "https://a.test",
        "a*.test",
        "a.test/team/*",
        "a.test/b:1",
    ] {
        assert!(trust(&["--policy-registry", wrong]).is_err(), "{wrong}");
    }
}

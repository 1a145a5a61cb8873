//! Gets the code of a policy that names an artifact: from a copy in the cluster, or else from its
//! registry.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::api::core::v1::Secret;
use tokio::time::timeout;

use super::compilers::{Compilers, Shares, blocking};
use crate::cluster::{self, Cluster, artifacts, secret_key};
use crate::oci::credentials::{Credentials, DockerConfig};
use crate::oci::{self, Artifact, Error, Files, Packed, Pinned, Registry, Trust};
use crate::policy::artifact::{Fetched, artifact_of, with_files};
use crate::policy::{self, Source};
use crate::size::Size;

/// For a whole pull, so that a registry which trickles cannot keep its namespace's turn.
const PULL_TIMEOUT: Duration = Duration::from_secs(120);
const PULL_SECRET_TYPE: &str = "kubernetes.io/dockerconfigjson";
const PULL_SECRET_KEY: &str = ".dockerconfigjson";
const READ_RETRY: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);

/// Finds and verifies artifacts.
pub struct Artifacts {
    cluster: Arc<Cluster>,
    trust: Trust,
    limit: Size,
    /// Built at the first pull, because building it reads the certificate authorities.
    http: OnceLock<Option<reqwest::Client>>,
    /// Reading a copy takes memory, and must not queue behind a registry.
    reads: Compilers,
    /// There is no limit over all namespaces, which silent registries could use up.
    pulls: Shares,
}

impl Artifacts {
    /// An artifact's layers may have `limit` in all.
    pub fn new(cluster: Arc<Cluster>, trust: Trust, limit: Size) -> Self {
        Self {
            cluster,
            trust,
            limit,
            http: OnceLock::new(),
            reads: Compilers::new(),
            pulls: Shares::default(),
        }
    }

    /// Returns `None` for a policy that names no artifact, and may do without. `kept` is an object's
    /// kept copy of the artifact, or is empty.
    pub async fn fetch(
        &self,
        source: &Source,
        kept: &Arc<[u8]>,
    ) -> Result<Option<Fetched>, policy::Error> {
        let namespace = &source.namespace;
        let keys = self.trust.keys_for(namespace);
        let config = source.config()?;
        let Some(pinned) = artifact_of(source, &config, !keys.is_empty())?.cloned() else {
            return Ok(None);
        };
        let found = async {
            self.trust.admit(&pinned.reference)?;
            let copy = self.read(namespace, &pinned, kept);
            if let Some(copy) = self.reads.run(Some(namespace), copy).await {
                return Ok((copy, false));
            }
            let _turn = self.pulls.acquire(namespace).await;
            let pull = self.pull(namespace, &pinned, config.pull_secret.as_deref());
            let late = Error::Unreachable("it did not answer in time");
            let artifact = timeout(PULL_TIMEOUT, pull).await.map_err(|_| late)??;
            let (packed, artifact) = blocking(move || (artifact.pack(), artifact)).await;
            Ok(((artifact.into_files(), packed), true))
        };
        let refused = |error| policy::Error::Artifact(pinned.to_string(), error);
        let ((files, packed), is_new) = found.await.map_err(refused)?;
        Ok(Some(Fetched {
            source: with_files(source, files),
            packed,
            is_new,
        }))
    }

    /// The kept copy or else the stored one, if it passes every check that a pull would make.
    async fn read(
        &self,
        namespace: &str,
        pinned: &Pinned,
        kept: &Arc<[u8]>,
    ) -> Option<(Files, Packed)> {
        let verify = async |bytes: Arc<[u8]>| {
            let (keys, limit) = (self.trust.keys_for(namespace), self.limit);
            let digest = pinned.digest.clone();
            let packed = Some(Packed { digest, bytes }).filter(|it| !it.bytes.is_empty())?;
            let unpack = move || {
                let artifact = Artifact::unpack(&packed.bytes, &packed.digest, &keys, limit)?;
                Ok((artifact.into_files(), packed))
            };
            let warn = |error: &Error| {
                tracing::warn!(namespace, %pinned, %error, "a copy of an artifact is not used");
            };
            blocking(unpack).await.inspect_err(warn).ok()
        };
        if let Some(copy) = verify(kept.clone()).await {
            return Some(copy);
        }
        let (api, limit) = (
            self.cluster.api(namespace),
            Artifact::max_packed(self.limit),
        );
        let read = (|| artifacts::read(&api, &pinned.digest, limit)).retry(READ_RETRY);
        let stored = read.when(|error| !error.is_lasting()).await;
        let stored = stored.inspect_err(|error| tracing::warn!(%error, "an artifact is not read"));
        verify(stored.ok()?.into()).await
    }

    async fn pull(
        &self,
        namespace: &str,
        pinned: &Pinned,
        pull_secret: Option<&str>,
    ) -> Result<Artifact, Error> {
        let credentials = match pull_secret {
            Some(name) => {
                let secret = cluster::get(&self.cluster.api(namespace), name).await;
                let found = (secret.map_err(|error| error.to_string()))
                    .and_then(|secret| credentials(secret.as_ref(), pinned));
                let unusable = |why| format!("pull Secret {namespace}/{name}: {why}");
                Some(found.map_err(unusable).map_err(Error::Credentials)?)
            }
            None => None,
        };
        let http = self.http.get_or_init(|| oci::client().build().ok()).clone();
        let http = http.ok_or(Error::Unreachable("no certificate authority is installed"))?;
        let plain_http = self.trust.plain_http.clone();
        let mut registry = Registry::new(http, &pinned.reference, credentials, plain_http)?;
        let keys = self.trust.keys_for(namespace);
        Artifact::pull(&mut registry, &pinned.digest, &keys, self.limit).await
    }
}

fn credentials(secret: Option<&Secret>, pinned: &Pinned) -> Result<Credentials, String> {
    let create = "create it with `kubectl create secret docker-registry`";
    let secret = secret.ok_or_else(|| format!("it does not exist; {create}"))?;
    let file = secret_key(secret, PULL_SECRET_KEY)
        .filter(|_| secret.type_.as_deref() == Some(PULL_SECRET_TYPE))
        .ok_or_else(|| format!("its type is not {PULL_SECRET_TYPE}; {create}"))?;
    let found = DockerConfig::parse(file)?.stored(&pinned.reference)?;
    found.ok_or_else(|| "it has no credentials for this registry; check its server".to_owned())
}

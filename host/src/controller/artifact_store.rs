//! Keeps the stored artifacts in step with the policies that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cluster::artifacts::{self, Stored};
use crate::cluster::{Cluster, Error};
use crate::oci::{Digest, Packed};
use crate::policy::{Library, Source};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// More than a policy has any use for, and few enough to hold in memory.
const MAX_NAMED: usize = 8;

/// The artifacts that are stored in the cluster, and the policies that name them.
pub struct ArtifactStore {
    cluster: Arc<Cluster>,
    retention: Duration,
    /// By the policy's namespace and name. Every replica and shard watches every policy, so they all
    /// agree on what is unused.
    named: Mutex<Named>,
}

type Named = BTreeMap<(String, String), Vec<Digest>>;

impl ArtifactStore {
    /// An artifact is deleted once no policy has named it for `retention`.
    pub fn new(cluster: Arc<Cluster>, retention: Duration) -> Self {
        Self {
            cluster,
            retention,
            named: Mutex::default(),
        }
    }

    /// Records the artifact that a policy names now. One whose `policy.yaml` is invalid is taken to
    /// name those in its text, so that a mistake costs no artifact.
    pub fn note(&self, source: &Source) {
        let digests = match source.config() {
            Ok(config) => Vec::from_iter(config.artifact.map(|it| it.digest)),
            Err(_) => {
                let found = source.data.values().flat_map(|it| Digest::find_all(it));
                found.take(MAX_NAMED).collect()
            }
        };
        let policy = (source.namespace.clone(), source.name.clone());
        match digests.is_empty() {
            true => self.named.lock().remove(&policy),
            false => self.named.lock().insert(policy, digests),
        };
    }

    /// Records that a policy is gone.
    pub fn forget(&self, namespace: &str, name: &str) {
        self.named.lock().remove(&(namespace.into(), name.into()));
    }

    /// Stores an artifact. If a ResourceQuota is full, the artifacts that nothing names give way if
    /// `evict` is set, which it must not be until all policies have been listed.
    pub async fn write(&self, namespace: &str, packed: &Packed, evict: bool) -> Result<(), Error> {
        let api = self.cluster.api(namespace);
        match artifacts::write(&api, packed).await {
            Err(error) if evict && error.to_string().contains("exceeded quota") => {
                let stored = artifacts::list(&api).await?;
                let unnamed = unnamed(stored, &self.named.lock());
                for name in unnamed.values().flatten() {
                    artifacts::delete(&api, name).await?;
                }
                artifacts::write(&api, packed).await
            }
            written => written,
        }
    }

    /// Stores again what is missing, and deletes what has outlasted the retention. `apis` cover the
    /// namespaces of all policies, which must have been listed. Never returns.
    pub async fn sweep(&self, apis: Vec<Api<ConfigMap>>, library: &Library) {
        let (mut unnamed_since, mut is_settled) = (BTreeMap::new(), false);
        loop {
            let is_used = !self.named.lock().is_empty();
            // An installation that uses no artifact lists them only once.
            if is_used || !is_settled {
                let (stored, is_whole) = list(&apis).await;
                is_settled = is_whole && stored.is_empty() && !is_used;
                self.restore(&stored, library).await;
                let unnamed = unnamed(stored, &self.named.lock());
                unnamed_since.retain(|artifact, _| unnamed.contains_key(artifact));
                for (artifact, parts) in unnamed {
                    let namespace = artifact.0.clone();
                    let since = unnamed_since.entry(artifact).or_insert_with(Instant::now);
                    if since.elapsed() >= self.retention {
                        self.delete(&namespace, &parts).await;
                    }
                }
            }
            sleep(self.retention.min(SWEEP_INTERVAL)).await;
        }
    }

    async fn restore(&self, stored: &Stored, library: &Library) {
        let policies = Vec::from_iter(self.named.lock().keys().cloned());
        for (namespace, name) in policies {
            let Some(packed) = library.artifact(&namespace, &name) else {
                continue;
            };
            let parts = stored.get(&(namespace.clone(), artifacts::id(&packed.digest).into()));
            if !artifacts::names(&packed).all(|it| parts.is_some_and(|parts| parts.contains(&it)))
                && let Err(error) = self.write(&namespace, &packed, true).await
            {
                tracing::warn!(namespace, name, %error, "cannot store a policy's artifact yet");
            }
        }
    }

    async fn delete(&self, namespace: &str, parts: &BTreeSet<String>) {
        for name in parts {
            if let Err(error) = artifacts::delete(&self.cluster.api(namespace), name).await {
                tracing::warn!(namespace, %error, "cannot remove an unused artifact yet");
            }
        }
    }
}

/// What could be listed, and whether that is everything.
async fn list(apis: &[Api<ConfigMap>]) -> (Stored, bool) {
    let (mut stored, mut is_whole) = (Stored::new(), true);
    for api in apis {
        match artifacts::list(api).await {
            Ok(listed) => stored.extend(listed),
            Err(error) => {
                tracing::debug!(%error, "cannot sweep a namespace's artifacts");
                is_whole = false;
            }
        }
    }
    (stored, is_whole)
}

fn unnamed(mut stored: Stored, named: &Named) -> Stored {
    for ((namespace, _), digests) in named {
        for digest in digests {
            stored.remove(&(namespace.clone(), artifacts::id(digest).into()));
        }
    }
    stored
}

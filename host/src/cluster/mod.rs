//! Kubernetes plumbing that the operator and the backends share.

mod cache;
pub mod decisions;
mod event;
mod handle;
mod kept;
pub mod outputs;
mod queue;
mod reference;
mod watch;

use std::collections::BTreeMap;
use std::convert::identity;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::api::PartialObjectMeta;
use kube::{Api, Client, Resource};
use runwarden_sdk::time::Timestamp;

pub use cache::Cache;
pub use event::Severity;
pub use handle::Handle;
pub use kept::{Data, Keeper, sweep_kept};
pub use queue::{Cause, Queue};
pub use reference::{Content, Holder};
pub use watch::{Change, watch, watch_in_pages};

use crate::lifecycle::driver::HostError;
use crate::lifecycle::{Condition, Reason};

/// The label that marks what the operator made, with the value [`MANAGER`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The operator's name, in labels and as a field manager.
pub const MANAGER: &str = "runwarden";
/// The label that holds the UID of the Workspace or Stack that something was made for.
pub const OWNER_UID: &str = "runwarden.io/owner-uid";

/// The connection to the API server, and what is shared between objects.
pub struct Cluster {
    /// The client.
    pub client: Client,
    /// The namespaces that are served; none means all.
    pub namespaces: Vec<String>,
    /// What tells this installation's workspaces from those of another.
    pub installation: String,
    /// The objects that are due a pass.
    pub queue: Queue,
    /// Secrets that objects refer to.
    pub secrets: Cache<Secret>,
    /// ConfigMaps that objects refer to.
    pub config_maps: Cache<ConfigMap>,
    /// The `resourceVersion` of those whose content need not be held in memory.
    secret_versions: Cache<PartialObjectMeta<Secret>, String>,
    config_map_versions: Cache<PartialObjectMeta<ConfigMap>, String>,
    namespace_labels: Cache<PartialObjectMeta<Namespace>, BTreeMap<String, String>>,
    kept: kept::Ledger,
}

/// Names an object of any kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its kind.
    pub kind: &'static str,
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
}

/// Why a request to the API server failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object has changed or gone since it was read. The pass starts over.
    #[error("the object changed while it was being reconciled")]
    Stale,
    /// The CRD would drop fields that we must be able to store.
    #[error(
        "the installed CRD lacks Runwarden's status fields, so nothing is done: run `runwarden crds | kubectl apply --server-side --force-conflicts -f -`"
    )]
    OutdatedCrd,
    /// Something that we did not make has a name that we need.
    #[error("{0} exists and was not made by Runwarden for this object: rename or delete it")]
    Foreign(String),
    /// Any other failure.
    #[error("cannot {attempt}: {}", explain(cause))]
    Request {
        /// What was attempted, such as `read Secret tfc`.
        attempt: String,
        /// What came of it.
        cause: Box<kube::Error>,
    },
}

impl Cluster {
    /// Nothing is watched until [`Cluster::follow_references`] runs.
    pub fn new(client: Client, namespaces: Vec<String>, installation: String) -> Arc<Self> {
        // A Role can grant `get` on its own namespace but never `watch`.
        let labels = |of: PartialObjectMeta<Namespace>| of.metadata.labels.unwrap_or_default();
        let namespace_labels = if namespaces.is_empty() {
            Cache::watched(labels)
        } else {
            Cache::unwatched(labels)
        };
        Arc::new(Self {
            client,
            namespaces,
            installation,
            queue: Queue::default(),
            secrets: Cache::watched(identity),
            secret_versions: Cache::watched(version),
            config_maps: Cache::watched(identity),
            config_map_versions: Cache::watched(version),
            namespace_labels,
            kept: kept::Ledger::default(),
        })
    }

    /// The API of one kind in one namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The APIs that together cover the served namespaces.
    pub fn served<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
    ) -> Vec<Api<K>> {
        if self.namespaces.is_empty() {
            return vec![Api::all(self.client.clone())];
        }
        self.namespaces
            .iter()
            .map(|namespace| self.api(namespace))
            .collect()
    }

    /// Watches the metadata of Secrets, ConfigMaps and Namespaces, and wakes their readers. Never returns.
    /// `also` hears of each change to a ConfigMap.
    pub async fn follow_references(
        &self,
        also: impl Fn(&Change<'_, PartialObjectMeta<ConfigMap>>),
    ) {
        let secrets = watch(self.served::<PartialObjectMeta<Secret>>(), None, |change| {
            self.kept.notice(&change);
            self.secrets.notice(&change, &self.queue);
            self.secret_versions.notice(&change, &self.queue);
        });
        let config_maps = watch(
            self.served::<PartialObjectMeta<ConfigMap>>(),
            None,
            |change| {
                self.config_maps.notice(&change, &self.queue);
                self.config_map_versions.notice(&change, &self.queue);
                also(&change);
            },
        );
        let all = self
            .namespaces
            .is_empty()
            .then(|| Api::<PartialObjectMeta<Namespace>>::all(self.client.clone()));
        let namespaces = watch(all, None, |change| {
            self.namespace_labels.notice(&change, &self.queue)
        });
        tokio::join!(secrets, config_maps, namespaces);
    }

    /// Drops what is held in memory for an object that is gone, or no longer ours.
    pub fn forget(&self, key: &Key) {
        self.secrets.forget(key);
        self.secret_versions.forget(key);
        self.config_maps.forget(key);
        self.config_map_versions.forget(key);
        self.namespace_labels.forget(key);
        self.kept.set_used(key, []);
    }
}

impl Key {
    /// The key of an object of this kind.
    pub fn new(kind: &'static str, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of the object of this kind that has this metadata.
    pub fn of(kind: &'static str, metadata: &kube::api::ObjectMeta) -> Self {
        Self::new(
            kind,
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Error {
    /// For `map_err`: says what was attempted.
    pub fn attempting(attempt: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        |cause| Self::Request {
            attempt: attempt.into(),
            cause: Box::new(cause),
        }
    }

    /// Whether trying again will not help until a person has acted.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Stale => false,
            Self::OutdatedCrd | Self::Foreign(_) => true,
            Self::Request { cause, .. } => {
                matches!(status_code(cause), Some(400 | 403 | 413 | 422))
            }
        }
    }

    /// How an object stands whose pass met this error.
    pub fn condition(&self) -> Condition {
        let stand = if self.is_lasting() {
            Condition::stalled
        } else {
            Condition::reconciling
        };
        stand(Reason::KubernetesError, format!("Kubernetes: {self}."))
    }
}

impl HostError for Error {
    fn condition(&self) -> Option<Condition> {
        (!matches!(self, Self::Stale)).then(|| self.condition())
    }
}

/// The labels of something that the operator makes for the object with this UID.
pub fn labels_for(uid: &str) -> BTreeMap<String, String> {
    [(MANAGED_BY, MANAGER), (OWNER_UID, uid)]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}

/// The HTTP status with which the API server refused a request.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the API server serves this kind.
pub async fn is_installed(client: &Client, kind: &kube::api::ApiResource) -> kube::Result<bool> {
    match client.list_api_group_resources(&kind.api_version).await {
        Ok(listed) => Ok(listed.resources.iter().any(|it| it.kind == kind.kind)),
        Err(error) if status_code(&error) == Some(404) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The time now, as the lifecycle counts it.
pub fn now() -> Timestamp {
    timestamp(jiff::Timestamp::now())
}

/// An instant, as the lifecycle counts it.
pub fn timestamp(instant: jiff::Timestamp) -> Timestamp {
    Timestamp::from_unix(instant.as_second().try_into().unwrap_or_default())
}

fn version<K>(object: PartialObjectMeta<K>) -> String {
    object.metadata.resource_version.unwrap_or_default()
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

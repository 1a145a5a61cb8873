//! The connection to the API server, and the queue and caches that all objects share.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::identity;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ObjectReference, Secret};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::cache::Cache;
use super::kept_index::KeptIndex;
use super::requests::Namespaced;
use super::{Change, FleetIndex, Key, Queue, Severity, Stored, event, watch};
use crate::api::Runnable;
use crate::lifecycle::Activity;

/// The connection to the API server, and the state that all objects share.
pub struct Cluster {
    /// The Kubernetes client.
    pub client: Client,
    /// The namespaces that the operator serves. Empty means all.
    pub namespaces: Vec<String>,
    /// The ID that distinguishes this installation's workspaces from another's.
    pub installation: String,
    /// The objects that are waiting to be reconciled.
    pub queue: Queue,
    /// What all objects with runs are doing.
    pub fleet: FleetIndex,
    /// The repositories that webhooks say have changed, each as its host and path in lower case.
    pub pushes: broadcast::Sender<String>,
    pub(super) secrets: Cache<Secret>,
    pub(super) config_maps: Cache<ConfigMap>,
    /// Only the `resourceVersion`, for Secrets whose content need not stay in memory.
    pub(super) secret_versions: Cache<Secret, String>,
    pub(super) config_map_versions: Cache<ConfigMap, String>,
    pub(super) namespace_labels: Cache<PartialObjectMeta<Namespace>, BTreeMap<String, String>>,
    pub(super) kept: KeptIndex,
    /// The objects whose record of decisions this process has checked or written.
    pub(super) recorded: Mutex<BTreeSet<Key>>,
}

impl Cluster {
    /// Nothing is watched until [`Cluster::follow_references`] runs.
    pub fn new(client: Client, namespaces: Vec<String>, installation: String) -> Arc<Self> {
        let labels = |of: PartialObjectMeta<Namespace>| of.metadata.labels.unwrap_or_default();
        Arc::new(Self {
            // A Role can grant `get` on its own namespace but never `watch`.
            namespace_labels: match namespaces.is_empty() {
                true => Cache::watched(labels),
                false => Cache::unwatched(labels),
            },
            client,
            namespaces,
            installation,
            queue: Queue::default(),
            fleet: FleetIndex::default(),
            pushes: broadcast::Sender::new(256),
            secrets: Cache::watched(identity),
            secret_versions: Cache::watched(version),
            config_maps: Cache::watched(identity),
            config_map_versions: Cache::watched(version),
            kept: KeptIndex::default(),
            recorded: Mutex::default(),
        })
    }

    /// The API of one kind in one namespace.
    pub fn api<K: Namespaced>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The APIs that together cover the served namespaces.
    pub fn served<K: Namespaced>(&self) -> Vec<Api<K>> {
        match self.namespaces.as_slice() {
            [] => vec![Api::all(self.client.clone())],
            namespaces => namespaces.iter().map(|name| self.api(name)).collect(),
        }
    }

    /// The same for a kind that is known only by its names.
    pub fn served_as(&self, resource: &ApiResource) -> Vec<Api<DynamicObject>> {
        let in_one = |name: &String| Api::namespaced_with(self.client.clone(), name, resource);
        match self.namespaces.as_slice() {
            [] => vec![Api::all_with(self.client.clone(), resource)],
            namespaces => namespaces.iter().map(in_one).collect(),
        }
    }

    /// Logs a message and records it as an Event. Call it on a change, not on every reconcile.
    ///
    /// Failures are ignored: a terminating namespace refuses Events, and its objects must still
    /// be reconciled.
    pub async fn raise(
        &self,
        about: ObjectReference,
        severity: Severity,
        reason: &str,
        message: &str,
    ) {
        let api = self.api(about.namespace.as_deref().unwrap_or("default"));
        event::record(&api, about, severity, reason, message).await;
    }

    /// Watches the metadata of Secrets, ConfigMaps and Namespaces, and requeues the objects that
    /// read them. `also` is called for each change to a ConfigMap. Never returns.
    pub async fn follow_references(
        &self,
        also: impl Fn(&Change<'_, PartialObjectMeta<ConfigMap>>),
    ) {
        let secrets = watch(self.served::<PartialObjectMeta<Secret>>(), None, |change| {
            self.kept.on_change(&change);
            self.secrets.on_change(&change, &self.queue);
            self.secret_versions.on_change(&change, &self.queue);
        });
        let config_maps = watch(self.served(), None, |change| {
            self.config_maps.on_change(&change, &self.queue);
            self.config_map_versions.on_change(&change, &self.queue);
            also(&change);
        });
        let all = Api::<PartialObjectMeta<Namespace>>::all(self.client.clone());
        let namespaces = watch(self.namespaces.is_empty().then_some(all), None, |change| {
            self.namespace_labels.on_change(&change, &self.queue)
        });
        tokio::join!(secrets, config_maps, namespaces);
    }

    /// Counts a change to an object of a kind with runs. `activity` reads that from its status.
    pub fn count_in_fleet<K: Runnable, T: kube::Resource>(
        &self,
        change: &Change<'_, T>,
        activity: impl FnOnce(&T) -> Option<Activity>,
    ) {
        let (key, stored) = match *change {
            Change::Applied(object) => {
                let stored = Stored::new(object.meta(), K::FINALIZER, activity(object));
                (Key::of(K::KIND, object.meta()), Some(stored))
            }
            Change::Deleted { namespace, name } => (Key::new(K::KIND, namespace, name), None),
            Change::Listed => return self.fleet.listed(K::KIND),
        };
        self.fleet.watched(&key, stored, &self.queue);
    }

    /// Drops the cache entries of an object that was deleted or is no longer served.
    pub fn forget(&self, key: &Key) {
        self.secrets.forget(key);
        self.secret_versions.forget(key);
        self.config_maps.forget(key);
        self.config_map_versions.forget(key);
        self.namespace_labels.forget(key);
        self.kept.set_used(key, []);
        self.fleet.forget(key, &self.queue);
        self.recorded.lock().remove(key);
    }
}

fn version(object: impl ResourceExt) -> String {
    object.resource_version().unwrap_or_default()
}

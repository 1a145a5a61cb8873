//! One object during one reconcile: its reads, and its writes, which fail if the object has
//! changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, ResourceExt};
use runwarden_sdk::time::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::requests::{Namespaced, patch_error, patch_params, remove_finalizer};
use super::{Cause, Cluster, Content, Data, Error, Holder, Key, Severity, kept};
use crate::api::names::is_name;
use crate::api::{CommonStatus, Managed, Runnable, Status};
use crate::lifecycle::{Memory, annotations};

/// How many conflicts [`Handle::save_result`] retries before it gives up.
const MAX_CONFLICTS: usize = 5;

/// An object as it was last read or written, with the draft status of this reconcile.
pub struct Handle<K: Managed> {
    /// The cluster.
    pub cluster: Arc<Cluster>,
    /// The object's key.
    pub key: Key,
    /// Why the object is being reconciled.
    pub cause: Cause,
    /// An instant after the object's latest edit. Anything that the editor did before that edit is
    /// complete by then.
    pub edited_by: Instant,
    /// The draft status. Only the fields that differ from the stored status are written.
    pub status: K::Status,
    object: K,
    read_at: Instant,
}

impl<K: Managed> Handle<K> {
    /// Reads the object from the API server. It never uses a cache, so no reconcile acts on an
    /// outdated intent.
    pub async fn read(
        cluster: Arc<Cluster>,
        key: Key,
        cause: Cause,
    ) -> Result<Option<Self>, Error> {
        let read_at = Instant::now();
        let Some(object) = read_object::<K>(&cluster, &key).await? else {
            return Ok(None);
        };
        let mut status = object.status().cloned().unwrap_or_default();
        status.common_mut().observed_generation = object.meta().generation;
        Ok(Some(Self {
            cluster,
            key,
            cause,
            edited_by: Instant::now(),
            status,
            object,
            read_at,
        }))
    }

    /// The object, with its stored status.
    pub fn object(&self) -> &K {
        &self.object
    }

    /// One of the object's annotations, unless it is blank.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotations::value(self.object.annotations(), key)
    }

    /// The API of any kind in the object's namespace.
    pub fn api<T: Namespaced>(&self) -> Api<T> {
        self.cluster.api(&self.key.namespace)
    }

    /// The object's UID.
    pub fn uid(&self) -> &str {
        self.object.meta().uid.as_deref().unwrap_or_default()
    }

    /// Whether the object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.object.meta().deletion_timestamp.is_some()
    }

    /// When the object's deletion began.
    pub fn deleting_since(&self) -> Option<Timestamp> {
        let began = self.object.meta().deletion_timestamp.as_ref();
        began.map(|time| super::timestamp(time.0))
    }

    /// Whether the object's CRD is being deleted, which deletes every object of the kind.
    ///
    /// This asks the API server, because a watch could report the object's deletion before the CRD's.
    pub async fn crd_is_deleting(&self) -> Result<bool, Error> {
        let name = format!("{}.{}", K::plural(&()), K::group(&()));
        let crds = Api::<CustomResourceDefinition>::all(self.cluster.client.clone());
        let attempt = Error::attempting(format!("check that the CRD {name} is not being deleted"));
        let crd = crds.get_metadata(&name).await.map_err(attempt)?;
        Ok(crd.metadata.deletion_timestamp.is_some())
    }

    /// The part of the draft status that every kind has.
    pub fn common(&mut self) -> &mut CommonStatus {
        self.status.common_mut()
    }

    /// Requeues the object after at most `delay`. Each reconcile must request this again.
    pub fn requeue_after(&self, delay: Duration) {
        self.cluster.queue.requeue_after(&self.key, delay);
    }

    /// Raises an Event on the object.
    pub async fn event(&self, severity: Severity, reason: &str, message: &str) {
        let about = self.object.object_ref(&());
        self.cluster.raise(about, severity, reason, message).await;
    }

    /// A Secret in the object's namespace. The object is requeued when the Secret changes.
    pub async fn secret(&self, name: &str) -> Result<Option<Arc<Secret>>, Error> {
        if !is_name(name) {
            return Ok(None);
        }
        let (cache, since) = (&self.cluster.secrets, self.not_before());
        cache.get(&self.api(), name, &self.key, since).await
    }

    /// A ConfigMap in the object's namespace. The object is requeued when the ConfigMap changes.
    pub async fn config_map(&self, name: &str) -> Result<Option<Arc<ConfigMap>>, Error> {
        if !is_name(name) {
            return Ok(None);
        }
        let (cache, since) = (&self.cluster.config_maps, self.not_before());
        cache.get(&self.api(), name, &self.key, since).await
    }

    /// The content of a Secret or ConfigMap in the object's namespace. The object is requeued when
    /// the content changes.
    pub async fn lookup(&self, holder: Holder, name: &str) -> Result<Option<Content>, Error> {
        Ok(match holder {
            Holder::Secret => self.secret(name).await?.as_deref().map(Content::from),
            Holder::ConfigMap => self.config_map(name).await?.as_deref().map(Content::from),
        })
    }

    /// The labels of the object's namespace, if they can be read.
    pub async fn namespace_labels(&self) -> Option<BTreeMap<String, String>> {
        let api = Api::all(self.cluster.client.clone());
        let (cache, since) = (&self.cluster.namespace_labels, self.not_before());
        let read = cache.get(&api, &self.key.namespace, &self.key, since).await;
        let labels =
            read.inspect_err(|error| tracing::debug!(%error, "the namespace's labels are unknown"));
        Some(Arc::unwrap_or_clone(labels.ok()??))
    }

    /// Stores the draft status, if it differs. Fails with [`Error::Stale`] if the object has
    /// changed.
    pub async fn save(&mut self) -> Result<(), Error> {
        let patch = self.status_patch();
        if patch.is_empty() {
            Ok(())
        } else {
            self.patch_status(&patch).await
        }
    }

    /// Like [`Handle::save`], but sends a request even if there is nothing to store. Success proves
    /// that the object is unchanged since this reconcile read it, so only the caller may act on it.
    pub async fn save_as_precondition(&mut self) -> Result<(), Error> {
        self.patch_status(&self.status_patch()).await
    }

    /// Stores the result of a completed action, even if the spec or metadata has changed.
    ///
    /// After such a change it stores the result and still fails with [`Error::Stale`], because the
    /// rest of the reconcile would use the old spec.
    pub async fn save_result(&mut self) -> Result<(), Error> {
        let patch = self.status_patch();
        match self.save().await {
            Err(Error::Stale) => {}
            other => return other,
        }
        for _ in 0..MAX_CONFLICTS {
            let latest = read_object(&self.cluster, &self.key).await?;
            // If the memory differs, another operator wrote it. That operator will observe the
            // result.
            let same = |latest: &K| {
                latest.uid() == self.object.uid()
                    && stored_memory(latest) == stored_memory(&self.object)
            };
            self.object = latest.filter(same).ok_or(Error::Stale)?;
            match self.patch_status(&patch).await {
                Err(Error::Stale) => {}
                other => return other.and(Err(Error::Stale)),
            }
        }
        Err(Error::Stale)
    }

    /// Sets and removes annotations in one patch. Fails with [`Error::Stale`] if the object has
    /// changed.
    pub async fn annotate(&mut self, changes: &[(&str, Option<&str>)]) -> Result<(), Error> {
        let annotations = self.object.annotations();
        let current = |key: &str| annotations.get(key).map(String::as_str);
        if changes.iter().all(|(key, value)| current(key) == *value) {
            return Ok(());
        }
        let changes: BTreeMap<_, _> = changes.iter().copied().collect();
        self.patch_metadata(json!({"annotations": changes}), "annotate")
            .await
    }

    /// Whether the object has the operator's finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.object.finalizers().iter().any(|it| it == K::FINALIZER)
    }

    /// Adds the operator's finalizer, if it is missing. The `resourceVersion` precondition prevents
    /// the loss of a finalizer that was added concurrently.
    pub async fn add_finalizer(&mut self) -> Result<(), Error> {
        if self.has_finalizer() {
            return Ok(());
        }
        let finalizers = [self.object.finalizers(), &[K::FINALIZER.to_owned()]].concat();
        self.patch_metadata(json!({"finalizers": finalizers}), "add the finalizer to")
            .await
    }

    /// Removes only the operator's finalizer. Fails with [`Error::Stale`] if the object has
    /// changed.
    pub async fn remove_finalizer(&mut self) -> Result<(), Error> {
        remove_finalizer(&self.api(), &self.object, K::FINALIZER).await
    }

    /// Begins the object's deletion, as a person would. Fails with [`Error::Stale`] if the object
    /// has changed.
    pub async fn delete(&mut self) -> Result<(), Error> {
        let unchanged = DeleteParams::background().preconditions(Preconditions {
            uid: self.object.uid(),
            resource_version: self.object.resource_version(),
        });
        let deleted = self.api::<K>().delete(&self.key.name, &unchanged).await;
        let deleted =
            deleted.map_err(|error| patch_error(error, format!("delete {}", self.key)))?;
        // The finalizer keeps the object, so the reply is its new version.
        if let Some(object) = deleted.left() {
            self.object = object;
        }
        Ok(())
    }

    /// Keeps a copy of `data` for the object's deletion. It replaces the last copy for `purpose`.
    ///
    /// The copy's name is a digest of its content and appears in status. If the content could be
    /// guessed, add something to it that only readers of Secrets know.
    pub async fn keep(&mut self, purpose: &str, data: Data) -> Result<(), Error> {
        let name = kept::create(&self.cluster, &self.key, purpose, data).await?;
        self.common().kept.insert(purpose.to_owned(), name);
        Ok(())
    }

    /// The copy that was kept for `purpose`. Returns `None` unless the object is being deleted.
    pub async fn recall(&self, purpose: &str) -> Result<Option<Data>, Error> {
        let name = self.status.common().kept.get(purpose);
        let Some(name) = name.filter(|_| self.is_deleting()) else {
            return Ok(None);
        };
        let secret = self.secret(name).await?.filter(|it| it.data.is_some());
        let data = secret.map(|secret| Content::from(&*secret).data);
        Ok(data.filter(|data| kept::name_for(&self.key, data) == *name))
    }

    /// Releases the copies that the stored status no longer names, so that they can be deleted.
    pub fn settle_kept(&self) {
        let status = self.object.status().into_iter();
        let names = status.flat_map(|status| status.common().kept.values().cloned());
        self.cluster.kept.set_used(&self.key, names);
    }

    /// The time before which cached references are too old to use.
    ///
    /// A user who edits a Secret and then the object expects the reconcile to see the new Secret,
    /// but the two watches may report in either order.
    fn not_before(&self) -> Option<Instant> {
        (self.cause == Cause::Edited).then_some(self.read_at)
    }

    fn status_patch(&self) -> Map<String, Value> {
        let stored = self.object.status().map(fields).unwrap_or_default();
        merge_patch(&stored, &fields(&self.status))
    }

    async fn patch_status(&mut self, patch: &Map<String, Value>) -> Result<(), Error> {
        let mut body = json!({"metadata": {"resourceVersion": self.object.resource_version()}});
        if !patch.is_empty() {
            body["status"] = patch.clone().into();
        }
        let (api, params) = (self.api(), patch_params().validation_strict());
        let (key, patch) = (&self.key, Patch::Merge(body));
        let written = api.patch_status(&key.name, &params, &patch).await;
        self.object = written.map_err(|error| match &error {
            kube::Error::Api(it) if it.message.contains("unknown field") => {
                Error::OutdatedCrd(K::KIND)
            }
            _ => patch_error(error, format!("write the status of {key}")),
        })?;
        Ok(())
    }

    async fn patch_metadata(&mut self, mut metadata: Value, attempt: &str) -> Result<(), Error> {
        metadata["resourceVersion"] = json!(self.object.resource_version());
        let (key, patch) = (&self.key, Patch::Merge(json!({"metadata": metadata})));
        let written = self.api().patch(&key.name, &patch_params(), &patch).await;
        self.object = written.map_err(|error| patch_error(error, format!("{attempt} {key}")))?;
        Ok(())
    }
}

impl<K: Runnable> Handle<K> {
    /// The lifecycle's memory.
    pub fn memory(&self) -> &Memory {
        &self.status.as_ref().memory
    }

    /// The lifecycle's memory, for writing.
    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.status.as_mut().memory
    }
}

async fn read_object<K: Managed>(cluster: &Cluster, key: &Key) -> Result<Option<K>, Error> {
    let found = cluster.api(&key.namespace).get_opt(&key.name).await;
    found.map_err(Error::attempting(format!("read {key}")))
}

fn stored_memory<K: Managed>(object: &K) -> Option<&Memory> {
    object.status()?.memory()
}

fn fields(status: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(status) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// The JSON merge patch from `before` to `after`. It omits fields that are equal, or unset in both.
fn merge_patch(before: &Map<String, Value>, after: &Map<String, Value>) -> Map<String, Value> {
    let mut patch = Map::new();
    for key in before.keys().chain(after.keys()) {
        let [old, new] = [before, after].map(|fields| fields.get(key).unwrap_or(&Value::Null));
        let change = match (old, new) {
            _ if old == new => continue,
            (Value::Object(old), Value::Object(new)) => merge_patch(old, new).into(),
            _ => new.clone(),
        };
        patch.insert(key.clone(), change);
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_patch_names_only_what_changed() {
        let before = fields(
            &json!({"same": 1, "unset": null, "gone": 2, "deep": {"same": [1], "list": [1, 2]}}),
        );
        let after = fields(&json!({"same": 1, "new": 3, "deep": {"same": [1], "list": [1]}}));
        assert_eq!(
            Value::from(merge_patch(&before, &after)),
            json!({"gone": null, "new": 3, "deep": {"list": [1]}})
        );
        assert!(merge_patch(&after, &after).is_empty());
    }
}

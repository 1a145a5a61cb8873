//! One object during one pass: its reads, and writes that fail if it has changed meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Patch, PatchParams, ValidationDirective};
use kube::{Api, ResourceExt};
use runwarden_sdk::time::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Cause, Cluster, Content, Error, Holder, Key, MANAGER, Severity, status_code};
use crate::api::{CommonStatus, Managed, Runnable, Status};
use crate::lifecycle::{Memory, annotations};

/// How often [`Handle::save_result`] gives way to other writers before it gives up.
const MAX_REBASES: usize = 5;

/// An object as it was last read or written, with the status that this pass is drafting.
pub struct Handle<K: Managed> {
    /// The cluster.
    pub cluster: Arc<Cluster>,
    /// The object's key.
    pub key: Key,
    /// Why it is having this pass.
    pub cause: Cause,
    /// A moment after the latest edit to the object. Whatever its editor did first is done by then.
    pub edited_by: Instant,
    /// The status to be stored. Only what differs from the stored one is written.
    pub status: K::Status,
    object: K,
    api: Api<K>,
    read_at: Instant,
}

impl<K: Managed> Handle<K> {
    /// Reads the object from the API server, never from a cache, so that no pass works from an old intent.
    pub async fn read(
        cluster: Arc<Cluster>,
        key: Key,
        cause: Cause,
    ) -> Result<Option<Self>, Error> {
        let api: Api<K> = cluster.api(&key.namespace);
        let read_at = Instant::now();
        let Some(object) = api
            .get_opt(&key.name)
            .await
            .map_err(Error::attempting(format!("read {key}")))?
        else {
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
            api,
            read_at,
        }))
    }

    /// The object, with the status that is stored.
    pub fn object(&self) -> &K {
        &self.object
    }

    /// One of the object's annotations, unless it is blank.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotations::value(self.object.annotations(), key)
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

    /// The part of the drafted status that every kind has.
    pub fn common(&mut self) -> &mut CommonStatus {
        self.status.common_mut()
    }

    /// Has the object get another pass no later than this. Each pass must ask anew.
    pub fn requeue_after(&self, delay: Duration) {
        self.cluster.queue.requeue_after(&self.key, delay);
    }

    /// Raises an Event on the object.
    pub async fn event(&self, severity: Severity, reason: &str, message: &str) {
        self.cluster
            .raise(self.object.object_ref(&()), severity, reason, message)
            .await;
    }

    /// A Secret of the object's namespace. The object is woken when it changes.
    pub async fn secret(&self, name: &str) -> Result<Option<Arc<Secret>>, Error> {
        self.cluster
            .secrets
            .get(
                &self.cluster.api(&self.key.namespace),
                name,
                &self.key,
                self.not_before(),
            )
            .await
    }

    /// A ConfigMap of the object's namespace. The object is woken when it changes.
    pub async fn config_map(&self, name: &str) -> Result<Option<Arc<ConfigMap>>, Error> {
        self.cluster
            .config_maps
            .get(
                &self.cluster.api(&self.key.namespace),
                name,
                &self.key,
                self.not_before(),
            )
            .await
    }

    /// What a Secret or ConfigMap of the object's namespace holds. The object is requeued when it changes.
    pub async fn lookup(&self, holder: Holder, name: &str) -> Result<Option<Content>, Error> {
        Ok(match holder {
            _ if !super::reference::is_name(name) => None,
            Holder::Secret => self.secret(name).await?.as_deref().map(Content::from),
            Holder::ConfigMap => self.config_map(name).await?.as_deref().map(Content::from),
        })
    }

    /// The labels of the object's namespace, if they can be read.
    pub async fn namespace_labels(&self) -> Option<BTreeMap<String, String>> {
        let api = Api::all(self.cluster.client.clone());
        let read = self
            .cluster
            .namespace_labels
            .get(&api, &self.key.namespace, &self.key, self.not_before())
            .await;
        let labels =
            read.inspect_err(|error| tracing::debug!(%error, "the namespace's labels are unknown"));
        Some(Arc::unwrap_or_clone(labels.ok()??))
    }

    /// Stores the drafted status, if it differs. Fails with [`Error::Stale`] if the object has changed.
    pub async fn save(&mut self) -> Result<(), Error> {
        let patch = self.status_patch();
        if patch.is_empty() {
            Ok(())
        } else {
            self.patch_status(&patch).await
        }
    }

    /// Like [`Handle::save`], but it asks the API server even with nothing to store. Success means
    /// that the object is as this pass has seen it, so the caller, and nobody else, may act on it.
    pub async fn save_as_precondition(&mut self) -> Result<(), Error> {
        self.patch_status(&self.status_patch()).await
    }

    /// Stores the result of something that has been done, even if the spec or metadata has changed.
    /// It then still fails with [`Error::Stale`], because the pass has been working from the old ones.
    pub async fn save_result(&mut self) -> Result<(), Error> {
        let patch = self.status_patch();
        match self.save().await {
            Err(Error::Stale) => {}
            other => return other,
        }
        for _ in 0..MAX_REBASES {
            let latest = self
                .api
                .get_opt(&self.key.name)
                .await
                .map_err(Error::attempting(format!("read {}", self.key)))?;
            // Another memory means another operator, which will find out for itself what was done.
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

    /// Sets and removes annotations, all at once. Fails with [`Error::Stale`] if the object has changed.
    pub async fn annotate(&mut self, changes: &[(&str, Option<&str>)]) -> Result<(), Error> {
        let annotations = self.object.annotations();
        if changes
            .iter()
            .all(|(key, value)| annotations.get(*key).map(String::as_str) == *value)
        {
            return Ok(());
        }
        let changes: BTreeMap<_, _> = changes.iter().copied().collect();
        self.patch_metadata(json!({"annotations": changes}), "annotate")
            .await
    }

    /// Whether the object has our finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.object
            .finalizers()
            .iter()
            .any(|finalizer| finalizer == K::FINALIZER)
    }

    /// Adds our finalizer, if it is missing. The fence keeps anyone else's from being lost.
    pub async fn add_finalizer(&mut self) -> Result<(), Error> {
        if self.has_finalizer() {
            return Ok(());
        }
        let finalizers: Vec<_> = self
            .object
            .finalizers()
            .iter()
            .map(String::as_str)
            .chain([K::FINALIZER])
            .collect();
        self.patch_metadata(json!({"finalizers": finalizers}), "add the finalizer to")
            .await
    }

    /// Removes our finalizer, and nobody else's. Fails with [`Error::Stale`] if the object has changed.
    pub async fn remove_finalizer(&mut self) -> Result<(), Error> {
        remove_finalizer(&self.api, &self.object, K::FINALIZER).await
    }

    /// Someone who edits a Secret and then the object expects the object to see the new Secret,
    /// but the two watches may report in either order.
    pub(super) fn not_before(&self) -> Option<Instant> {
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
        let params = patch_params().validation(ValidationDirective::Strict);
        let written = self
            .api
            .patch_status(&self.key.name, &params, &Patch::Merge(body))
            .await;
        self.object = written
            .map_err(|error| write_error(error, format!("write the status of {}", self.key)))?;
        Ok(())
    }

    async fn patch_metadata(&mut self, mut metadata: Value, attempt: &str) -> Result<(), Error> {
        metadata["resourceVersion"] = json!(self.object.resource_version());
        let written = self
            .api
            .patch(
                &self.key.name,
                &patch_params(),
                &Patch::Merge(json!({"metadata": metadata})),
            )
            .await;
        self.object =
            written.map_err(|error| write_error(error, format!("{attempt} {}", self.key)))?;
        Ok(())
    }
}

impl<K: Runnable> Handle<K> {
    /// The lifecycle's memory.
    pub fn memory(&self) -> &Memory {
        &self.status.as_ref().memory
    }

    /// The same, to change it.
    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.status.as_mut().memory
    }
}

/// Removes one finalizer from an object that has not changed since it was read.
pub(super) async fn remove_finalizer<K>(
    api: &Api<K>,
    object: &K,
    finalizer: &str,
) -> Result<(), Error>
where
    K: kube::Resource + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    let Some(index) = object
        .finalizers()
        .iter()
        .position(|held| held == finalizer)
    else {
        return Ok(());
    };
    let (name, path) = (object.name_any(), format!("/metadata/finalizers/{index}"));
    let attempt = format!("remove the finalizer from {name}");
    let operations = json!([
        {"op": "test", "path": "/metadata/resourceVersion", "value": object.resource_version()},
        {"op": "test", "path": path, "value": finalizer},
        {"op": "remove", "path": path},
    ]);
    let patch: json_patch::Patch = serde_json::from_value(operations)
        .map_err(|error| Error::attempting(attempt.clone())(kube::Error::SerdeError(error)))?;
    match api
        .patch(&name, &patch_params(), &Patch::<()>::Json(patch))
        .await
    {
        Ok(_) => Ok(()),
        // A failed `test` is a 422 that, unlike a failed validation, gives no cause.
        Err(kube::Error::Api(status))
            if status.code == 422 && status.details.iter().all(|d| d.causes.is_empty()) =>
        {
            Err(Error::Stale)
        }
        Err(error) => Err(write_error(error, attempt)),
    }
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PatchParams::default()
    }
}

fn write_error(error: kube::Error, attempt: String) -> Error {
    match &error {
        _ if matches!(status_code(&error), Some(404 | 409)) => Error::Stale,
        kube::Error::Api(status) if status.message.contains("unknown field") => Error::OutdatedCrd,
        _ => Error::attempting(attempt)(error),
    }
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

/// The JSON merge patch from `before` to `after`. It names no field that both leave out or agree on.
fn merge_patch(before: &Map<String, Value>, after: &Map<String, Value>) -> Map<String, Value> {
    let mut patch = Map::new();
    for key in before.keys().chain(after.keys()) {
        let change = match (
            before.get(key).unwrap_or(&Value::Null),
            after.get(key).unwrap_or(&Value::Null),
        ) {
            (old, new) if old == new => continue,
            (Value::Object(old), Value::Object(new)) => merge_patch(old, new).into(),
            (_, new) => new.clone(),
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

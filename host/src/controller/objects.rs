//! The controller of one kind: it watches the objects, reconciles them, and retries after a failure.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join};
use kube::api::{ObjectMeta, PartialObjectMeta};
use parking_lot::Mutex;

use super::{Reconciled, Reconciler, Shared};
use crate::api::Managed;
use crate::cluster::{Cause, Change, Error, Handle, Key, Severity, watch};
use crate::lifecycle::driver;
use crate::metrics::METRICS;

/// A [`Controller`] of any kind.
pub trait AnyController: Send + Sync {
    /// The kind that it serves.
    fn kind(&self) -> &'static str;
    /// Requeues objects as they change. Never returns.
    fn watch(&self) -> BoxFuture<'_, ()>;
    /// Reconciles one object, and schedules its next reconcile.
    fn reconcile<'a>(&'a self, key: &'a Key, cause: Cause) -> BoxFuture<'a, ()>;
}

/// Runs a kind's [`Reconciler`] on the objects of this shard.
pub struct Controller<R: Reconciler> {
    reconciler: R,
    shared: Arc<Shared>,
    members: Mutex<BTreeMap<Key, Member>>,
    hasher: RandomState,
    failures: Mutex<BTreeMap<Key, Failures>>,
    /// Each cache has its object's UID, since a name can be used again.
    caches: Mutex<BTreeMap<Key, UidAnd<R::Cache>>>,
}

type UidAnd<T> = (String, Box<T>);

/// An object as the watch last showed it.
struct Member {
    /// See [`edit_hash`].
    edit: u64,
    /// When the watch first showed that edit, until a reconcile takes it up.
    noticed: Option<Instant>,
}

/// An object's failed reconciles since its last good one.
#[derive(Default)]
struct Failures {
    count: u32,
    last_message: Option<String>,
}

impl<R: Reconciler> Controller<R> {
    /// Starts the kind's reconciler. Nothing is watched until [`AnyController::watch`] runs.
    pub async fn start(
        options: &R::Options,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<Arc<dyn AnyController>> {
        Ok(Arc::new(Self {
            reconciler: R::start(options, shared).await?,
            shared: shared.clone(),
            members: Mutex::default(),
            hasher: RandomState::new(),
            failures: Mutex::default(),
            caches: Mutex::default(),
        }))
    }

    async fn reconcile(&self, key: &Key, cause: Cause) {
        if !self.members.lock().contains_key(key) {
            return self.forget(key);
        }
        let (began, cluster) = (Instant::now(), self.shared.cluster.clone());
        let mut handle = match Handle::<R::Object>::read(cluster, key.clone(), cause).await {
            Ok(Some(handle)) => handle,
            Ok(None) => return self.forget(key),
            Err(error) => {
                self.back_off(key, &error);
                return;
            }
        };
        let metadata = kube::Resource::meta(handle.object());
        let released = handle.is_deleting() && !handle.has_finalizer();
        if released || !self.reconciler.serves(metadata) {
            return self.forget(key);
        }
        if let Some(noticed) = self.take_noticed(key, metadata) {
            handle.edited_by = noticed;
        }
        let reconciled = self.reconcile_with_cache(&mut handle).await;
        let result = match reconciled {
            Ok(Reconciled::Released | Reconciled::Done) => "done",
            Err(Error::Stale) => "stale",
            Ok(Reconciled::Failed(_)) | Err(_) => "failed",
        };
        METRICS.reconciled(key.kind, result, began.elapsed());
        // Also for an object that goes in its first reconcile, so that forgetting it starts a sweep.
        handle.settle_kept();
        match reconciled {
            Ok(Reconciled::Released) => self.forget(key),
            Ok(Reconciled::Done) => drop(self.failures.lock().remove(key)),
            Ok(Reconciled::Failed(error)) => _ = self.back_off(key, &error),
            // Status could not be written, so an Event reports the error.
            Err(error) => {
                if self.back_off(key, &error) {
                    let why = error.condition();
                    (handle.event(Severity::Warning, why.reason.as_str(), &why.message)).await;
                }
            }
        }
    }

    async fn reconcile_with_cache(
        &self,
        handle: &mut Handle<R::Object>,
    ) -> Result<Reconciled, Error> {
        handle.add_finalizer().await?;
        let cached = self.caches.lock().remove(&handle.key);
        let (uid, mut cache) = (cached.filter(|(uid, _)| uid == handle.uid()))
            .unwrap_or_else(|| (handle.uid().to_owned(), Box::default()));
        let reconciled = self
            .reconciler
            .reconcile(&self.shared, handle, &mut cache)
            .await;
        self.caches.lock().insert(handle.key.clone(), (uid, cache));
        reconciled
    }

    /// Records the object's latest edit. Returns whether it is a new one.
    fn notice(&self, key: &Key, metadata: &ObjectMeta) -> bool {
        let (edit, mut members) = (edit_hash(&self.hasher, metadata), self.members.lock());
        let is_new = members.get(key).is_none_or(|known| known.edit != edit);
        if is_new {
            let noticed = Some(Instant::now());
            members.insert(key.clone(), Member { edit, noticed });
        }
        is_new
    }

    /// When the watch showed this edit, if it has, and no reconcile has taken it up.
    fn take_noticed(&self, key: &Key, metadata: &ObjectMeta) -> Option<Instant> {
        let (edit, mut members) = (edit_hash(&self.hasher, metadata), self.members.lock());
        let member = members.get_mut(key)?;
        member.noticed.take_if(|_| member.edit == edit)
    }

    /// Schedules another try. Returns whether the error differs from the last one.
    fn back_off(&self, key: &Key, error: &Error) -> bool {
        let (mut all, queue) = (self.failures.lock(), &self.shared.cluster.queue);
        let failures = all.entry(key.clone()).or_default();
        let delay = driver::retry(error, failures.count);
        failures.count = failures.count.saturating_add(1);
        match delay {
            Duration::ZERO => queue.requeue(key, Cause::Edited),
            _ => queue.requeue_after(key, delay),
        }
        if matches!(error, Error::Stale) {
            return false;
        }
        tracing::warn!(%error, ?delay, "the reconcile failed and will be tried again");
        let message = error.to_string();
        failures.last_message.replace(message.clone()) != Some(message)
    }

    fn forget(&self, key: &Key) {
        self.failures.lock().remove(key);
        self.caches.lock().remove(key);
        METRICS.forget(key);
        self.reconciler.forget(key);
        self.shared.policies.forget(key);
        self.shared.cluster.forget(key);
    }

    async fn watch(&self) {
        let (kind, queue) = (R::Object::KIND, &self.shared.cluster.queue);
        let mut listed = false;
        let apis = self.shared.cluster.served::<PartialObjectMeta<R::Object>>();
        let on_change = |change: Change<'_, PartialObjectMeta<R::Object>>| match change {
            Change::Applied(object) => {
                let (key, metadata) = (Key::of(kind, &object.metadata), &object.metadata);
                let mut finalizers = metadata.finalizers.iter().flatten();
                if self.notice(&key, metadata) || !finalizers.any(|it| it == R::Object::FINALIZER) {
                    let cause = match (listed, &metadata.deletion_timestamp) {
                        (false, None) => Cause::Routine,
                        _ => Cause::Edited,
                    };
                    queue.requeue(&key, cause);
                }
            }
            Change::Deleted { namespace, name } => {
                let key = Key::new(kind, namespace, name);
                self.members.lock().remove(&key);
                queue.requeue(&key, Cause::Routine);
            }
            Change::Listed => listed = true,
        };
        watch(apis, self.shared.selector.as_deref(), on_change).await;
    }
}

impl<R: Reconciler> AnyController for Controller<R> {
    fn kind(&self) -> &'static str {
        R::Object::KIND
    }

    fn watch(&self) -> BoxFuture<'_, ()> {
        join(self.watch(), self.reconciler.watch())
            .map(drop)
            .boxed()
    }

    fn reconcile<'a>(&'a self, key: &'a Key, cause: Cause) -> BoxFuture<'a, ()> {
        self.reconcile(key, cause).boxed()
    }
}

/// A hash of what people edit. Our own writes to status leave it alone, so they cause no reconcile.
fn edit_hash(hasher: &RandomState, metadata: &ObjectMeta) -> u64 {
    let deleting = metadata.deletion_timestamp.is_some();
    hasher.hash_one((
        &metadata.uid,
        metadata.generation,
        &metadata.labels,
        &metadata.annotations,
        deleting,
    ))
}

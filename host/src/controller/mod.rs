//! The controller of one kind: what wakes its objects, and what follows a pass that failed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join};
use kube::api::{ObjectMeta, PartialObjectMeta};
use runwarden_sdk::Kind;

use super::leadership::Leadership;
use super::loader::Loader;
use super::reconcile::{self, Next};
use crate::api::Managed;
use crate::backends::Backend;
use crate::cluster::{Cause, Change, Cluster, Error, Handle, Key, Severity, watch};
use crate::lifecycle::Bounds;
use crate::metrics::METRICS;
use crate::mutex::lock;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// What all controllers share.
pub struct Shared {
    pub cluster: Arc<Cluster>,
    pub policies: Arc<Loader>,
    pub leadership: Leadership,
    /// The labels of this shard's objects.
    pub selector: Option<String>,
    pub bounds: Bounds,
}

/// A controller of any kind.
pub trait AnyController: Send + Sync {
    fn kind(&self) -> Kind;
    /// Wakes objects as they change. Never returns.
    fn watch(&self) -> BoxFuture<'_, ()>;
    /// Gives one object a pass, and sees to it that it gets the next.
    fn reconcile<'a>(&'a self, key: &'a Key, cause: Cause) -> BoxFuture<'a, ()>;
}

pub struct Controller<B> {
    backend: B,
    shared: Arc<Shared>,
    /// The objects of this shard.
    members: Mutex<BTreeMap<Key, Member>>,
    hasher: RandomState,
    troubles: Mutex<BTreeMap<Key, Trouble>>,
}

/// An object as the watch last showed it.
struct Member {
    /// See [`edition`].
    edition: u64,
    /// When the watch first showed that edition, until a pass takes it up.
    noticed: Option<Instant>,
}

/// An object's unbroken run of failed passes.
#[derive(Default)]
struct Trouble {
    passes: u32,
    announced: Option<String>,
}

impl<B: Backend> Controller<B> {
    pub fn start(backend: B, shared: &Arc<Shared>) -> Arc<dyn AnyController> {
        Arc::new(Self {
            backend,
            shared: shared.clone(),
            members: Mutex::default(),
            hasher: RandomState::new(),
            troubles: Mutex::default(),
        })
    }

    async fn pass(&self, key: &Key, cause: Cause) {
        if !lock(&self.members).contains_key(key) {
            return self.forget(key);
        }
        let began = Instant::now();
        let mut handle = match Handle::<B::Object>::read(
            self.shared.cluster.clone(),
            key.clone(),
            cause,
        )
        .await
        {
            Ok(Some(handle)) => handle,
            Ok(None) => return self.forget(key),
            Err(error) => {
                self.back_off(key, &error);
                return;
            }
        };
        let metadata = kube::Resource::meta(handle.object());
        let let_go = handle.is_deleting() && !handle.has_finalizer();
        if let_go || !self.backend.serves(metadata) {
            return self.forget(key);
        }
        if let Some(noticed) = self.take_noticed(key, metadata) {
            handle.edited_by = noticed;
        }
        let next = reconcile::pass(&self.backend, &self.shared, &mut handle).await;
        let result = match next {
            Ok(Next::Released | Next::Scheduled) => "done",
            Err(Error::Stale) => "stale",
            Ok(Next::Hindered(_)) | Err(_) => "failed",
        };
        METRICS.passed(key.kind, result, began.elapsed());
        match next {
            Ok(Next::Released) => return self.forget(key),
            Ok(Next::Scheduled) => drop(lock(&self.troubles).remove(key)),
            Ok(Next::Hindered(error)) => _ = self.back_off(key, &error),
            // Status could not say so, which leaves an Event.
            Err(error) => {
                if self.back_off(key, &error) {
                    let standing = error.standing();
                    handle
                        .event(
                            Severity::Warning,
                            standing.reason.as_str(),
                            &standing.message,
                        )
                        .await;
                }
            }
        }
        handle.settle_kept();
    }

    /// Notes the object's edition. Returns whether it is a new one.
    fn notice(&self, key: &Key, metadata: &ObjectMeta) -> bool {
        let (edition, mut members) = (edition(&self.hasher, metadata), lock(&self.members));
        let is_new = members
            .get(key)
            .is_none_or(|known| known.edition != edition);
        if is_new {
            let noticed = Some(Instant::now());
            members.insert(key.clone(), Member { edition, noticed });
        }
        is_new
    }

    /// When the watch showed this edition, if it has, and no pass has had it yet.
    fn take_noticed(&self, key: &Key, metadata: &ObjectMeta) -> Option<Instant> {
        let (edition, mut members) = (edition(&self.hasher, metadata), lock(&self.members));
        let member = members.get_mut(key)?;
        member.noticed.take_if(|_| member.edition == edition)
    }

    /// Schedules another try. Returns whether the error is news.
    fn back_off(&self, key: &Key, error: &Error) -> bool {
        let mut troubles = lock(&self.troubles);
        let trouble = troubles.entry(key.clone()).or_default();
        let delay = FIRST_BACKOFF
            .saturating_mul(2u32.saturating_pow(trouble.passes))
            .min(LONGEST_BACKOFF);
        trouble.passes = trouble.passes.saturating_add(1);
        if matches!(error, Error::Stale) {
            // Whoever changed it is done by now, unless this keeps happening.
            match trouble.passes {
                ..=3 => self.shared.cluster.queue.wake(key, Cause::Edited),
                _ => self
                    .shared
                    .cluster
                    .queue
                    .wake_after(key, delay.min(Duration::from_secs(2))),
            }
            return false;
        }
        tracing::warn!(%error, ?delay, "the pass failed and will be tried again");
        self.shared.cluster.queue.wake_after(key, delay);
        let message = error.to_string();
        trouble.announced.replace(message.clone()) != Some(message)
    }

    fn forget(&self, key: &Key) {
        lock(&self.troubles).remove(key);
        METRICS.forget(key);
        self.backend.forget(key);
        self.shared.policies.forget(key);
        self.shared.cluster.forget(key);
    }

    async fn follow(&self) {
        let (kind, queue) = (B::Object::KIND, &self.shared.cluster.queue);
        let mut listed = false;
        let apis = self.shared.cluster.served::<PartialObjectMeta<B::Object>>();
        watch(
            apis,
            self.shared.selector.as_deref(),
            |change| match change {
                Change::Applied(object) => {
                    let (key, metadata) = (Key::of(kind, &object.metadata), &object.metadata);
                    let edited = self.notice(&key, metadata);
                    let protected = metadata
                        .finalizers
                        .iter()
                        .flatten()
                        .any(|held| held == B::Object::FINALIZER);
                    if edited || !protected {
                        let urgent = listed || metadata.deletion_timestamp.is_some();
                        queue.wake(
                            &key,
                            if urgent {
                                Cause::Edited
                            } else {
                                Cause::Routine
                            },
                        );
                    }
                }
                Change::Deleted { namespace, name } => {
                    let key = Key::new(kind, namespace, name);
                    lock(&self.members).remove(&key);
                    queue.wake(&key, Cause::Routine);
                }
                Change::Listed => listed = true,
            },
        )
        .await;
    }
}

impl<B: Backend> AnyController for Controller<B> {
    fn kind(&self) -> Kind {
        B::Object::KIND
    }

    fn watch(&self) -> BoxFuture<'_, ()> {
        join(self.follow(), self.backend.follow()).map(drop).boxed()
    }

    fn reconcile<'a>(&'a self, key: &'a Key, cause: Cause) -> BoxFuture<'a, ()> {
        self.pass(key, cause).boxed()
    }
}

/// A hash of what people edit. Our own writes to status leave it alone, so they cause no pass.
fn edition(hasher: &RandomState, metadata: &ObjectMeta) -> u64 {
    let deleting = metadata.deletion_timestamp.is_some();
    hasher.hash_one((
        &metadata.uid,
        metadata.generation,
        &metadata.labels,
        &metadata.annotations,
        deleting,
    ))
}

//! Caches the objects that a reconcile has read, and requeues their readers when they change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;

use super::requests::{self, Readable};
use super::{Cause, Change, Error, Key, Queue};

/// A read-through cache of one kind. It stores the part `V` of each object `T`.
pub struct Cache<T, V = T> {
    /// By namespace and name.
    entries: Mutex<BTreeMap<(String, String), Entry<V>>>,
    part: fn(T) -> V,
    /// Bounds how stale an entry can be when the watch is broken or the kind has no watch.
    max_age: Duration,
}

struct Entry<V> {
    /// When the object was read, and what was found.
    read: Option<(Instant, Option<Arc<V>>)>,
    /// Counts changes, so that a read that raced with a change is not cached.
    changes: u64,
    /// Sorted. Most entries have one reader, for which a set would take ten times the memory.
    readers: Vec<Key>,
}

impl<T: Readable, V> Cache<T, V> {
    /// A cache whose owner reports changes with [`Cache::on_change`].
    pub fn watched(part: fn(T) -> V) -> Self {
        Self {
            entries: Mutex::default(),
            part,
            max_age: Duration::from_secs(3600),
        }
    }

    /// A cache of a kind that cannot be watched. Its entries expire quickly.
    pub fn unwatched(part: fn(T) -> V) -> Self {
        Self {
            max_age: Duration::from_secs(10),
            ..Self::watched(part)
        }
    }

    /// The object, or `None` if it does not exist. From now on `reader` is requeued when it changes.
    ///
    /// An entry that was read before `not_before` is read again.
    pub async fn get(
        &self,
        api: &Api<T>,
        name: &str,
        reader: &Key,
        not_before: Option<Instant>,
    ) -> Result<Option<Arc<V>>, Error> {
        self.get_and(api, name, reader, not_before, |_| ()).await
    }

    /// Like [`Cache::get`]. If that reads the object, `on_read` is shown the whole of it.
    pub async fn get_and(
        &self,
        api: &Api<T>,
        name: &str,
        reader: &Key,
        not_before: Option<Instant>,
        on_read: impl FnOnce(&T),
    ) -> Result<Option<Arc<V>>, Error> {
        let id = (api.namespace().unwrap_or_default().into(), name.into());
        let changes = {
            let mut entries = self.entries.lock();
            let entry = entries.entry(id.clone()).or_insert_with(|| Entry {
                read: None,
                changes: 0,
                readers: Vec::with_capacity(1),
            });
            if let Err(index) = entry.readers.binary_search(reader) {
                entry.readers.insert(index, reader.clone());
            }
            match &entry.read {
                Some((at, found)) if at.elapsed() < self.max_age && Some(*at) >= not_before => {
                    return Ok(found.clone());
                }
                _ => entry.changes,
            }
        };

        let at = Instant::now();
        let found = requests::get(api, name).await?.map(|mut object| {
            object.meta_mut().managed_fields = None;
            on_read(&object);
            Arc::new((self.part)(object))
        });
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&id).filter(|it| it.changes == changes) {
            entry.read = Some((at, found.clone()));
        }
        Ok(found)
    }

    /// Drops the cached value of an object that was just written, without waiting for the watch.
    pub fn invalidate(&self, namespace: &str, name: &str) {
        let id = (namespace.to_owned(), name.to_owned());
        self.entries.lock().entry(id).and_modify(Entry::invalidate);
    }

    /// Drops the cached value of an object that changed, and requeues its readers.
    pub fn on_change<W: Resource>(&self, change: &Change<'_, W>, queue: &Queue) {
        let id = match change {
            Change::Applied(object) => (object.namespace().unwrap_or_default(), object.name_any()),
            Change::Deleted { namespace, name } => ((*namespace).to_owned(), (*name).to_owned()),
            Change::Listed => return,
        };
        if let Some(entry) = self.entries.lock().get_mut(&id) {
            entry.invalidate();
            for reader in &entry.readers {
                queue.requeue(reader, Cause::Routine);
            }
        }
    }

    /// Removes a reader, and the entries that have no other.
    pub fn forget(&self, reader: &Key) {
        self.entries.lock().retain(|_, entry| {
            if let Ok(index) = entry.readers.binary_search(reader) {
                entry.readers.remove(index);
            }
            !entry.readers.is_empty()
        });
    }
}

impl<V> Entry<V> {
    fn invalidate(&mut self) {
        self.read = None;
        self.changes += 1;
    }
}

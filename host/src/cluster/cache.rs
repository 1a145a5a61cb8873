//! Holds only the objects that somebody has read, and wakes their readers when they change.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Cause, Change, Error, Key, Queue};

/// A read-through cache of one kind. Of each object `T` it holds the part `V`.
pub struct Cache<T, V = T> {
    /// By namespace and name.
    entries: Mutex<BTreeMap<(String, String), Entry<V>>>,
    part: fn(T) -> V,
    /// The backstop for a watch that is broken, or that there is none of.
    max_age: Duration,
}

struct Entry<T> {
    reading: Option<Reading<T>>,
    /// Counts changes, so that a read which raced with one is not kept.
    changes: u64,
    /// Sorted. Most have one, for which a set would take ten times the room.
    readers: Vec<Key>,
}

struct Reading<T> {
    at: Instant,
    found: Option<Arc<T>>,
}

impl<T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned, V> Cache<T, V> {
    pub(super) fn watched(part: fn(T) -> V) -> Self {
        Self {
            entries: Mutex::default(),
            part,
            max_age: Duration::from_secs(3600),
        }
    }

    pub(super) fn unwatched(part: fn(T) -> V) -> Self {
        Self {
            max_age: Duration::from_secs(10),
            ..Self::watched(part)
        }
    }

    /// The object, or `None` if there is none. From now on `reader` is woken when it changes.
    ///
    /// What was read before `not_before` is read again.
    pub async fn get(
        &self,
        api: &Api<T>,
        name: &str,
        reader: &Key,
        not_before: Option<Instant>,
    ) -> Result<Option<Arc<V>>, Error> {
        let id = (
            api.namespace().unwrap_or_default().to_owned(),
            name.to_owned(),
        );
        let changes = {
            let mut entries = self.entries.lock();
            let entry = entries.entry(id.clone()).or_insert_with(|| Entry {
                reading: None,
                changes: 0,
                readers: Vec::with_capacity(1),
            });
            if let Err(place) = entry.readers.binary_search(reader) {
                entry.readers.insert(place, reader.clone());
            }
            match &entry.reading {
                Some(reading)
                    if reading.at.elapsed() < self.max_age && Some(reading.at) >= not_before =>
                {
                    return Ok(reading.found.clone());
                }
                _ => entry.changes,
            }
        };

        let at = Instant::now();
        let found = api
            .get_opt(name)
            .await
            .map_err(Error::attempting(format!("read {} {name}", T::kind(&()))))?;
        let found = found.map(|mut object| {
            object.meta_mut().managed_fields = None;
            Arc::new((self.part)(object))
        });
        if let Some(entry) = self
            .entries
            .lock()
            .get_mut(&id)
            .filter(|entry| entry.changes == changes)
        {
            entry.reading = Some(Reading {
                at,
                found: found.clone(),
            });
        }
        Ok(found)
    }

    /// Drops what is held of an object that we have just written, ahead of the watch.
    pub fn invalidate(&self, namespace: &str, name: &str) {
        if let Some(entry) = self
            .entries
            .lock()
            .get_mut(&(namespace.to_owned(), name.to_owned()))
        {
            entry.invalidate();
        }
    }

    pub(super) fn notice<W: Resource>(&self, change: &Change<'_, W>, queue: &Queue) {
        let id = match change {
            Change::Applied(object) => (object.namespace().unwrap_or_default(), object.name_any()),
            Change::Deleted { namespace, name } => ((*namespace).to_owned(), (*name).to_owned()),
            Change::Listed => return,
        };
        if let Some(entry) = self.entries.lock().get_mut(&id) {
            entry.invalidate();
            entry
                .readers
                .iter()
                .for_each(|reader| queue.requeue(reader, Cause::Routine));
        }
    }

    pub(super) fn forget(&self, reader: &Key) {
        self.entries.lock().retain(|_, entry| {
            if let Ok(place) = entry.readers.binary_search(reader) {
                entry.readers.remove(place);
            }
            !entry.readers.is_empty()
        });
    }
}

impl<T> Entry<T> {
    fn invalidate(&mut self) {
        self.reading = None;
        self.changes += 1;
    }
}

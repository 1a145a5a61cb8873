//! A watch that restarts itself, and reports the objects that were deleted while it was down.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch::Receiver;
use tokio::time::timeout;

/// An object of any kind, whether or not that kind is known at compile time.
pub trait Watchable: Resource + Clone + Debug + DeserializeOwned + Send + 'static {}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watchable for K {}

/// An object's parsed `managedFields` take about 10 kB, so the default page of 500 objects would
/// set the operator's peak memory.
const PAGE_SIZE: u32 = 100;

/// A change that a watch reports.
#[derive(Debug)]
pub enum Change<'a, K> {
    /// The object is new or has changed.
    Applied(&'a K),
    /// The object was deleted.
    Deleted {
        /// The object's namespace. Empty for a cluster-scoped kind.
        namespace: &'a str,
        /// The object's name.
        name: &'a str,
    },
    /// The initial list is complete. This is reported once.
    Listed,
}

/// Calls `on_change` for each change to the objects in these APIs. It stores only their names, and
/// never returns.
pub async fn watch<K: Watchable>(
    apis: impl IntoIterator<Item = Api<K>>,
    labels: Option<&str>,
    on_change: impl FnMut(Change<'_, K>),
) {
    watch_in_pages(apis, labels, PAGE_SIZE, on_change).await;
}

/// Like [`watch`], with a smaller page size for large objects.
pub async fn watch_in_pages<K: Watchable>(
    apis: impl IntoIterator<Item = Api<K>>,
    labels: Option<&str>,
    page_size: u32,
    mut on_change: impl FnMut(Change<'_, K>),
) {
    let config = watcher::Config {
        label_selector: labels.map(str::to_owned),
        page_size: Some(page_size),
        ..watcher::Config::default()
    };
    let mut paths = Vec::new();
    let streams = apis.into_iter().enumerate().map(|(index, api)| {
        paths.push(api.resource_url().to_owned());
        let events = watcher(api, config.clone()).default_backoff();
        events.map(move |event| (index, event)).boxed()
    });
    let mut events = futures::stream::select_all(streams);
    let mut watches = Vec::from_iter(events.iter().map(|_| Reported::default()));

    while let Some((index, event)) = events.next().await {
        let reported = &mut watches[index];
        match event {
            Ok(watcher::Event::Init) => reported.unlisted.append(&mut reported.present),
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                if reported.mark(&object) {
                    on_change(Change::Applied(&object));
                }
            }
            Ok(watcher::Event::Delete(object)) => {
                let id = id(&object);
                reported.present.remove(&id);
                on_change(deleted(&id));
            }
            Ok(watcher::Event::InitDone) => {
                for id in std::mem::take(&mut reported.unlisted).keys() {
                    on_change(deleted(id));
                }
                if !std::mem::replace(&mut reported.listed, true)
                    && watches.iter().all(|reported| reported.listed)
                {
                    on_change(Change::Listed);
                }
            }
            Err(error) => {
                tracing::warn!(path = paths[index], %error, "a watch failed and will start again")
            }
        }
    }
    std::future::pending().await
}

/// Waits until what a watch fills is listed. A large list may take any time, so this returns `false`
/// only once nothing has arrived for `patience`.
pub async fn until_listed<T>(
    filled: &mut Receiver<T>,
    patience: Duration,
    is_listed: impl Fn(&T) -> bool,
) -> bool {
    while !is_listed(&filled.borrow_and_update()) {
        if !matches!(timeout(patience, filled.changed()).await, Ok(Ok(()))) {
            return false;
        }
    }
    true
}

/// The objects that one watch has reported: `namespace/name`, and a hash of the last reported
/// version.
#[derive(Default)]
struct Reported {
    present: BTreeMap<Box<str>, u64>,
    /// The objects that a list in progress has not returned yet. Any left at its end were deleted.
    unlisted: BTreeMap<Box<str>, u64>,
    hasher: RandomState,
    listed: bool,
}

impl Reported {
    /// Marks the object as present. Returns whether this version has not been reported yet.
    fn mark(&mut self, object: &impl Resource) -> bool {
        let id = id(object);
        let version = self.hasher.hash_one(&object.meta().resource_version);
        let listed_before = self.unlisted.remove(&id);
        self.present.insert(id, version).or(listed_before) != Some(version)
    }
}

fn id(object: &impl Resource) -> Box<str> {
    let namespace = object.namespace().unwrap_or_default();
    format!("{namespace}/{}", object.name_any()).into()
}

fn deleted<K>(id: &str) -> Change<'_, K> {
    let (namespace, name) = id.split_once('/').unwrap_or_default();
    Change::Deleted { namespace, name }
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch::Sender;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_list_may_take_longer_than_the_patience_unless_it_stands_still() {
        let (objects, minute) = (Sender::new(0), Duration::from_mins(1));
        let mut filled = objects.subscribe();
        let listing = async {
            for _ in 0..10 {
                tokio::time::sleep(minute / 2).await;
                objects.send_modify(|count| *count += 1);
            }
        };

        let waiting = until_listed(&mut filled, minute, |count| *count == 10);

        assert!(tokio::join!(waiting, listing).0);
        assert!(!until_listed(&mut filled, minute, |count| *count == 11).await);
    }
}

//! A watch that never ends, and reports what was deleted while it was broken.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

/// Parsed, an object's `managedFields` take about 10 kB. The usual 500 would set the peak of memory.
const PAGE_SIZE: u32 = 100;

/// What a watch saw.
#[derive(Debug)]
pub enum Change<'a, K> {
    /// The object is new or has changed.
    Applied(&'a K),
    /// The object is gone.
    Deleted {
        /// Its namespace, or nothing for a kind that has none.
        namespace: &'a str,
        /// Its name.
        name: &'a str,
    },
    /// Every object that there was at the start has been reported. This comes once.
    Listed,
}

/// Calls `notice` for each change to what these APIs hold. It holds only names, and never returns.
pub async fn watch<K>(
    apis: impl IntoIterator<Item = Api<K>>,
    labels: Option<&str>,
    notice: impl FnMut(Change<'_, K>),
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watch_in_pages(apis, labels, PAGE_SIZE, notice).await;
}

/// [`watch`], for objects so large that fewer should be listed at once.
pub async fn watch_in_pages<K>(
    apis: impl IntoIterator<Item = Api<K>>,
    labels: Option<&str>,
    page_size: u32,
    mut notice: impl FnMut(Change<'_, K>),
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config {
        label_selector: labels.map(str::to_owned),
        page_size: Some(page_size),
        ..watcher::Config::default()
    };
    let streams: Vec<_> = (apis.into_iter().enumerate())
        .map(|(index, api)| {
            watcher(api, config.clone())
                .default_backoff()
                .map(move |event| (index, event))
                .boxed()
        })
        .collect();
    let mut rolls: Vec<Roll> = streams.iter().map(|_| Roll::default()).collect();
    let mut events = futures::stream::select_all(streams);

    while let Some((index, event)) = events.next().await {
        let roll = &mut rolls[index];
        match event {
            Ok(watcher::Event::Init) => roll.begin(),
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                if roll.mark(&object) {
                    notice(Change::Applied(&object));
                }
            }
            Ok(watcher::Event::Delete(object)) => {
                let id = id(&object);
                roll.present.remove(&id);
                notice(deleted(&id));
            }
            Ok(watcher::Event::InitDone) => {
                std::mem::take(&mut roll.unanswered)
                    .keys()
                    .for_each(|id| notice(deleted(id)));
                if !std::mem::replace(&mut roll.listed, true)
                    && rolls.iter().all(|roll| roll.listed)
                {
                    notice(Change::Listed);
                }
            }
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), %error, "a watch failed and will start again")
            }
        }
    }
    std::future::pending().await
}

/// A roll call: `namespace/name`, with a hash of the version that was last reported.
#[derive(Default)]
struct Roll {
    present: BTreeMap<Box<str>, u64>,
    /// Those that a listing in progress has not come to yet.
    unanswered: BTreeMap<Box<str>, u64>,
    hasher: RandomState,
    listed: bool,
}

impl Roll {
    fn begin(&mut self) {
        self.unanswered.append(&mut self.present);
    }

    /// Marks the object present. Returns whether this version of it is news.
    fn mark(&mut self, object: &impl Resource) -> bool {
        let id = id(object);
        let version = self.hasher.hash_one(&object.meta().resource_version);
        let listed_before = self.unanswered.remove(&id);
        self.present.insert(id, version).or(listed_before) != Some(version)
    }
}

fn id(object: &impl Resource) -> Box<str> {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
    .into()
}

fn deleted<K>(id: &str) -> Change<'_, K> {
    let (namespace, name) = id.split_once('/').unwrap_or_default();
    Change::Deleted { namespace, name }
}

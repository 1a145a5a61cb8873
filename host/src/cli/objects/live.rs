//! A view of some objects that a watch keeps up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use runwarden_sdk::Kind;
use tokio::time::{Instant, timeout_at};

use super::item::Item;
use super::session::Session;
use crate::cluster::{Error, status_code};

/// How long changes are gathered before they are shown.
const BEAT: Duration = Duration::from_millis(250);

pub struct Live {
    /// By UID.
    items: BTreeMap<String, Item>,
    /// When only some objects matter, their UIDs.
    only: Option<BTreeSet<String>>,
    /// The UIDs that a listing in progress has come to, by kind.
    listed: BTreeMap<Kind, BTreeSet<String>>,
    events: SelectAll<BoxStream<'static, (Kind, watcher::Result<Event<DynamicObject>>)>>,
    /// Why the view may be behind.
    pub trouble: Option<String>,
}

impl Live {
    /// These objects, and no later one with the same name.
    pub fn of(session: &Session, items: &[Item]) -> Self {
        let kinds: BTreeSet<_> = items.iter().map(|item| item.kind).collect();
        let mut config = watcher::Config::default();
        if let [item] = items {
            config = config.fields(&format!("metadata.name={}", item.name));
        }
        Self {
            only: Some(items.iter().map(|item| item.uid.clone()).collect()),
            ..Self::new(session, items, kinds, &config)
        }
    }

    /// Whatever `config` selects of these kinds, beginning with `items`.
    pub fn new(
        session: &Session,
        items: &[Item],
        kinds: impl IntoIterator<Item = Kind>,
        config: &watcher::Config,
    ) -> Self {
        let events = kinds.into_iter().map(|kind| {
            let api = session.api(kind, session.namespace.as_deref());
            let events = watcher(api, config.clone()).default_backoff();
            events.map(move |event| (kind, event)).boxed()
        });
        Self {
            items: (items.iter().map(|item| (item.uid.clone(), item.clone()))).collect(),
            only: None,
            listed: BTreeMap::new(),
            events: events.collect(),
            trouble: None,
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    pub fn get(&self, uid: &str) -> Option<&Item> {
        self.items.get(uid)
    }

    /// Takes in a moment's changes. An outage is outlasted, and a lack of rights is not.
    pub async fn beat(&mut self) -> Result<()> {
        let end = Instant::now() + BEAT;
        while let Ok(Some((kind, event))) = timeout_at(end, self.events.next()).await {
            match event {
                Ok(event) => self.take(kind, event),
                Err(
                    watcher::Error::InitialListFailed(error)
                    | watcher::Error::WatchStartFailed(error),
                ) => {
                    let refused = matches!(status_code(&error), Some(401 | 403));
                    let error = Error::attempting(format!("watch {kind}s"))(error);
                    if refused {
                        return Err(error.into());
                    }
                    self.trouble = Some("cannot reach the cluster; still trying".to_owned());
                }
                // A watch that merely broke off starts again.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, kind: Kind, event: Event<DynamicObject>) {
        match event {
            // This comes before the request, so it proves nothing about the connection.
            Event::Init => return drop(self.listed.remove(&kind)),
            Event::InitApply(object) | Event::Apply(object) => {
                let item = Item::new(kind, object);
                if (self.only.as_ref()).is_none_or(|only| only.contains(&item.uid)) {
                    (self.listed.entry(kind).or_default()).insert(item.uid.clone());
                    self.items.insert(item.uid.clone(), item);
                }
            }
            Event::Delete(object) => {
                self.items.remove(&object.metadata.uid.unwrap_or_default());
            }
            Event::InitDone => {
                let listed = self.listed.remove(&kind).unwrap_or_default();
                (self.items).retain(|uid, item| item.kind != kind || listed.contains(uid));
            }
        }
        self.trouble = None;
    }
}

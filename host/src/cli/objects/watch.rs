//! Keeps a set of objects up to date by watching them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{Instant, timeout_at};

use super::session::Session;
use crate::cluster::{Error, status_code};
use crate::view::{Kind, Object};

/// How long changes are gathered before they are shown.
const INTERVAL: Duration = Duration::from_millis(250);

type Change = watcher::Result<Event<DynamicObject>>;

pub struct Watch {
    /// By UID.
    objects: BTreeMap<String, Arc<Object>>,
    /// When only some objects matter, their UIDs.
    only: Option<BTreeSet<String>>,
    /// The UIDs that a listing in progress has returned so far, by kind.
    listed: BTreeMap<&'static str, BTreeSet<String>>,
    events: SelectAll<BoxStream<'static, (&'static Kind, Change)>>,
    /// Why the objects may be out of date.
    pub error: Option<String>,
}

impl Watch {
    /// Watches these objects, and no later object with the same name.
    pub fn of(session: &Session, objects: &[Object]) -> Self {
        let is_wanted = |kind: &&Kind| objects.iter().any(|object| object.kind == *kind);
        let kinds = Kind::all().iter().filter(is_wanted);
        let mut config = watcher::Config::default();
        if let [object] = objects {
            config = config.fields(&format!("metadata.name={}", object.name));
        }
        Self {
            only: Some(objects.iter().map(|object| object.uid.clone()).collect()),
            ..Self::new(session, objects, kinds, &config)
        }
    }

    /// Watches whatever `config` selects of these kinds, beginning with `objects`.
    pub fn new(
        session: &Session,
        objects: &[Object],
        kinds: impl IntoIterator<Item = &'static Kind>,
        config: &watcher::Config,
    ) -> Self {
        let events = kinds.into_iter().map(|kind| {
            let api = session.api(kind, session.namespace.as_deref());
            let events = watcher(api, config.clone()).default_backoff();
            events.map(move |event| (kind, event)).boxed()
        });
        Self {
            objects: (objects
                .iter()
                .map(|object| (object.uid.clone(), Arc::new(object.clone()))))
            .collect(),
            only: None,
            listed: BTreeMap::new(),
            events: events.collect(),
            error: None,
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Arc::as_ref)
    }

    /// The objects as they are now.
    pub fn snapshot(&self) -> Vec<Arc<Object>> {
        self.objects.values().cloned().collect()
    }

    pub fn get(&self, uid: &str) -> Option<&Object> {
        self.objects.get(uid).map(Arc::as_ref)
    }

    /// Applies the changes of the next [`INTERVAL`]. A refusal is an error, but an outage is not.
    pub async fn update(&mut self) -> Result<()> {
        let end = Instant::now() + INTERVAL;
        while let Ok(Some((kind, event))) = timeout_at(end, self.events.next()).await {
            match event {
                Ok(event) => self.apply(kind, event),
                Err(
                    watcher::Error::InitialListFailed(error)
                    | watcher::Error::WatchStartFailed(error),
                ) => {
                    let refused = matches!(status_code(&error), Some(401 | 403));
                    let error = Error::attempting(format!("watch {}s", kind.name()))(error);
                    if refused {
                        return Err(error.into());
                    }
                    self.error = Some("cannot reach the cluster; still trying".to_owned());
                }
                // The watcher restarts a watch that was interrupted.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn apply(&mut self, kind: &'static Kind, event: Event<DynamicObject>) {
        match event {
            // `Init` is emitted before the list request is sent, so it does not show that the
            // connection works.
            Event::Init => return drop(self.listed.remove(kind.name())),
            Event::InitApply(object) | Event::Apply(object) => {
                let object = Object::new(kind, object);
                if (self.only.as_ref()).is_none_or(|only| only.contains(&object.uid)) {
                    (self.listed.entry(kind.name()).or_default()).insert(object.uid.clone());
                    self.objects.insert(object.uid.clone(), Arc::new(object));
                }
            }
            Event::Delete(object) => {
                self.objects
                    .remove(&object.metadata.uid.unwrap_or_default());
            }
            Event::InitDone => {
                let listed = self.listed.remove(kind.name()).unwrap_or_default();
                (self.objects).retain(|uid, object| object.kind != kind || listed.contains(uid));
            }
        }
        self.error = None;
    }
}

//! How every object stands, from a watch of their status.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, Sender};

use super::notice::Standing;
use crate::cluster::{Change, Key, watch};
use crate::controller::Shared;
use crate::view::{Kind, Object};

#[derive(Default)]
pub struct Fleet {
    objects: Mutex<BTreeMap<Key, Arc<Standing>>>,
    /// Whether every kind has been listed. It is marked as changed whenever an object is.
    is_complete: Sender<bool>,
}

impl Fleet {
    pub fn subscribe(&self) -> Receiver<bool> {
        self.is_complete.subscribe()
    }

    /// The objects of one namespace, or of all.
    pub fn of(&self, namespace: Option<&str>) -> Vec<(Key, Arc<Standing>)> {
        let objects = self.objects.lock();
        let theirs = (objects.iter()).filter(|(_, it)| namespace.is_none_or(|n| n == it.namespace));
        theirs.map(|(key, it)| (key.clone(), it.clone())).collect()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Standing>> {
        self.objects.lock().get(key).cloned()
    }

    /// Watches this shard's objects of these kinds. Never returns.
    pub async fn follow(&self, shared: &Shared, kinds: &[&str]) {
        let (cluster, unlisted) = (&shared.cluster, &Mutex::new(kinds.len()));
        let served = Kind::all()
            .iter()
            .filter(|kind| kinds.contains(&kind.name()));
        let watches = served.map(|kind| {
            let apis = cluster.served_as(&kind.resource);
            watch(apis, shared.selector.as_deref(), move |change| {
                *unlisted.lock() -= usize::from(matches!(change, Change::Listed));
                if self.apply(kind, &change) {
                    self.is_complete.send_replace(*unlisted.lock() == 0);
                }
            })
        });
        join_all(watches).await;
    }

    /// Returns whether anything has changed.
    fn apply(&self, kind: &'static Kind, change: &Change<'_, DynamicObject>) -> bool {
        match *change {
            Change::Applied(object) => {
                let now = Arc::new(Standing::of(&Object::new(kind, object.clone())));
                let key = Key::of(kind.name(), &object.metadata);
                self.objects.lock().insert(key, now.clone()) != Some(now)
            }
            Change::Deleted { namespace, name } => {
                let key = Key::new(kind.name(), namespace, name);
                self.objects.lock().remove(&key).is_some()
            }
            Change::Listed => true,
        }
    }
}

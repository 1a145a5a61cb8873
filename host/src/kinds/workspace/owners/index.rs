//! The claims of every Workspace in the served namespaces, whichever shard it is in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::watch::Sender;

use super::claim::{Claim, Claimant};
use crate::api::workspace::Workspace;
use crate::cluster::{Cause, Change, Cluster, Handle, Key, watch};
use crate::hcp::Error;
use crate::lifecycle::{Condition, Reason};

/// Longer than a broken watch waits before it starts again.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

/// Who claims which workspace, as a watch last showed it.
pub struct Index {
    cluster: Arc<Cluster>,
    table: Sender<Table>,
}

#[derive(Default)]
struct Table {
    /// Each object's `resourceVersion`, and its claim.
    objects: BTreeMap<Key, (Option<u64>, Option<Claim>)>,
    /// By a workspace's id, and by its full name.
    claimants: BTreeMap<String, BTreeSet<Key>>,
    listed: bool,
}

impl Index {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            table: Sender::default(),
        }
    }

    /// Keeps the index current, and requeues an object when a competing claim appears or goes. Never returns.
    pub async fn watch(&self) {
        watch(self.cluster.served::<Claimant>(), None, |change| {
            self.table.send_modify(|table| {
                let affected = match change {
                    Change::Applied(object) => table.insert(object, &self.cluster.installation),
                    Change::Deleted { namespace, name } => {
                        table.remove(&Key::new("Workspace", namespace, name))
                    }
                    Change::Listed => return table.listed = true,
                };
                for key in affected.iter().filter(|_| table.listed) {
                    self.cluster.queue.requeue(key, Cause::Progress);
                }
            });
        })
        .await;
    }

    /// Waits until the index shows the object's own claim, and with it every claim made before.
    pub async fn catch_up(&self, handle: &Handle<Workspace>) -> Result<Option<Claim>, Error> {
        let own = Claimant::from(handle.object());
        let (at, claim) = (version(&own), own.claim(&self.cluster.installation));
        let mut table = self.table.subscribe();
        let caught_up = table.wait_for(|table| {
            let known = table.objects.get(&handle.key).filter(|_| table.listed);
            known.is_some_and(|known| known.1 == claim || known.0 > at)
        });
        if tokio::time::timeout(CATCH_UP_TIMEOUT, caught_up)
            .await
            .is_err()
        {
            let message = "The watch on Workspaces is behind, so it is not known whether another object has this workspace.";
            return Err(Condition::reconciling(Reason::KubernetesError, message).into());
        }
        Ok(claim)
    }

    /// The claims of other objects than `own` that give this id or this full name.
    pub fn others(&self, workspace: &str, own: &Key) -> Vec<Claim> {
        let table = self.table.borrow();
        let keys = table.claimants.get(workspace).into_iter().flatten();
        keys.filter(|key| *key != own)
            .filter_map(|key| table.objects.get(key)?.1.clone())
            .collect()
    }

    /// The claim of one object.
    pub fn get(&self, key: &Key) -> Option<Claim> {
        self.table.borrow().objects.get(key)?.1.clone()
    }
}

impl Table {
    /// Returns the other objects that the change concerns.
    fn insert(&mut self, object: &Claimant, installation: &str) -> BTreeSet<Key> {
        let key = Key::of("Workspace", kube::Resource::meta(object));
        let claim = object.claim(installation);
        let mut affected = BTreeSet::new();
        if self.objects.get(&key).is_none_or(|known| known.1 != claim) {
            affected = self.remove(&key);
            for workspace in claim.iter().flat_map(workspaces) {
                let claimants = self.claimants.entry(workspace.clone()).or_default();
                affected.extend(claimants.iter().cloned());
                claimants.insert(key.clone());
            }
        }
        self.objects.insert(key, (version(object), claim));
        affected
    }

    /// Returns the other objects that the change concerns.
    fn remove(&mut self, key: &Key) -> BTreeSet<Key> {
        let claim = self.objects.remove(key).and_then(|known| known.1);
        let mut affected = BTreeSet::new();
        for workspace in claim.iter().flat_map(workspaces) {
            let mut claimants = self.claimants.remove(workspace).unwrap_or_default();
            claimants.remove(key);
            affected.extend(claimants.iter().cloned());
            if !claimants.is_empty() {
                self.claimants.insert(workspace.clone(), claimants);
            }
        }
        affected
    }
}

fn workspaces(claim: &Claim) -> impl Iterator<Item = &String> {
    claim.id.iter().chain([&claim.name])
}

fn version(object: &Claimant) -> Option<u64> {
    object.resource_version()?.parse().ok()
}

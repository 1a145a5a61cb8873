//! The claims of every object of a kind in the served namespaces, whichever shard it is in.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::watch::Sender;
use tokio::time::timeout;

use super::Claim;
use crate::cluster::{Cause, Change, Cluster, Key, Namespaced, Readable, until_listed, watch};
use crate::hcp::Error;
use crate::lifecycle::{Condition, Reason};

/// Longer than a broken watch waits before it starts again.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

/// An object that can make a claim, or the part of one that its claim is made from.
pub trait Claiming: Namespaced + Readable + Send + Sync + 'static {
    /// The kind, such as `Workspace`.
    const KIND_NAME: &'static str;

    /// `None` for an object that is being deleted and no longer needs what it claimed.
    fn claim(&self, installation: &str) -> Option<Claim>;
}

/// Who claims what, as a watch last showed it.
pub struct Index<K> {
    cluster: Arc<Cluster>,
    table: Sender<Table>,
    kind: PhantomData<K>,
}

#[derive(Default)]
struct Table {
    /// Each object's `resourceVersion`, and its claim.
    objects: BTreeMap<Key, (Option<u64>, Option<Claim>)>,
    /// Each claimant beside the id of what it claims, and again beside that one's full name.
    claimants: BTreeSet<(String, Key)>,
    listed: bool,
}

impl<K: Claiming> Index<K> {
    /// An index that is empty until [`Index::watch`] runs.
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            table: Sender::default(),
            kind: PhantomData,
        }
    }

    /// Keeps the index current, and requeues an object when a competing claim appears or goes. Never returns.
    pub async fn watch(&self) {
        self.watch_and(|_, _| ()).await;
    }

    /// Like [`Index::watch`], and calls `also` with each change.
    pub async fn watch_and(&self, also: impl Fn(&Cluster, &Change<'_, K>)) {
        watch(self.cluster.served::<K>(), None, |change| {
            also(&self.cluster, &change);
            self.table.send_modify(|table| {
                let affected = match change {
                    Change::Applied(object) => table.insert(object, &self.cluster.installation),
                    Change::Deleted { namespace, name } => {
                        table.remove(&Key::new(K::KIND_NAME, namespace, name))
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
    pub async fn catch_up(&self, own: &K) -> Result<Option<Claim>, Error> {
        let key = Key::of(K::KIND_NAME, own.meta());
        let (at, claim) = (version(own), own.claim(&self.cluster.installation));
        let mut table = self.table.subscribe();
        let is_listed = until_listed(&mut table, CATCH_UP_TIMEOUT, |table| table.listed).await;
        let caught_up = table.wait_for(|table| {
            let known = table.objects.get(&key);
            known.is_some_and(|known| known.1 == claim || known.0 > at)
        });
        if !is_listed || timeout(CATCH_UP_TIMEOUT, caught_up).await.is_err() {
            let message = format!(
                "The watch on {}s is behind, so it is not known whether another object has this {}.",
                K::KIND_NAME,
                K::KIND_NAME.to_lowercase()
            );
            return Err(Condition::reconciling(Reason::KubernetesError, message).into());
        }
        Ok(claim)
    }

    /// The claims of other objects than `own` that give this id or this full name.
    pub fn others(&self, id_or_name: &str, own: &Key) -> Vec<Claim> {
        let table = self.table.borrow();
        (table.claimants_of(id_or_name))
            .filter(|key| *key != own)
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
    fn insert<K: Claiming>(&mut self, object: &K, installation: &str) -> BTreeSet<Key> {
        let key = Key::of(K::KIND_NAME, object.meta());
        let claim = object.claim(installation);
        let mut affected = BTreeSet::new();
        if self.objects.get(&key).is_none_or(|known| known.1 != claim) {
            affected = self.remove(&key);
            for claimed in claim.iter().flat_map(id_and_name) {
                affected.extend(self.claimants_of(claimed).cloned());
                self.claimants.insert((claimed.clone(), key.clone()));
            }
        }
        self.objects.insert(key, (version(object), claim));
        affected
    }

    /// Returns the other objects that the change concerns.
    fn remove(&mut self, key: &Key) -> BTreeSet<Key> {
        let claim = self.objects.remove(key).and_then(|known| known.1);
        let mut affected = BTreeSet::new();
        for claimed in claim.iter().flat_map(id_and_name) {
            self.claimants.remove(&(claimed.clone(), key.clone()));
            affected.extend(self.claimants_of(claimed).cloned());
        }
        affected
    }

    fn claimants_of(&self, claimed: &str) -> impl Iterator<Item = &Key> {
        (self
            .claimants
            .range((claimed.to_owned(), Key::new("", "", ""))..))
        .take_while(move |(it, _)| it == claimed)
        .map(|(_, key)| key)
    }
}

fn id_and_name(claim: &Claim) -> impl Iterator<Item = &String> {
    claim.id.iter().chain([&claim.name])
}

fn version(object: &impl Claiming) -> Option<u64> {
    object.resource_version()?.parse().ok()
}

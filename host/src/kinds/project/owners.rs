//! One project has one owner. Every operator ranks the same claims in the same way, so no lock is needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::watch::Sender;

use super::claim::{self, Claim};
use crate::api::Managed;
use crate::api::project::{LINK, Project};
use crate::cluster::{Cause, Change, Cluster, Handle, Key, watch};
use crate::hcp::Error;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// Longer than a broken watch waits before it starts again.
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);

/// The claims of every Project in the served namespaces, including paused ones and other shards'.
pub struct Owners {
    cluster: Arc<Cluster>,
    index: Sender<Index>,
}

#[derive(Default)]
struct Index {
    /// Each object's `resourceVersion`, and its claim.
    objects: BTreeMap<Key, (Option<u64>, Option<Claim>)>,
    listed: bool,
}

impl Owners {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let index = Sender::default();
        Self { cluster, index }
    }

    /// Keeps the index current. Never returns.
    pub async fn follow(&self) {
        let on_change = |change: Change<'_, Project>| {
            self.index.send_modify(|index| self.update(index, change));
        };
        watch(self.cluster.served::<Project>(), None, on_change).await;
    }

    /// Fails with [`Reason::AlreadyOwned`] if the object is linked to another object's project.
    pub async fn check(&self, handle: &Handle<Project>) -> Result<(), Error> {
        match claim::linked_id(handle.object(), &self.cluster.installation) {
            Some(id) => self.check_taking(handle, &id).await,
            None => Ok(()),
        }
    }

    /// Fails with [`Reason::AlreadyOwned`] unless the object may have the project with this id.
    pub async fn check_taking(&self, handle: &Handle<Project>, id: &str) -> Result<(), Error> {
        let own = self.catch_up(handle).await?.filter(|own| own.holds(id));
        let wins = |other: &Claim| {
            other.holds(id) && own.as_ref().is_none_or(|own| other.rank() < own.rank())
        };
        if let Some(owner) = self.best_other(&handle.key, wins) {
            let message = format!("{owner} already manages project {id}.");
            return Err(Error::stalled(Reason::AlreadyOwned, message));
        }
        // The original may be in a namespace or a cluster that this operator cannot see.
        let Some(original) = claim::original(handle.object(), id) else {
            return Ok(());
        };
        let message = format!(
            "This object is a copy of {}, which managed project {id}. If that object is gone, remove \
             the annotation `{LINK}` from this one. Deleting this object touches nothing.",
            printable(&original.to_string(), 330)
        );
        Err(Condition::stalled(Reason::AlreadyOwned, message).into())
    }

    /// An object that is not being deleted and that wants this object's project, as after a rename.
    pub async fn successor(&self, handle: &Handle<Project>) -> Result<Option<Key>, Error> {
        let own = self.catch_up(handle).await?;
        let wants_it = |other: &Claim| own.as_ref().is_some_and(|own| own.overlaps(other));
        Ok(self.best_other(&handle.key, |other| !other.deleting && wants_it(other)))
    }

    /// Waits until the index shows the object's own claim, and therefore every earlier claim.
    async fn catch_up(&self, handle: &Handle<Project>) -> Result<Option<Claim>, Error> {
        let (version, claim) = self.entry(handle.object());
        let mut index = self.index.subscribe();
        let caught_up = index.wait_for(|index| {
            let known = index.objects.get(&handle.key).filter(|_| index.listed);
            known.is_some_and(|known| known.1 == claim || known.0 > version)
        });
        if (tokio::time::timeout(WATCH_TIMEOUT, caught_up).await).is_err() {
            let message = "The watch on Projects is behind, so the operator cannot tell whether another object has this project.";
            return Err(Condition::reconciling(Reason::KubernetesError, message).into());
        }
        Ok(claim)
    }

    fn best_other(&self, own: &Key, matches: impl Fn(&Claim) -> bool) -> Option<Key> {
        let index = self.index.borrow();
        let others = index.claims().filter(|it| it.key != *own && matches(it));
        Some(others.min_by_key(|claim| claim.rank())?.key.clone())
    }

    /// Records a change, and requeues the objects for which a rival has come or gone.
    fn update(&self, index: &mut Index, change: Change<'_, Project>) {
        let (before, after) = match change {
            Change::Applied(object) => {
                let (key, entry) = (Key::of(Project::KIND, &object.metadata), self.entry(object));
                (index.objects.insert(key, entry.clone()), entry.1)
            }
            Change::Deleted { namespace, name } => {
                let key = Key::new(Project::KIND, namespace, name);
                (index.objects.remove(&key), None)
            }
            Change::Listed => return index.listed = true,
        };
        let before = before.and_then(|entry| entry.1);
        if !index.listed || before == after {
            return;
        }
        for changed in before.iter().chain(&after) {
            let is_rival = |other: &&Claim| other.key != changed.key && other.overlaps(changed);
            for rival in index.claims().filter(is_rival) {
                self.cluster.queue.requeue(&rival.key, Cause::Progress);
            }
        }
    }

    fn entry(&self, object: &Project) -> (Option<u64>, Option<Claim>) {
        let version = object.resource_version().and_then(|it| it.parse().ok());
        (version, Claim::of(object, &self.cluster.installation))
    }
}

impl Index {
    fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.objects.values().filter_map(|entry| entry.1.as_ref())
    }
}

//! One thing has one owner. Every operator ranks the same claims in the same way, so no lock is needed.

use std::sync::Arc;

use super::{Claim, Claiming, Index};
use crate::api::Managed;
use crate::cluster::{Cluster, Handle, Key};
use crate::hcp::Error;
use crate::lifecycle::Reason;

/// The claims of every object of a kind in the served namespaces, including paused ones and other shards'.
pub struct Owners<K> {
    /// The kind's reconciler must keep it current.
    pub index: Index<K>,
    /// What they claim, such as `project`.
    noun: &'static str,
}

impl<K: Claiming + Managed> Owners<K> {
    /// The owners of things that are called `noun`.
    pub fn new(cluster: Arc<Cluster>, noun: &'static str) -> Self {
        let index = Index::new(cluster);
        Self { index, noun }
    }

    /// Fails with [`Reason::AlreadyOwned`] unless the object may have the thing with this id.
    pub async fn check(&self, handle: &Handle<K>, id: &str) -> Result<(), Error> {
        let own = self.index.catch_up(handle.object()).await?;
        let own = own.filter(|own| own.holds(id));
        let wins = |other: &Claim| {
            other.holds(id) && own.iter().all(|own| other.rank(None) < own.rank(None))
        };
        match best(self.index.others(id, &handle.key).into_iter().filter(wins)) {
            Some(owner) => {
                let message = format!("{owner} already manages {} {id}.", self.noun);
                Err(Error::stalled(Reason::AlreadyOwned, message))
            }
            None => Ok(()),
        }
    }

    /// An object that is not being deleted and that wants what this object has, as after a rename.
    pub async fn successor(&self, handle: &Handle<K>) -> Result<Option<Key>, Error> {
        let Some(own) = self.index.catch_up(handle.object()).await? else {
            return Ok(None);
        };
        let others =
            (own.id.iter().chain([&own.name])).flat_map(|it| self.index.others(it, &own.key));
        Ok(best(
            others.filter(|other| !other.deleting && overlap(&own, other)),
        ))
    }
}

/// Whether two claims may be to the same thing.
fn overlap(one: &Claim, other: &Claim) -> bool {
    match (&one.id, &other.id) {
        (Some(one), Some(other)) => one == other,
        _ => one.name == other.name,
    }
}

fn best(claims: impl Iterator<Item = Claim>) -> Option<Key> {
    let best = claims.min_by(|one, other| one.rank(None).cmp(&other.rank(None)));
    best.map(|claim| claim.key)
}

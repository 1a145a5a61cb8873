//! One project has one owner. Every operator ranks the same claims in the same way, so no lock is needed.

use std::sync::Arc;

use super::claim;
use crate::api::project::{LINK, Project};
use crate::cluster::{Cluster, Handle, Key};
use crate::hcp::Error;
use crate::hcp::claims::{Claim, Index};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// The claims of every Project in the served namespaces, including paused ones and other shards'.
pub struct Owners {
    index: Index<Project>,
}

impl Owners {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let index = Index::new(cluster);
        Self { index }
    }

    /// Keeps the index current. Never returns.
    pub async fn follow(&self) {
        self.index.watch().await;
    }

    /// Fails with [`Reason::AlreadyOwned`] if the object is linked to another object's project.
    pub async fn check(&self, handle: &Handle<Project>) -> Result<(), Error> {
        match claim::linked_id(handle.object(), &handle.cluster.installation) {
            Some(id) => self.check_taking(handle, &id).await,
            None => Ok(()),
        }
    }

    /// Fails with [`Reason::AlreadyOwned`] unless the object may have the project with this id.
    pub async fn check_taking(&self, handle: &Handle<Project>, id: &str) -> Result<(), Error> {
        let own = self.index.catch_up(handle.object()).await?;
        let own = own.filter(|own| own.holds(id));
        let wins = |other: &Claim| {
            other.holds(id)
                && own
                    .as_ref()
                    .is_none_or(|own| other.rank(None) < own.rank(None))
        };
        if let Some(owner) = best(self.index.others(id, &handle.key).into_iter().filter(wins)) {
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
        let Some(own) = self.index.catch_up(handle.object()).await? else {
            return Ok(None);
        };
        let others =
            (own.id.iter().chain([&own.name])).flat_map(|it| self.index.others(it, &own.key));
        Ok(best(others.filter(|other| {
            !other.deleting && claim::overlap(&own, other)
        })))
    }
}

fn best(claims: impl Iterator<Item = Claim>) -> Option<Key> {
    let best = claims.min_by(|one, other| one.rank(None).cmp(&other.rank(None)));
    best.map(|claim| claim.key)
}

//! One workspace has one owner. Every operator ranks the same claims in the same way, so no lock is needed.

mod claim;
mod index;

use std::sync::Arc;

use self::claim::{Basis, Claim, Claimant, full_name};
use self::index::Index;
use super::identity::{Identity, Link};
use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::WORKSPACE;
use crate::cluster::{self, Cluster, Handle, Key, status_code};
use crate::hcp::Error as Trouble;
use crate::hcp::Sessions;
use crate::hcp::client::Request;
use crate::hcp::resources::{Attributes, Snapshot};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// Knows which object has which workspace.
pub struct Owners {
    index: Index,
}

/// Whether an object that once had a workspace still has it.
pub enum Tenure {
    Lasts,
    Ended,
    /// The object is in another installation, or in a namespace that the operator may not read.
    Unknown,
}

impl Owners {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            index: Index::new(cluster),
        }
    }

    /// Follows every object's claim. Never returns.
    pub async fn follow(&self) {
        self.index.follow().await;
    }

    /// Fails with [`Reason::AlreadyOwned`] if the workspace in the object's status or link is another's.
    pub async fn check(
        &self,
        handle: &Handle<Workspace>,
        sessions: &Sessions,
    ) -> Result<(), Trouble> {
        // The owner may have gone in the same moment, and must not leave its workspace to a deletion.
        let kept_out = (handle.status.lifecycle.common.condition("Stalled"))
            .filter(|it| it.is_true() && it.reason == Reason::AlreadyOwned.as_str());
        if let Some(condition) = kept_out.filter(|_| handle.is_deleting()) {
            return Err(Trouble::Condition(Condition::stalled(
                Reason::AlreadyOwned,
                &condition.message,
            )));
        }
        let own = self.index.catch_up(handle).await?;
        let Some((own, id)) = (own.as_ref())
            .filter(|own| own.basis <= Basis::Link)
            .and_then(|own| Some((own, own.id.as_deref()?)))
        else {
            return Ok(());
        };
        let rivals = self.index.others(id, &own.key);
        let marker_matters = match rivals.iter().map(|rival| rival.basis).min() {
            Some(best) if best <= own.basis => best == own.basis,
            _ => own.basis == Basis::Link && !handle.cluster.namespaces.is_empty(),
        };
        let marked = match marker_matters {
            true => read_marker(handle, sessions, id).await?,
            false => None,
        };
        prevails(own, &rivals, id, marked.as_ref())?;

        // A copy betrays its original, which may be in a namespace that another operator serves.
        let original = match own.basis {
            Basis::Status => link(handle)
                .filter(|link| link.id == id)
                .map(|link| link.owner),
            Basis::Link => marked,
            _ => None,
        };
        match original
            .filter(|it| it.installation == handle.cluster.installation && it.key != own.key)
        {
            Some(original) if !is_served(handle, &original.key) => {
                self.check_original(handle, &original, id).await
            }
            _ => Ok(()),
        }
    }

    /// The same for a workspace that the object is about to adopt, or has found by its marker.
    pub async fn check_taking(
        &self,
        handle: &Handle<Workspace>,
        id: &str,
        marked: Option<&Identity>,
    ) -> Result<(), Trouble> {
        let rivals = self.index.others(id, &handle.key);
        match self.index.catch_up(handle).await? {
            Some(mut own) => {
                own.basis = Basis::Adoption;
                prevails(&own, &rivals, id, marked)
            }
            None => self
                .holder(handle, id)
                .map_or(Ok(()), |holder| Err(owned(id, &holder))),
        }
    }

    /// The other object that has this workspace.
    pub fn holder(&self, handle: &Handle<Workspace>, id: &str) -> Option<Key> {
        let claims = self.index.others(id, &handle.key);
        let held = claims.iter().filter(|claim| claim.basis <= Basis::Link);
        Some(held.min_by_key(|claim| claim.rank(None))?.key.clone())
    }

    /// An object that is staying, and names this workspace by its id or for want of one by its name.
    pub fn successor(&self, handle: &Handle<Workspace>, workspace: &Snapshot) -> Option<Key> {
        let name = full_name(
            &handle.object().spec.organization,
            &workspace.attributes.name,
        );
        let by_name = self.index.others(&name, &handle.key).into_iter();
        (self.index.others(&workspace.id, &handle.key).into_iter())
            .chain(by_name.filter(|claim| claim.basis >= Basis::Adoption))
            .find(|claim| !claim.deleting)
            .map(|claim| claim.key)
    }

    /// Whether another object still has this workspace, or would find it again.
    pub async fn tenure(
        &self,
        handle: &Handle<Workspace>,
        other: &Identity,
        id: &str,
    ) -> Result<Tenure, cluster::Error> {
        if other.installation != handle.cluster.installation {
            return Ok(Tenure::Unknown);
        }
        let claim = if is_served(handle, &other.key) {
            self.index.get(&other.key)
        } else {
            let api = handle.cluster.api::<Claimant>(&other.key.namespace);
            match api.get_opt(&other.key.name).await {
                Ok(found) => found.and_then(|found| found.claim(&other.installation)),
                Err(error) if status_code(&error) == Some(403) => return Ok(Tenure::Unknown),
                Err(error) => {
                    return Err(cluster::Error::attempting(format!("read {}", other.key))(
                        error,
                    ));
                }
            }
        };
        Ok(match claim {
            Some(claim) if claim.id.as_ref().is_none_or(|held| held == id) => Tenure::Lasts,
            _ => Tenure::Ended,
        })
    }

    async fn check_original(
        &self,
        handle: &Handle<Workspace>,
        original: &Identity,
        id: &str,
    ) -> Result<(), Trouble> {
        let name = original.object();
        match self.tenure(handle, original, id).await? {
            Tenure::Lasts => Err(owned(id, &original.key)),
            Tenure::Unknown if handle.annotation(ACKNOWLEDGE) != Some(&name) => {
                let message = format!(
                    "Workspace {id} belonged to Workspace {name}, which this operator may not read. \
                     If that object is gone, set the annotation `{ACKNOWLEDGE}` to `{name}`."
                );
                Err(Trouble::Condition(Condition::stalled(
                    Reason::AlreadyOwned,
                    message,
                )))
            }
            Tenure::Unknown | Tenure::Ended => Ok(()),
        }
    }
}

fn prevails(
    own: &Claim,
    rivals: &[Claim],
    id: &str,
    marked: Option<&Identity>,
) -> Result<(), Trouble> {
    let marked = marked.map(|it| &it.key);
    match rivals.iter().min_by_key(|rival| rival.rank(marked)) {
        Some(best) if best.rank(marked) < own.rank(marked) => Err(owned(id, &best.key)),
        _ => Ok(()),
    }
}

fn owned(id: &str, owner: &Key) -> Trouble {
    Trouble::stalled(
        Reason::AlreadyOwned,
        format!("{owner} already manages workspace {id}."),
    )
}

async fn read_marker(
    handle: &Handle<Workspace>,
    sessions: &Sessions,
    id: &str,
) -> Result<Option<Identity>, Trouble> {
    let session = sessions.open(handle).await?;
    match session
        .client
        .one::<Attributes>(Request::get(&["workspaces", id]))
        .await
    {
        Err(error) if error.is_not_found() => Ok(None),
        found => Ok(Identity::marked_on(&found?.attributes)),
    }
}

fn is_served(handle: &Handle<Workspace>, key: &Key) -> bool {
    let served = &handle.cluster.namespaces;
    served.is_empty() || served.iter().any(|name| **name == *key.namespace)
}

fn link(handle: &Handle<Workspace>) -> Option<Link> {
    Link::parse(handle.annotation(WORKSPACE)?)
}

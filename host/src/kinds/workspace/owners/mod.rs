//! Makes sure that only one object manages a workspace.
//!
//! Every operator ranks the same claims in the same way, so no lock is needed.

mod claim;

use std::sync::Arc;

use self::claim::Claimant;
use super::marker;
use crate::api::remote_runs::WORKSPACE;
use crate::api::workspace::Workspace;
use crate::cluster::{self, Cluster, Handle, Key, status_code};
use crate::hcp::claims::{Basis, Claim, Claiming, Index, full_name};
use crate::hcp::client::Request;
use crate::hcp::link::{Identity, Link};
use crate::hcp::resources::Snapshot;
use crate::hcp::{Error, Sessions};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// Knows which object has which workspace.
pub struct Owners {
    index: Index<Claimant>,
}

/// Whether an object that once had a workspace still has it.
pub enum Ownership {
    Held,
    Released,
    /// The object is in another installation, or in a namespace that the operator may not read.
    Unknown,
}

impl Owners {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let index = Index::new(cluster);
        Self { index }
    }

    /// Watches every object's claim, and counts it in the fleet and in its workspace. Never returns.
    pub async fn watch(&self, sessions: &Sessions) {
        let watching = self.index.watch_and(|cluster, change| {
            cluster.count_in_fleet::<Workspace, _>(change, Claimant::activity);
            let occupant = |it: &Claimant| it.occupant(&sessions.options);
            (sessions.occupants).update(cluster, Claimant::KIND_NAME, change, occupant);
        });
        watching.await;
    }

    /// Fails with [`Reason::AlreadyOwned`] if the workspace in the object's status or link belongs to another object.
    pub async fn check(
        &self,
        handle: &Handle<Workspace>,
        sessions: &Sessions,
    ) -> Result<(), Error> {
        // An object that was refused stays refused during its deletion. The owner may have been deleted
        // at the same moment, and its workspace must not pass to an object that would destroy it.
        let was_refused = (handle.status.lifecycle.common.condition("Stalled"))
            .filter(|it| it.is_true() && it.reason == Reason::AlreadyOwned.as_str());
        if let Some(condition) = was_refused.filter(|_| handle.is_deleting()) {
            return Err(Condition::stalled(Reason::AlreadyOwned, &condition.message).into());
        }
        let own = self.index.catch_up(&handle.object().into()).await?;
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
        check_rank(own, &rivals, id, marked.as_ref())?;

        // A copied object names its original, which may be in a namespace that another operator serves.
        let original = match own.basis {
            Basis::Status => {
                Link::of(handle, WORKSPACE).and_then(|it| (it.id == id).then_some(it.owner))
            }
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

    /// Like [`Owners::check`], for a workspace that the object is about to adopt, or has found by its marker.
    pub async fn check_taking(
        &self,
        handle: &Handle<Workspace>,
        id: &str,
        marked: Option<&Identity>,
    ) -> Result<(), Error> {
        let rivals = self.index.others(id, &handle.key);
        match self.index.catch_up(&handle.object().into()).await? {
            Some(mut own) => {
                own.basis = Basis::Request;
                check_rank(&own, &rivals, id, marked)
            }
            None => (self.holder(handle, id)).map_or(Ok(()), |holder| Err(owned(id, &holder))),
        }
    }

    /// The other object that has this workspace.
    pub fn holder(&self, handle: &Handle<Workspace>, id: &str) -> Option<Key> {
        let claims = self.index.others(id, &handle.key);
        let held = claims.iter().filter(|claim| claim.basis <= Basis::Link);
        Some(held.min_by_key(|claim| claim.rank(None))?.key.clone())
    }

    /// Another object that is not being deleted and that names this workspace: by id, or by name if it has no id.
    pub fn successor(&self, handle: &Handle<Workspace>, workspace: &Snapshot) -> Option<String> {
        let organization = &handle.object().spec.organization;
        let name = full_name(organization, &workspace.attributes.name);
        let by_name = self.index.others(&name, &handle.key).into_iter();
        (self.index.others(&workspace.id, &handle.key).into_iter())
            .chain(by_name.filter(|claim| claim.basis >= Basis::Request))
            .find(|claim| !claim.deleting)
            .map(|claim| claim.key.to_string())
    }

    /// Whether another object still has this workspace, or would find it again.
    pub async fn ownership(
        &self,
        handle: &Handle<Workspace>,
        other: &Identity,
        id: &str,
    ) -> Result<Ownership, cluster::Error> {
        if other.installation != handle.cluster.installation {
            return Ok(Ownership::Unknown);
        }
        let claim = if is_served(handle, &other.key) {
            self.index.get(&other.key)
        } else {
            let api = handle.cluster.api::<Claimant>(&other.key.namespace);
            match api.get_opt(&other.key.name).await {
                Ok(found) => found.and_then(|found| found.claim(&other.installation)),
                Err(error) if status_code(&error) == Some(403) => return Ok(Ownership::Unknown),
                Err(error) => {
                    let attempt = format!("read {}", other.key);
                    return Err(cluster::Error::attempting(attempt)(error));
                }
            }
        };
        Ok(match claim {
            Some(claim) if claim.id.as_ref().is_none_or(|held| held == id) => Ownership::Held,
            _ => Ownership::Released,
        })
    }

    async fn check_original(
        &self,
        handle: &Handle<Workspace>,
        original: &Identity,
        id: &str,
    ) -> Result<(), Error> {
        let name = original.object();
        match self.ownership(handle, original, id).await? {
            Ownership::Held => Err(owned(id, &original.key)),
            Ownership::Unknown if handle.annotation(ACKNOWLEDGE) != Some(&name) => {
                let message = format!(
                    "Workspace {id} belonged to Workspace {name}, which this operator may not read. \
                     If that object is gone, set the annotation `{ACKNOWLEDGE}` to `{name}`."
                );
                Err(Condition::stalled(Reason::AlreadyOwned, message).into())
            }
            Ownership::Unknown | Ownership::Released => Ok(()),
        }
    }
}

fn check_rank(
    own: &Claim,
    rivals: &[Claim],
    id: &str,
    marked: Option<&Identity>,
) -> Result<(), Error> {
    let marked = marked.map(|it| &it.key);
    match rivals.iter().min_by_key(|rival| rival.rank(marked)) {
        Some(best) if best.rank(marked) < own.rank(marked) => Err(owned(id, &best.key)),
        _ => Ok(()),
    }
}

fn owned(id: &str, owner: &Key) -> Error {
    let message = format!("{owner} already manages workspace {id}.");
    Error::stalled(Reason::AlreadyOwned, message)
}

async fn read_marker(
    handle: &Handle<Workspace>,
    sessions: &Sessions,
    id: &str,
) -> Result<Option<Identity>, Error> {
    let client = &sessions.open(handle).await?.client;
    let found = client.optional(Request::get(&["workspaces", id])).await?;
    Ok(found.and_then(|found| marker::created_for(&found.attributes)))
}

fn is_served(handle: &Handle<Workspace>, key: &Key) -> bool {
    let served = &handle.cluster.namespaces;
    served.is_empty() || served.iter().any(|name| **name == *key.namespace)
}

//! Tells whether a workspace that answers 404 is gone. The API also answers 404 for a hidden workspace.

use serde::Deserialize;

use crate::api::remote_runs::RemoteRuns;
use crate::cluster::{self, Handle};
use crate::hcp::client::{self, Request, null_as_default};
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::Attributes;
use crate::hcp::{Error, Session};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// The result of searching the organization for a workspace.
pub enum Search {
    /// The token cannot see the organization.
    OrganizationHidden,
    /// The organization's list has it.
    Listed,
    /// The list does not have it.
    Unlisted {
        /// Whether the token sees every workspace of the organization.
        sees_all: bool,
    },
}

/// Succeeds only if it is safe to treat the object's workspace, which has answered 404, as deleted.
/// `name` is its name as far as that is known.
pub async fn prove_deleted(
    handle: &Handle<impl RemoteRuns>,
    session: &Session,
    subscription: &Subscription,
    name: &str,
) -> Result<(), Error> {
    find_evidence(handle, session, subscription.workspace(), name).await?;
    // The 404 may have come from an earlier poll, so it is checked again after the proof.
    match subscription.snapshot(Freshness::Fresh).await {
        Err(error) if error.is_not_found() => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => Err(cluster::Error::Stale.into()),
    }
}

async fn find_evidence(
    handle: &Handle<impl RemoteRuns>,
    session: &Session,
    id: &str,
    name: &str,
) -> Result<(), Error> {
    let acknowledged = handle.annotation(ACKNOWLEDGE) == Some(id);
    let expected = handle.is_deleting() && handle.memory().may_have_deleted();
    let why = match search(session, name, |found, _| found == id).await? {
        Search::Unlisted { sees_all } if sees_all || acknowledged || expected => {
            // With a new, empty state, the next apply would create every resource a second time.
            if handle.is_deleting() || acknowledged || handle.status.as_ref().resources == Some(0) {
                return Ok(());
            }
            let message =
                format!("Workspace {id} has been deleted, and its state may have held resources.");
            return Err(Error::stalled(Reason::WorkspaceLost, message));
        }
        Search::Unlisted { .. } => "does not see every workspace, so it may only be hidden".into(),
        Search::OrganizationHidden => format!("cannot see organization {}", session.organization),
        Search::Listed => {
            let message = format!("Workspace {id} answers 404, yet its organization lists it.");
            return Err(Condition::reconciling(Reason::BackendBusy, message).into());
        }
    };
    let message = format!("Workspace {id} answers 404, and this token {why}.");
    Err(Error::stalled(Reason::WorkspaceNotFound, message))
}

/// Searches by `name`. `is_it` is given the id and the name of each result.
pub async fn search(
    session: &Session,
    name: &str,
    is_it: impl Fn(&str, &str) -> bool,
) -> Result<Search, client::Error> {
    let (client, organization) = (&session.client, session.organization.as_str());
    let request = Request::get(&["organizations", organization]);
    let Some(about) = client.optional::<Organization>(request).await? else {
        return Ok(Search::OrganizationHidden);
    };
    let may = about.attributes.permissions;
    let sees_all = may.can_update || may.can_destroy;
    let list = Request::get(&["organizations", organization, "workspaces"]);
    match client
        .list::<Attributes>(list.query("search[name]", name))
        .await
    {
        Ok(all) if all.iter().any(|it| is_it(&it.id, &it.attributes.name)) => Ok(Search::Listed),
        Ok(_) => Ok(Search::Unlisted { sees_all }),
        Err(error) if error.is_not_found() => Ok(Search::OrganizationHidden),
        Err(error) => Err(error),
    }
}

#[derive(Deserialize)]
struct Organization {
    #[serde(default, deserialize_with = "null_as_default")]
    permissions: Permissions,
}

/// Only owners and the organization's own token have either of these.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Permissions {
    can_update: bool,
    can_destroy: bool,
}

//! Whether a workspace that answers 404 is gone. The API says the same of one that is only hidden.

use serde::Deserialize;

use super::link::annotation;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::Error as Trouble;
use crate::hcp::Session;
use crate::hcp::client::{Error, Request, null_as_default};
use crate::hcp::resources::Attributes;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// What the organization says of a name.
pub enum Evidence {
    /// Nothing, for this reason.
    None(String),
    /// A workspace has that name.
    Listed,
    /// The token is shown no workspace of that name.
    Unlisted {
        /// Whether the token is shown every workspace.
        sees_all: bool,
    },
}

/// Asks whether any workspace has this name.
pub async fn evidence(session: &Session, name: &str) -> Result<Evidence, Error> {
    gather(session, name, |_, found| found.eq_ignore_ascii_case(name)).await
}

/// Succeeds only if the object's workspace, which has answered 404, can be taken to be gone.
pub async fn prove(session: &Session, handle: &Handle<Workspace>) -> Result<(), Trouble> {
    let id = &handle.status.workspace_id;
    let vouched = annotation(handle, ACKNOWLEDGE).as_ref() == Some(id);
    let expected = handle.is_deleting() && handle.memory().may_have_deleted();
    let why = match gather(session, &handle.object().spec.name, |found, _| found == id).await? {
        Evidence::Unlisted { sees_all } if sees_all || vouched || expected => {
            // A new, empty state would have the next apply build everything a second time.
            if handle.is_deleting() || vouched || handle.status.lifecycle.resources == Some(0) {
                return Ok(());
            }
            let message =
                format!("Workspace {id} has been deleted, and its state may have held resources.");
            return Err(Trouble::stalled(Reason::WorkspaceLost, message));
        }
        Evidence::Unlisted { .. } => {
            "this token does not see every workspace, so it may only be hidden".to_owned()
        }
        Evidence::None(why) => why,
        Evidence::Listed => {
            let message = format!("Workspace {id} answers 404, yet its organization lists it.");
            return Err(Trouble::Condition(Condition::reconciling(
                Reason::BackendBusy,
                message,
            )));
        }
    };
    Err(Trouble::stalled(
        Reason::WorkspaceNotFound,
        format!("Workspace {id} answers 404, and {why}."),
    ))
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

/// `is_it` gets the id and name of each workspace that a search for `name` finds.
async fn gather(
    session: &Session,
    name: &str,
    is_it: impl Fn(&str, &str) -> bool,
) -> Result<Evidence, Error> {
    let (client, organization) = (&session.client, session.organization.as_str());
    let search =
        Request::get(&["organizations", organization, "workspaces"]).query("search[name]", name);
    let asked = async {
        let about = client
            .one::<Organization>(Request::get(&["organizations", organization]))
            .await?;
        Ok::<_, Error>((
            about.attributes.permissions,
            client.list::<Attributes>(search).await?,
        ))
    };
    match asked.await {
        Ok((_, found)) if found.iter().any(|one| is_it(&one.id, &one.attributes.name)) => {
            Ok(Evidence::Listed)
        }
        Ok((may, _)) => Ok(Evidence::Unlisted {
            sees_all: may.can_update || may.can_destroy,
        }),
        Err(error) if error.is_not_found() => Ok(Evidence::None(format!(
            "this token cannot see organization {organization}"
        ))),
        Err(error) => Err(error),
    }
}

//! Carries out a Project's `deletionPolicy`.

use super::owners::Owners;
use super::remote::{Remote, RemoteProject, Visibility};
use super::{acquire, claim, link};
use crate::api::project::{DeletionPolicy, Project};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::{Condition, Reason};

/// Whether the object goes without any request to the server. That needs no token and no valid spec.
pub async fn leaves_project(handle: &Handle<Project>, owners: &Owners) -> Result<bool, Error> {
    let status = &handle.status;
    let stalled = status.common.condition("Stalled").filter(|it| it.is_true());
    // The owner may have gone in the same moment, and must not leave its project to this deletion.
    let was_refused = stalled.is_some_and(|it| it.reason == Reason::AlreadyOwned.as_str());
    let id = claim::linked_id(handle.object(), &handle.cluster.installation);
    if was_refused || (id.is_none() && status.creating.is_none()) {
        return Ok(true);
    }
    let severity = match handle.object().spec.deletion_policy {
        DeletionPolicy::Retain => Severity::Normal,
        DeletionPolicy::Soft if handle.annotation(ABANDON) == Some("true") => Severity::Warning,
        DeletionPolicy::Soft => {
            return match owners.check(handle).await {
                Err(Error::Condition(why)) if why.reason == Reason::AlreadyOwned => Ok(true),
                checked => checked.map(|()| false),
            };
        }
    };
    let message = "Let the object go. Its project remains.";
    handle.event(severity, "ProjectRetained", message).await;
    Ok(true)
}

/// Deletes the project, or says what the deletion waits for. Succeeds once the project is gone.
pub async fn delete_if_empty(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    owners: &Owners,
) -> Result<(), Error> {
    let Some(project) = find(handle, remote, owners).await? else {
        return Ok(());
    };
    remote.session.keep_token(handle, true).await?;
    let id = &project.id;
    if let Some(successor) = owners.successor(handle).await? {
        let message = format!("{successor} also names project {id}, so it is not deleted.");
        return Err(Error::stalled(Reason::SuccessorWaiting, message));
    }
    if handle.crd_is_deleting().await? {
        let why = format!("The Project CRD is being deleted, so project {id} is not.");
        let message = format!("{why} To let the object go, {}.", way_out());
        return Err(Condition::stalled(Reason::GuardRefused, message).into());
    }
    match project.attributes.workspace_count {
        0 => delete(handle, remote, id).await,
        1 => Err(waiting(&format!("Project {id} holds 1 workspace."))),
        count => Err(waiting(&format!("Project {id} holds {count} workspaces."))),
    }
}

/// The object's project, including one whose create had no reply. `None` needs evidence.
async fn find(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    owners: &Owners,
) -> Result<Option<RemoteProject>, Error> {
    let linked = link::read(handle, remote).await?;
    if !handle.status.id.is_empty() {
        return Ok(linked);
    }
    let Some(project) = acquire::recover(handle, remote).await? else {
        if remote.visibility().await? == Visibility::All {
            return Ok(None);
        }
        let why = "The project may have been created, and this token does not see every project.";
        let message = format!("{why} Use a token that does, or {}.", way_out());
        return Err(Condition::stalled(Reason::NotFound, message).into());
    };
    owners.check_taking(handle, &project.id).await?;
    acquire::store(handle, remote, &project, "Found").await?;
    Ok(Some(project))
}

/// Stores the intent, so that a late edit to `retain` wins and a lost reply explains a later 404.
async fn delete(handle: &mut Handle<Project>, remote: &Remote<'_>, id: &str) -> Result<(), Error> {
    let deadline = remote.deadline();
    let was_deleting = std::mem::replace(&mut handle.status.deleting, true);
    handle.save_as_precondition().await?;
    let Err(error) = remote.delete(id, deadline).await else {
        let message = format!("Deleted project {id}.");
        (handle.event(Severity::Normal, "ProjectDeleted", &message)).await;
        return Ok(());
    };
    handle.status.deleting = was_deleting || error.may_have_happened();
    // The API does not document how it refuses a project that is not empty.
    if matches!(error.status(), Some(400 | 409 | 412 | 422)) {
        return Err(waiting(&format!("{error}.")));
    }
    let needs = "an empty project, and a token that may delete it";
    Err(error.condition_needing(needs).into())
}

fn waiting(why: &str) -> Error {
    let message = format!(
        "{why} The project is deleted once it is empty. To leave it instead, {}.",
        way_out()
    );
    Condition::reconciling(Reason::DeletionWaiting, message).into()
}

fn way_out() -> String {
    format!("set `deletionPolicy` to `retain` or the annotation `{ABANDON}` to `\"true\"`")
}

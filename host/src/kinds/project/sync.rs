//! Makes an existing project match the spec.

use super::remote::{Remote, RemoteProject};
use super::team_access;
use crate::api::project::{Project, ProjectSpec};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::lifecycle::{Condition, Reason};

/// Fails with [`Reason::InvalidSpec`] if the spec cannot be written to a project.
pub fn validate(spec: &ProjectSpec) -> Result<(), Condition> {
    match spec.problems().join("; ") {
        problems if problems.is_empty() => Ok(()),
        problems => Err(Condition::stalled(Reason::InvalidSpec, problems + ".")),
    }
}

/// Writes whatever differs, and returns the object's condition.
pub async fn apply_spec(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    project: &RemoteProject,
) -> Result<Condition, Error> {
    validate(&handle.object().spec)?;
    // A refused name must not delay a change of access.
    let renamed = rename(handle, remote, project).await;
    if !matches!(renamed, Err(Error::Cluster(_))) {
        sync_team_access(handle, remote, &project.id).await?;
    }
    renamed?;
    let message = format!("Project {} matches the spec.", project.id);
    Ok(Condition::ready(Reason::Settled, message))
}

async fn rename(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    project: &RemoteProject,
) -> Result<(), Error> {
    let (old, new) = (&project.attributes.name, handle.object().spec.name.clone());
    if *old == new {
        return Ok(());
    }
    handle.save_as_precondition().await?;
    if let Err(error) = remote.rename(&project.id, &new).await {
        if error.mentions("already been taken") {
            let message = format!("Another project is already named {new:?}. Change `spec.name`.");
            return Err(Condition::stalled(Reason::NameTaken, message).into());
        }
        let needs = "a token that may update the project";
        return Err(error.condition_needing(needs).into());
    }
    let message = format!("Renamed project {old:?} to {new:?}.");
    (handle.event(Severity::Normal, "ProjectRenamed", &message)).await;
    handle.status.name = new;
    Ok(())
}

async fn sync_team_access(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    id: &str,
) -> Result<(), Error> {
    let plan = team_access::plan(remote, id, &handle.object().spec.team_access).await?;
    let plan = plan.unwrap_or_default();
    if !plan.steps.is_empty() {
        handle.save_as_precondition().await?;
    }
    let applied = team_access::apply(remote, id, plan).await;
    if !applied.done.is_empty() {
        let message = format!("Team access: {}.", applied.done.join(", "));
        (handle.event(Severity::Normal, "TeamAccessChanged", &message)).await;
    }
    applied.failure.map_or(Ok(()), |why| Err(why.into()))
}

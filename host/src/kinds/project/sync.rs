//! Makes an existing project match the spec.

use super::team_access::Teams;
use crate::api::hcp::HcpObject;
use crate::api::project::Project;
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::client::Entry;
use crate::hcp::owned::{Remote, acquire};
use crate::lifecycle::{Condition, Reason};

/// Writes whatever differs, and returns the object's condition.
pub async fn apply_spec(
    handle: &mut Handle<Project>,
    remote: &Remote,
    project: &Entry,
    teams: &Teams<'_>,
) -> Result<Condition, Error> {
    handle.object().validate()?;
    // A refused name must not delay a change of access.
    let renamed = acquire::rename(handle, remote, project).await;
    if renamed.is_ok() {
        handle.status.name = handle.object().spec.name.clone();
    }
    if !matches!(renamed, Err(Error::Cluster(_))) {
        sync_team_access(handle, teams).await?;
    }
    renamed?;
    let message = format!("Project {} matches the spec.", project.id);
    Ok(Condition::ready(Reason::Settled, message))
}

async fn sync_team_access(handle: &mut Handle<Project>, teams: &Teams<'_>) -> Result<(), Error> {
    let plan = teams.plan(&handle.object().spec.team_access).await?;
    let plan = plan.unwrap_or_default();
    if !plan.steps.is_empty() {
        handle.save_as_precondition().await?;
    }
    let applied = teams.apply(plan).await;
    if !applied.done.is_empty() {
        let message = format!("Team access: {}.", applied.done.join(", "));
        (handle.event(Severity::Normal, "TeamAccessChanged", &message)).await;
    }
    applied.failure.map_or(Ok(()), |why| Err(why.into()))
}

//! The link from an object to its project: the id and location in status, and their copy in an annotation.

use super::claim;
use super::remote::{Remote, RemoteProject, Visibility};
use crate::api::hcp::Location;
use crate::api::project::{LINK, Project, ProjectStatus};
use crate::cluster::{self, Handle, Severity};
use crate::hcp::Error;
use crate::hcp::link::{Identity, Link, check_location};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// Fills a lost status from the annotation, unless that was copied from another object or cluster.
///
/// A stored id strengthens the object's claim, so call this only once that claim has won.
pub fn restore(handle: &mut Handle<Project>) {
    let link = claim::own_link(handle.object(), &handle.cluster.installation);
    if let Some(link) = link.filter(|_| handle.status.id.is_empty()) {
        handle.status.id = link.id;
        handle.status.location = Some(link.location);
    }
}

/// Stores the link in status and in the annotation. Only the project's owner may do so.
pub async fn confirm(handle: &mut Handle<Project>) -> Result<(), cluster::Error> {
    // This fails first if the CRD lacks the status fields.
    handle.save().await?;
    let link = Link {
        location: handle.status.location.clone().unwrap_or_default(),
        id: handle.status.id.clone(),
        owner: Identity::of(handle),
    };
    handle.annotate(&[(LINK, Some(&link.to_string()))]).await
}

/// Reads the object's project. `None` if the object has none, or if its project is proven to be gone.
pub async fn read(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
) -> Result<Option<RemoteProject>, Error> {
    let (id, here) = (handle.status.id.clone(), remote.location());
    let pinned = handle.status.location.clone().unwrap_or(here.clone());
    // An organization can be renamed, so the project is looked for by id. But only a person can
    // say that another host name is the same server.
    let is_same_server =
        pinned.host == here.host || handle.annotation(ACKNOWLEDGE) == Some(remote.host);
    let found = match is_same_server && !id.is_empty() {
        true => remote.get(&id).await?,
        false => None,
    };
    let Some(project) = found else {
        check_location("project", &pinned, &here)?;
        if !id.is_empty() {
            prove_gone(handle, remote).await?;
            forget(handle).await?;
        }
        return Ok(None);
    };
    let organization = project.related_id("organization");
    let actual = Location {
        host: here.host.clone(),
        organization: organization.unwrap_or(pinned.organization),
    };
    handle.status.name.clone_from(&project.attributes.name);
    check_location("project", handle.status.location.insert(actual), &here)?;
    Ok(Some(project))
}

/// Succeeds only with evidence that the project is gone. A hidden project answers 404 too.
async fn prove_gone(handle: &Handle<Project>, remote: &Remote<'_>) -> Result<(), Error> {
    let id = handle.status.id.as_str();
    let is_expected = handle.status.deleting || handle.annotation(ACKNOWLEDGE) == Some(id);
    let (why, consent) = match remote.visibility().await? {
        Visibility::Nothing => ("this token cannot see the organization", None),
        _ if remote.is_listed(id).await? => {
            let message = format!("Project {id} answers 404, but its organization lists it.");
            return Err(Condition::reconciling(Reason::BackendBusy, message).into());
        }
        Visibility::Granted if !is_expected => {
            ("this token does not see every project", Some(id.to_owned()))
        }
        Visibility::Granted | Visibility::All => return Ok(()),
    };
    let message = format!("Project {id} answers 404, and {why}.");
    let not_found = Condition::stalled(Reason::NotFound, message).with_exit();
    Err(not_found.asking_for(consent).into())
}

/// Drops the link to a project that is gone. A deleted project was empty, so a new one can replace it.
async fn forget(handle: &mut Handle<Project>) -> Result<(), cluster::Error> {
    if handle.is_deleting() {
        return Ok(());
    }
    let message = format!("Project {} was deleted on the server.", handle.status.id);
    handle.annotate(&[(LINK, None)]).await?;
    handle.status = ProjectStatus {
        common: std::mem::take(handle.common()),
        ..ProjectStatus::default()
    };
    handle.save().await?;
    (handle.event(Severity::Warning, "ProjectLost", &message)).await;
    Ok(())
}

//! The link between an object and its workspace. It is kept in status and in an annotation.

use crate::api::hcp::Location;
use crate::api::remote_runs::WORKSPACE;
use crate::api::workspace::annotations::SERVED;
use crate::api::workspace::{Workspace, WorkspaceStatus};
use crate::cluster::{self, Handle};
use crate::hcp::Error;
use crate::hcp::link::{self, Identity, Link};
use crate::hcp::resources::Snapshot;

/// Whether the object has no workspace, and no request to create one can have arrived.
pub fn was_never_created(handle: &Handle<Workspace>) -> bool {
    handle.status.workspace_id.is_empty() && handle.status.creating.is_none()
}

/// Restores a lost status from the annotation, unless that was copied from another object or cluster.
/// Returns whether the object has a link of its own.
pub fn restore(handle: &mut Handle<Workspace>) -> bool {
    let Some(link) = Link::of(handle, WORKSPACE).filter(|link| link.owner == Identity::of(handle))
    else {
        return false;
    };
    if handle.status.workspace_id.is_empty() {
        handle.status.workspace_id = link.id;
        handle.status.location = Some(link.location);
    }
    true
}

/// Drops the claim to another object's workspace. Otherwise the claim would win once that object is gone.
pub async fn release_claim(handle: &mut Handle<Workspace>) -> Result<(), cluster::Error> {
    handle.annotate(&[(WORKSPACE, None)]).await?;
    handle.status.workspace_id.clear();
    handle.status.creating = None;
    Ok(())
}

/// Fails if the workspace was last seen in another server or organization than the object now names.
pub fn check_location(handle: &Handle<Workspace>, host: &str) -> Result<(), Error> {
    let wanted = Location {
        host: host.to_owned(),
        organization: handle.object().spec.organization.clone(),
    };
    let last = handle.status.location.as_ref();
    last.map_or(Ok(()), |last| {
        link::check_location("workspace", last, &wanted)
    })
}

/// Whether to look for the workspace by id even if its location differs.
pub fn may_have_been_renamed(handle: &Handle<Workspace>, host: &str) -> bool {
    let is_same_server = |last| link::is_same_server(handle, last, host);
    !handle.status.workspace_id.is_empty() && handle.status.location.iter().all(is_same_server)
}

/// Records where the workspace was just seen. Fails if the object names another location.
pub async fn record(
    handle: &mut Handle<Workspace>,
    host: &str,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    let in_spec = &handle.object().spec.organization;
    let location = Location {
        host: host.to_owned(),
        organization: snapshot.organization.as_ref().unwrap_or(in_spec).clone(),
    };
    handle.status.location = Some(location.clone());
    let link = Link::new(handle, location, &snapshot.id).to_string();
    if handle.annotation(WORKSPACE) != Some(&link) {
        // `none` says that no request for a run has been served; see `served_requests`.
        let served = handle.annotation(SERVED).unwrap_or("none").to_owned();
        let changes = [(WORKSPACE, Some(&*link)), (SERVED, Some(&served))];
        handle.annotate(&changes).await?;
    }
    check_location(handle, host)
}

/// Forgets a workspace that is gone, and its runs. Requests for a run that were served stay served.
pub async fn forget(handle: &mut Handle<Workspace>) -> Result<(), cluster::Error> {
    handle.annotate(&[(WORKSPACE, None)]).await?;
    let mut lifecycle = std::mem::take(&mut handle.status.lifecycle);
    lifecycle.memory.forget_runs();
    handle.status = WorkspaceStatus {
        lifecycle,
        ..WorkspaceStatus::default()
    };
    handle.save().await
}

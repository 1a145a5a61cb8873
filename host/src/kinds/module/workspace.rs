//! Finds and reads a Module's workspace. Once found, it stays the object's until a person moves it,
//! because it has the state of the module's resources.

use std::sync::Arc;

use crate::api::hcp::{HcpObject, Location};
use crate::api::module::{Module, ModuleStatus};
use crate::api::remote_runs::WORKSPACE;
use crate::cluster::{self, Handle, Severity};
use crate::hcp::claims::Owners;
use crate::hcp::client::{Entry, Request};
use crate::hcp::link::{Link, check_location, is_same_server};
use crate::hcp::names::Catalog;
use crate::hcp::runs::{self, Observed, Periods, not_found};
use crate::hcp::{Error, Session, Sessions};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// What the reconciles of all Modules share.
pub struct Context {
    pub sessions: Arc<Sessions>,
    pub owners: Owners<Module>,
    pub periods: Periods,
}

/// Reads the object's workspace. `None` if the object is being deleted and has nothing there.
pub async fn connect(
    context: &Context,
    handle: &mut Handle<Module>,
    cache: &mut runs::Cache,
) -> Result<Option<Observed>, Error> {
    if !check_claim(context, handle).await? {
        return Ok(None);
    }
    let here = context.sessions.location(handle.object());
    let pinned = handle.status.location.clone().unwrap_or(here.clone());
    if !is_same_server(handle, &pinned, &here.host) {
        check_location("workspace", &pinned, &here)?;
    }
    let session = context.sessions.open(handle).await?;
    session.keep_token(handle, false).await?;
    if handle.status.workspace_id.is_empty() {
        take(context, handle, cache, &session).await?;
    }
    let subscription = cache.subscribe(handle, &session, &handle.status.workspace_id);
    let observed = match Observed::read(handle, &session, &subscription, context.periods).await {
        Err(error) if error.is_not_found() => {
            check_location("workspace", &pinned, &here)?;
            let name = handle.status.workspace_name.as_deref().unwrap_or_default();
            not_found::prove_deleted(handle, &session, &subscription, name).await?;
            return match handle.is_deleting() {
                true => Ok(None),
                false => Err(leave(handle, "has been deleted").await),
            };
        }
        observed => observed?,
    };
    let (snapshot, status) = (&observed.snapshot, &mut handle.status);
    let location = status.location.insert(Location {
        organization: snapshot.organization.clone().unwrap_or(pinned.organization),
        ..here.clone()
    });
    check_location("workspace", location, &here)?;
    status.workspace_name = Some(snapshot.attributes.name.clone());
    let auto_apply = snapshot.attributes.auto_apply == Some(true);
    // Policies are given the apply method of the stored object.
    if std::mem::replace(&mut status.auto_apply, auto_apply) != auto_apply {
        handle.save().await?;
    }
    session.keep_token(handle, true).await?;
    Ok(Some(observed))
}

/// Records in an annotation that the workspace may have the object's resources.
pub async fn link(handle: &mut Handle<Module>) -> Result<(), cluster::Error> {
    let location = handle.status.location.clone().unwrap_or_default();
    let link = Link::new(handle, location, &handle.status.workspace_id);
    (handle.annotate(&[(WORKSPACE, Some(&link.to_string()))])).await
}

/// Why nothing may be applied, if the spec no longer names the object's workspace. The object
/// moves to another once the old one is empty, or once a person has agreed.
pub async fn check_spec(
    handle: &mut Handle<Module>,
    observed: &Observed,
) -> Result<Option<Condition>, Error> {
    let (named, snapshot) = (&handle.object().spec.workspace, &observed.snapshot);
    let has_name = |name: &String| name.eq_ignore_ascii_case(&snapshot.attributes.name);
    if handle.is_deleting()
        || named.id.as_ref() == Some(&snapshot.id)
        || named.name.iter().any(has_name)
    {
        return Ok(None);
    }
    let new = match find(handle, &observed.session, observed.periods).await {
        Ok(new) if new == snapshot.id => return Ok(None),
        Ok(new) => new,
        Err(why) => {
            handle.requeue_after(observed.periods.sync);
            return Ok(Some(why));
        }
    };
    let old = &snapshot.id;
    let may_leave =
        handle.status.lifecycle.resources == Some(0) || handle.annotation(ACKNOWLEDGE) == Some(old);
    if handle.memory().is_idle() && may_leave {
        return Err(leave(handle, "is no longer named by the spec").await);
    }
    let message =
        format!("The spec names workspace {new}, and {old} may have this module's resources.");
    let changed = Condition::stalled(Reason::WorkspaceChanged, message).with_exit();
    // The run that this waits for may just have been seen to end.
    handle.requeue_after(observed.periods.poll * 6);
    Ok(Some(changed.asking_for(Some(old.clone()))))
}

/// Fails if another object has the workspace. Returns false if a deletion has nothing to do.
async fn check_claim(context: &Context, handle: &mut Handle<Module>) -> Result<bool, Error> {
    // The owner may have gone in the same moment, and must not leave its workspace to this deletion.
    if handle.is_deleting() && handle.common().is_stalled_by(Reason::AlreadyOwned) {
        return Err(Error::stalled(
            Reason::AlreadyOwned,
            "Another Module had this workspace.",
        ));
    }
    let link = Link::own(handle.object(), WORKSPACE, &handle.cluster.installation);
    let has_code = link.is_some() || handle.status.configuration_version.is_some();
    let restored = link.filter(|_| handle.status.workspace_id.is_empty());
    let id = restored
        .as_ref()
        .map_or(&handle.status.workspace_id, |link| &link.id);
    if !id.is_empty() {
        context.owners.check(handle, id).await?;
    }
    if let Some(link) = restored {
        (handle.status.workspace_id, handle.status.location) = (link.id, Some(link.location));
    }
    Ok(!handle.is_deleting() || has_code && !handle.status.workspace_id.is_empty())
}

/// Stores the id of the workspace that the spec names, unless another Module has it.
async fn take(
    context: &Context,
    handle: &mut Handle<Module>,
    cache: &mut runs::Cache,
    session: &Arc<Session>,
) -> Result<(), Error> {
    handle.object().validate()?;
    let id = find(handle, session, context.periods).await?;
    context.owners.check(handle, &id).await?;
    if handle.annotation(ACKNOWLEDGE) != Some(&id) {
        let subscription = cache.subscribe(handle, session, &id);
        let observed = Observed::read(handle, session, &subscription, context.periods).await?;
        check_vacant(handle, &observed).await?;
    }
    handle.status.workspace_id.clone_from(&id);
    handle.save().await?;
    // Another object may have taken it at the same moment.
    context.owners.check(handle, &id).await
}

/// An upload replaces the workspace's configuration for everyone's runs, and cannot be taken back.
/// So a mistyped name, or a copy from another cluster, must not reach a workspace that is in use.
async fn check_vacant(handle: &Handle<Module>, observed: &Observed) -> Result<(), Error> {
    let has = match runs::count_afresh(handle, observed).await? {
        _ if observed.snapshot.attributes.vcs_repo.is_some() => "has a repository",
        Some(0) if (observed.snapshot.current_run.iter()).any(|run| !run.phase.has_ended()) => {
            "has a run in progress"
        }
        Some(0) => return Ok(()),
        Some(_) => "already has resources",
        None => "may have resources",
    };
    let id = &observed.snapshot.id;
    let in_use = Condition::stalled(Reason::WorkspaceInUse, format!("Workspace {id} {has}."));
    Err(in_use.with_exit().asking_for(Some(id.clone())).into())
}

/// The id of the workspace that the spec names. It exists, in the spec's organization.
async fn find(
    handle: &Handle<Module>,
    session: &Session,
    periods: Periods,
) -> Result<String, Condition> {
    let lookup = session.names.lookup(handle.cause, periods.sync).recent();
    let id = (lookup
        .find(Catalog::Workspaces, &handle.object().spec.workspace)
        .await?)
        .id;
    let found = session
        .client
        .optional(Request::get(&["workspaces", &id]))
        .await;
    let found: Option<Entry> = found.map_err(|error| error.condition())?;
    let organization = &session.organization;
    if found.is_some_and(|it| it.is_in(organization)) {
        return Ok(id);
    }
    let id = printable(&id, 64);
    let message = format!("This token sees no workspace {id} in organization {organization}.");
    Err(Condition::stalled(Reason::ReferenceNotFound, message).with_exit())
}

/// Forgets the workspace. Returns the error that starts the next reconcile, which finds another.
async fn leave(handle: &mut Handle<Module>, why: &str) -> Error {
    let message = format!(
        "Workspace {} {why}, so the module starts afresh.",
        handle.status.workspace_id
    );
    let left = async {
        handle.annotate(&[(WORKSPACE, None)]).await?;
        let mut lifecycle = std::mem::take(&mut handle.status.lifecycle);
        lifecycle.memory.start_afresh();
        (lifecycle.run, lifecycle.resources) = (None, None);
        handle.status = ModuleStatus {
            lifecycle,
            ..ModuleStatus::default()
        };
        handle.save().await
    };
    if let Err(error) = left.await {
        return error.into();
    }
    (handle.event(Severity::Warning, "WorkspaceLeft", &message)).await;
    cluster::Error::Stale.into()
}

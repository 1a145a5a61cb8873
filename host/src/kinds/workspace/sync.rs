//! The writes of one reconcile that need no decision: the workspace, its settings and attachments,
//! the object's annotations, and the outputs.

use super::cache::Cache;
use super::context::Context;
use super::inputs::Inputs;
use super::{attachments, create, deletion, link, run_new, served_requests, settings};
use crate::api::hcp::HcpObject;
use crate::api::workspace::Workspace;
use crate::cluster::{self, Handle, Severity};
use crate::hcp::Error;
use crate::hcp::claims::Share;
use crate::hcp::runs::{self, Observed, not_found};
use crate::lifecycle::{Condition, InputDigests, Reason};

/// The workspace after the writes, and the writes that failed.
pub struct Synced {
    pub runs: runs::Synced,
    pub inputs: Option<InputDigests>,
    /// Why the settings do not match the spec, or why the spec cannot be used.
    pub unwritten_spec: Option<Condition>,
    pub attachments: attachments::Report,
    /// Why the annotation `run-new` cannot be served.
    pub invalid_request: Option<Condition>,
}

/// Returns `None` if the object is being deleted and has no workspace.
pub async fn sync(
    context: &Context,
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
) -> Result<Option<Synced>, Error> {
    if handle.is_deleting() && handle.memory().remote_deleted {
        return Ok(None);
    }
    context.owners.check(handle, &context.sessions).await?;
    let was_linked = link::restore(handle);
    let mut observed = match connect(context, handle, cache).await {
        Ok(Some(observed)) => observed,
        Ok(None) => return Ok(None),
        // No create was ever sent, so a token that never worked need not block the deletion.
        Err(Error::Condition(why))
            if handle.is_deleting()
                && link::was_never_created(handle)
                && matches!(why.reason, Reason::TokenMissing | Reason::TokenRejected) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    deletion::release_lock(handle, &mut observed).await?;
    served_requests::sync(handle, was_linked).await?;

    let inputs = Inputs::read(handle).await?;
    let mut unwritten_spec = handle.object().validate().err();
    let mut attachments = attachments::Report::default();
    if unwritten_spec.is_none() {
        let (retry, failures) = (&mut cache.settings, &mut cache.placement_failures);
        let unwritten = settings::sync(handle, retry, failures, &mut observed).await?;
        unwritten_spec = unwritten.or(inputs.incomplete());
        let (cache, resyncs) = (&mut cache.attachments, &context.resyncs);
        attachments = attachments::sync(handle, cache, resyncs, &observed, &inputs).await;
    }
    let invalid_request = run_new::translate(handle).await?;

    let known = (inputs.secrets(handle), share(context, handle).await?);
    Ok(Some(Synced {
        runs: runs::catch_up(handle, &mut cache.runs, observed, known, |_| true).await?,
        inputs: inputs.digests,
        unwritten_spec,
        attachments,
        invalid_request,
    }))
}

/// Which runs are the object's. A deletion leaves all of them to a Module, and waits until that is gone.
async fn share(context: &Context, handle: &Handle<Workspace>) -> Result<Share, Condition> {
    let id = &handle.status.workspace_id;
    match context.sessions.occupants.share(&handle.key, id).await? {
        Share::Own(module) if handle.is_deleting() => {
            let message = format!("{module} runs in this workspace, and must be deleted first.");
            Err(Condition::reconciling(Reason::DeletionWaiting, message))
        }
        share => Ok(share),
    }
}

/// Reads the object's workspace, after creating or adopting one if it has none.
async fn connect(
    context: &Context,
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
) -> Result<Option<Observed>, Error> {
    let host = context.sessions.host();
    if !link::may_have_been_renamed(handle, host) {
        link::check_location(handle, host)?;
    }
    let session = context.sessions.open(handle).await?;
    session.keep_token(handle, false).await?;
    if handle.status.workspace_id.is_empty() {
        if !create::find_or_create(context, handle, cache, &session).await? {
            return Ok(None);
        }
        // Another shard may have given the workspace to another object at the same moment.
        context.owners.check(handle, &context.sessions).await?;
    }
    let id = &handle.status.workspace_id;
    // What the server showed or refused to another token does not apply to this one.
    if cache.runs.is_for_another(&session, id) {
        *cache = Cache {
            failures: cache.failures,
            ..Cache::default()
        };
    }
    let subscription = cache.runs.subscribe(handle, &session, id);
    let observed = match Observed::read(handle, &session, &subscription, context.periods).await {
        Err(error) if error.is_not_found() => {
            link::check_location(handle, host)?;
            let name = &handle.object().spec.name;
            not_found::prove_deleted(handle, &session, &subscription, name).await?;
            return handle_deleted(handle, cache).await.map(|()| None);
        }
        observed => observed?,
    };
    link::record(handle, host, &observed.snapshot).await?;
    session.keep_token(handle, true).await?;
    Ok(Some(observed))
}

/// Succeeds if the object is being deleted. If it is staying, its deleted workspace is forgotten,
/// and the next reconcile creates a new one.
async fn handle_deleted(handle: &mut Handle<Workspace>, cache: &mut Cache) -> Result<(), Error> {
    if handle.is_deleting() {
        return Ok(());
    }
    let id = &handle.status.workspace_id;
    let message = format!("Workspace {id} has been deleted, so a new one is created.");
    link::forget(handle).await?;
    handle
        .event(Severity::Warning, "WorkspaceGone", &message)
        .await;
    *cache = Cache::default();
    Err(cluster::Error::Stale.into())
}

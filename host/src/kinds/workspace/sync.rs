//! The writes of one reconcile that need no decision: the workspace, its settings and attachments,
//! the object's annotations, and the outputs.

use std::sync::Arc;

use super::cache::Cache;
use super::context::Context;
use super::inputs::Inputs;
use super::observed::Observed;
use super::{
    attachments, create, link, not_found, outputs, run_new, runs, served_requests, settings, state,
};
use crate::api::workspace::Workspace;
use crate::cluster::{self, Cause, Handle, Severity};
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::{Error, Session};
use crate::lifecycle::{Condition, Reason};

/// The workspace after the writes, and the writes that failed.
pub struct Synced {
    pub observed: Observed,
    pub inputs: Inputs,
    /// Why the settings do not match the spec, or why the spec cannot be used.
    pub unwritten_spec: Option<Condition>,
    pub attachments: attachments::Report,
    /// Why the annotation `run-new` cannot be served.
    pub invalid_request: Option<Condition>,
    /// The state, if it was read to publish its outputs.
    pub state: Option<state::Counted>,
    /// Why the outputs are not published.
    pub unpublished: Option<Condition>,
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
    served_requests::sync(handle, was_linked).await?;

    let inputs = Inputs::read(handle).await?;
    let mut unwritten_spec = settings::validate(handle).err();
    let mut attachments = attachments::Report::default();
    if unwritten_spec.is_none() {
        let (retry, failures) = (&mut cache.settings, &mut cache.placement_failures);
        let unwritten = settings::sync(handle, retry, failures, &mut observed).await?;
        unwritten_spec = unwritten.or(inputs.incomplete());
        let (cache, resyncs) = (&mut cache.attachments, &context.resyncs);
        attachments = attachments::sync(handle, cache, resyncs, &observed, &inputs).await;
    }
    let invalid_request = run_new::translate(handle).await?;

    // Outputs come from the state, so the snapshot must first catch up with the runs.
    runs::catch_up(handle, &mut cache.runs, &mut observed).await?;
    let (mut state, mut unpublished) = (None, None);
    if !handle.is_deleting() {
        let secrets = cache.secrets.with(&inputs, &observed.session);
        let counted = state.insert(state::read(handle, &mut cache.state, &observed).await?);
        let (cache, snapshot) = (&mut cache.outputs, &counted.snapshot);
        unpublished = outputs::publish(handle, cache, &observed, snapshot, &secrets).await?;
    }
    Ok(Some(Synced {
        observed,
        inputs,
        unwritten_spec,
        attachments,
        invalid_request,
        state,
        unpublished,
    }))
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
    let subscription = subscribe(handle, cache, &session);
    let freshness = match handle.cause {
        Cause::Edited => Freshness::Since(handle.edited_by),
        _ => Freshness::Polled,
    };
    let snapshot = match subscription.snapshot(freshness).await {
        Err(error) if error.is_not_found() => {
            link::check_location(handle, host)?;
            return handle_not_found(handle, cache, &session, &subscription)
                .await
                .map(|()| None);
        }
        snapshot => snapshot?,
    };
    link::record(handle, host, &snapshot).await?;
    session.keep_token(handle, true).await?;
    Ok(Some(Observed {
        session,
        subscription,
        periods: context.periods,
        snapshot,
        freshness,
        runs: Vec::new(),
        tracked_vanished: false,
        speculative: None,
    }))
}

/// Succeeds if the workspace is gone and the object is being deleted. If the object is staying, the
/// workspace is forgotten, and the next reconcile creates a new one.
async fn handle_not_found(
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
    session: &Session,
    subscription: &Subscription,
) -> Result<(), Error> {
    not_found::prove_deleted(session, handle).await?;
    // The 404 may have come from an earlier poll, so it is checked again after the proof.
    match subscription.snapshot(Freshness::Fresh).await {
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.into()),
        Ok(_) => return Err(cluster::Error::Stale.into()),
    }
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

fn subscribe(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    session: &Arc<Session>,
) -> Arc<Subscription> {
    let id = &handle.status.workspace_id;
    let attachments = match &cache.subscription {
        Some((used, known)) if Arc::ptr_eq(used, session) && known.workspace() == id => {
            return Arc::clone(known);
        }
        // What the server showed or refused to another token does not apply to this one.
        Some(_) => attachments::Cache::default(),
        None => std::mem::take(&mut cache.attachments),
    };
    let (cluster, key) = (Arc::clone(&handle.cluster), handle.key.clone());
    let requeue = move || cluster.queue.requeue(&key, Cause::Progress);
    let subscription = Arc::new(Subscription::new(&session.poller, id, requeue));
    *cache = Cache {
        subscription: Some((Arc::clone(session), Arc::clone(&subscription))),
        attachments,
        failures: cache.failures,
        ..Cache::default()
    };
    subscription
}

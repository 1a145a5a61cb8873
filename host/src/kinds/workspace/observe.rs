//! Builds the lifecycle's [`Observation`] of a workspace. It only reads.

use jiff::Timestamp;
use runwarden_sdk::{Drift, Lock, LockHolder};

use super::cache::Cache;
use super::context::Context;
use super::sync::Synced;
use super::{commits, configuration_version, run_details, runs, state};
use crate::api::workspace::Workspace;
use crate::cluster::{self, Handle};
use crate::hcp::client::Error;
use crate::hcp::resources::{CurrentState, Run, Snapshot};
use crate::lifecycle::{DriftCheck, Observation};

pub async fn observe(
    context: &Context,
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    synced: &mut Synced,
) -> Result<Observation, Error> {
    let observed = &mut synced.observed;
    let mut seen = Observation {
        inputs: synced.inputs.digests.clone(),
        successor: context.owners.successor(handle, &observed.snapshot),
        unwritten_spec: synced.unwritten_spec.take(),
        unwritten_attachments: synced.attachments.blocks_runs.take(),
        ..Observation::default()
    };
    let unwritten = (seen.unwritten_spec.clone()).or(seen.unwritten_attachments.clone());

    runs::observe(handle, &mut cache.runs, observed, &mut seen).await?;
    if handle.memory().owes_a_run()
        && unwritten.is_none()
        && let Err(why) = configuration_version::to_run(&observed.session.client, handle).await
    {
        handle.requeue_after(context.periods.poll);
        seen.not_startable = Some(why);
    }
    let secrets = cache.secrets.with(&synced.inputs, &observed.session);
    run_details::add(
        handle,
        &mut cache.run_details,
        observed,
        &secrets,
        &mut seen,
    )
    .await?;

    let state = match synced.state.take() {
        Some(state) => state,
        None => state::read(handle, &mut cache.state, observed).await?,
    };
    let snapshot = &state.snapshot;
    // The poller reports neither the passing of time, nor a state that the server does not sideload.
    let overdue = snapshot.state_is_coming(Timestamp::now()) && seen.head.is_none();
    let unpolled = observed.snapshot.state == CurrentState::Unknown
        || snapshot.state != observed.snapshot.state && state.resources.is_none();
    if overdue || unpolled {
        handle.requeue_after(context.periods.poll);
    }
    seen.state.resources = state.resources;
    seen.state.ever_applied = match snapshot.state {
        CurrentState::Unknown => None,
        CurrentState::Absent => Some(false),
        CurrentState::Version(_) => Some(true),
    };
    seen.state.locks.extend(lock(snapshot, &observed.runs));
    seen.state.drift = drift(snapshot);
    if let Some(drift) = seen.state.drift.as_ref().filter(|drift| drift.drifted) {
        seen.drift = DriftCheck::Found(drift.checked_at.unwrap_or_default().to_string());
    }
    commits::add(handle, &mut cache.commits, observed, &mut seen).await?;
    // After a run, a state that cannot be read may have outputs that cannot be published.
    let hides_outputs = (state.unreadable.clone()).filter(|_| snapshot.current_run.is_some());
    seen.degraded = unwritten
        .or(synced.attachments.degraded.take())
        .or(synced.invalid_request.take())
        .or(hides_outputs)
        .or(synced.unpublished.take());
    seen.state_unreadable = state.unreadable;
    Ok(seen)
}

/// The workspace's lock, unless a run in progress holds it.
pub fn lock(snapshot: &Snapshot, runs: &[Run]) -> Option<Lock> {
    let holder = snapshot.locked_by.as_ref();
    let (id, kind) = holder.map_or(("unknown", ""), |holder| (&holder.id, &holder.kind));
    let in_progress = (runs.iter()).any(|run| run.id == id && !run.phase.has_ended());
    let mut lock = Lock::default();
    (lock.id, lock.holder) = (id.to_owned(), id.to_owned());
    lock.holder_kind = match kind {
        "runs" => LockHolder::Run,
        "users" => LockHolder::User,
        "teams" => LockHolder::Team,
        _ => LockHolder::Unknown,
    };
    (snapshot.attributes.locked && !in_progress).then_some(lock)
}

/// The result of the latest health assessment, unless it failed or there has been an apply since.
fn drift(snapshot: &Snapshot) -> Option<Drift> {
    let assessment = (snapshot.assessment.as_ref()).filter(|it| it.succeeded != Some(false))?;
    let current = snapshot.current_run.as_ref();
    let applied = current.filter(|run| run.status == "applied" && run.targets.is_empty());
    if applied.is_some_and(|run| run.created_at > assessment.created_at) {
        return None;
    }
    let mut drift = Drift::default();
    drift.drifted = assessment.drifted?;
    drift.resources = assessment.resources_drifted;
    drift.checked_at = assessment.created_at.map(cluster::timestamp);
    Some(drift)
}

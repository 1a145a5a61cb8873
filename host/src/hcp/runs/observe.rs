//! Builds the lifecycle's [`Observation`] of a workspace's runs and state.

use jiff::Timestamp;
use runwarden_sdk::{Drift, Lock, LockHolder, Phase};

use super::cache::Cache;
use super::observed::Observed;
use super::plan_details::masked_plan;
use super::secrets::Given;
use super::{cost_estimate, details, follow, outputs, state};
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::{self, Handle};
use crate::hcp::claims::Share;
use crate::hcp::client::Error;
use crate::hcp::resources::{CurrentState, Run, Snapshot};
use crate::lifecycle::{Condition, DriftCheck, Observation, ObservedRun, Unavailable};
use crate::runner::details::PackedDetails;

/// A workspace whose followed runs have been read.
pub struct Synced {
    /// The workspace and its runs.
    pub observed: Observed,
    /// The id of the successful run whose outputs are published, if it is the current run.
    pub published: Option<String>,
    given: Given,
    share: Share,
    /// The state, if it was read to publish its outputs.
    state: Option<state::Counted>,
    /// Why the outputs are not published.
    unpublished: Option<Condition>,
}

/// Reads the runs that the object follows. Then, if `has_outputs` agrees, it publishes the outputs.
pub async fn catch_up(
    handle: &mut Handle<impl RemoteRuns>,
    cache: &mut Cache,
    mut observed: Observed,
    (given, share): (Given, Share),
    has_outputs: impl FnOnce(&Snapshot) -> bool,
) -> Result<Synced, crate::hcp::Error> {
    let memory = handle.memory_mut();
    let is_another_objects = |run: &ObservedRun| {
        share.excludes(&run.id) && !memory.has_started(run) && !run.state_unsaved
    };
    if memory.tracked.as_ref().is_some_and(is_another_objects) {
        memory.detach();
    }
    // Outputs come from the state, so the snapshot must first catch up with the runs.
    follow::catch_up(handle, &mut cache.followed, &mut observed).await?;
    let (mut state, mut unpublished, mut published) = (None, None, None);
    if !handle.is_deleting() && has_outputs(&observed.snapshot) {
        let secrets = cache.secrets.with(&given, &observed);
        let counted = state.insert(state::read(handle, &mut cache.state, &observed).await?);
        let (cache, snapshot) = (&mut cache.outputs, &counted.snapshot);
        match outputs::publish(handle, cache, &observed, snapshot, &secrets).await? {
            Ok(true) => {
                let run = snapshot.current_run.as_ref();
                published = run
                    .filter(|it| it.phase == Phase::Succeeded)
                    .map(|it| it.id.clone());
            }
            Ok(false) => {}
            Err(why) => unpublished = Some(why),
        }
    }
    Ok(Synced {
        observed,
        published,
        given,
        share,
        state,
        unpublished,
    })
}

/// Reports the object's share of the runs, and the state. It only reads.
pub async fn observe(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    synced: &mut Synced,
) -> Result<Observation, Error> {
    let (observed, mut seen) = (&mut synced.observed, Observation::default());
    follow::observe(
        handle,
        &mut cache.followed,
        &mut cache.search,
        observed,
        &mut seen,
    )
    .await?;
    let inherited = seen.inherited.clone();
    let is_in_share = |run: &ObservedRun| {
        synced.share.covers(&run.id)
            || handle.memory().has_started(run)
            || inherited.as_ref() == Some(&run.id)
            || handle.memory().tracked.iter().any(|it| it.id == run.id)
    };
    let current = observed.snapshot.current_run.as_ref().map(|run| &run.id);
    let unfinished = (seen.runs.iter()).filter(|it| !it.phase.has_ended() && !it.plan_only);
    let is_idle = unfinished.clone().next().is_none();
    let head = (unfinished.filter(|it| is_in_share(it)))
        .min_by_key(|it| (Some(&it.id) != current, it.order));
    seen.head = head.map(|run| run.id.clone());

    let secrets = cache.secrets.with(&synced.given, observed);
    details::add(handle, &mut cache.details, observed, &secrets, &mut seen).await?;
    // A state that was not saved concerns every object in the workspace.
    seen.runs
        .retain(|run| is_in_share(run) || run.state_unsaved);

    let state = match synced.state.take() {
        Some(state) => state,
        None => state::read(handle, &mut cache.state, observed).await?,
    };
    let snapshot = &state.snapshot;
    // The poller reports neither the passing of time, nor a state that the server does not sideload.
    let overdue = snapshot.state_is_coming(Timestamp::now()) && is_idle;
    let unpolled = observed.snapshot.state == CurrentState::Unknown
        || snapshot.state != observed.snapshot.state && state.resources.is_none();
    if overdue || unpolled {
        handle.requeue_after(observed.periods.poll);
    }
    seen.state.resources = state.resources;
    seen.state.ever_applied = match snapshot.state {
        CurrentState::Unknown => None,
        CurrentState::Absent => Some(false),
        CurrentState::Version(_) => Some(true),
    };
    seen.state.drift = drift(snapshot);
    if !matches!(synced.share, Share::Own(_)) {
        seen.state.locks.extend(lock(snapshot, &observed.runs));
        if let Some(drift) = seen.state.drift.as_ref().filter(|drift| drift.drifted) {
            seen.drift = DriftCheck::Found(drift.checked_at.unwrap_or_default().to_string());
        }
    }
    // After a run, a state that cannot be read may have outputs that cannot be published.
    let hides_outputs = (state.unreadable.clone()).filter(|_| snapshot.current_run.is_some());
    seen.degraded = hides_outputs.or(synced.unpublished.take());
    seen.state_unreadable = state.unreadable;
    Ok(seen)
}

/// Reads the details of the plan that `run` has made: its reports and, if asked, the masked plan.
pub async fn plan_details(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    synced: Option<&Synced>,
    run: &ObservedRun,
    with_plan: bool,
) -> Result<PackedDetails, Unavailable> {
    let Synced {
        observed, given, ..
    } = synced.ok_or_else(Unavailable::unread)?;
    let secrets = cache.secrets.with(given, observed);
    let plan = match with_plan {
        true => masked_plan(handle, observed, &secrets, run).await,
        false => Err(Unavailable::unread()),
    };
    let reports = cost_estimate::reports(&observed.session.client, &run.id).await?;
    Ok(PackedDetails { plan, reports })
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
    if applied.is_some_and(|run| run.queued_at() > assessment.created_at) {
        return None;
    }
    let mut drift = Drift::default();
    drift.drifted = assessment.drifted?;
    drift.resources = assessment.resources_drifted;
    drift.checked_at = assessment.created_at.map(cluster::timestamp);
    Some(drift)
}

//! One observation of a Workspace: reach its workspace, bring that in line with the spec, report.

use std::sync::Arc;

use jiff::Timestamp;
use runwarden_sdk::{Drift, Lock, LockHolder, Phase, State};

use super::inputs::Inputs;
use super::link::{self, Linker};
use super::{
    Workspaces, absence, details, mirror, outputs, runs, secrets, served, settings, source, state,
    sync,
};
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::{self, Cause, Handle, Severity};
use crate::hcp::Error as Trouble;
use crate::hcp::Session;
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::{CurrentState, Run, Snapshot};
use crate::lifecycle::{DriftCheck, Health, InputDigests, Observation, Reason};

/// What is held in memory for one object. Losing it costs requests and nothing else.
#[derive(Default)]
pub struct Notes {
    pub watch: Option<Arc<Watch>>,
    pub runs: runs::Notes,
    pub state: state::Notes,
    secrets: secrets::Notes,
    details: details::Notes,
    outputs: outputs::Notes,
    settings: settings::Notes,
    sync: sync::Notes,
    /// How many observations in a row have failed.
    failures: u32,
}

/// The means to read and write one workspace.
pub struct Watch {
    pub session: Arc<Session>,
    pub shared: Arc<sync::Shared>,
    pub subscription: Subscription,
}

/// What an observation saw, for the rest of its pass.
pub struct Sight {
    pub watch: Arc<Watch>,
    pub snapshot: Arc<Snapshot>,
    pub freshness: Freshness,
    /// The current run, and every other that matters to the object.
    pub runs: Vec<Run>,
    /// The last plan-only run that was asked for, while there may be news of it.
    pub speculative: Option<Run>,
}

pub async fn observe(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
) -> Result<(Observation, Option<Sight>), cluster::Error> {
    let why = match look(hcp, handle, notes).await {
        Ok(seen) => {
            notes.failures = 0;
            return Ok(seen);
        }
        Err(Trouble::Cluster(error)) => return Err(error),
        Err(Trouble::Condition(why)) => why,
    };
    if why.reason == Reason::AlreadyOwned {
        *notes = Notes::default();
        if handle.is_deleting() {
            link::renounce(handle).await?;
        }
        return Ok((Observation::foreign(why), None));
    }
    if why.health != Health::Stalled {
        handle.requeue_after(hcp.sessions.options.poll_interval * (1 << notes.failures.min(6)));
    }
    notes.failures = notes.failures.saturating_add(1);
    Ok((Observation::unknown(why), None))
}

async fn look(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
) -> Result<(Observation, Option<Sight>), Trouble> {
    if handle.is_deleting() && handle.memory().remote_deleted {
        return Ok((Observation::absent(), None));
    }
    hcp.owners.check(handle, &hcp.sessions).await?;
    let was_linked = link::recall(handle);

    let mut sight = match reach(hcp, handle, notes).await {
        Ok(Some(sight)) => sight,
        Ok(None) => return Ok((Observation::absent(), None)),
        // No create was ever sent, so a token that never worked need not hold up the deletion.
        Err(Trouble::Condition(why))
            if handle.is_deleting()
                && link::was_never_made(handle)
                && matches!(why.reason, Reason::TokenMissing | Reason::TokenRejected) =>
        {
            return Ok((Observation::absent(), None));
        }
        Err(trouble) => return Err(trouble),
    };
    served::keep(handle, was_linked).await?;
    let inputs = Inputs::read(handle).await?;
    let mut seen = Observation {
        inputs: inputs.digests(&handle.object().spec),
        successor: (hcp.owners.successor(handle, &sight.snapshot)).map(|key| key.to_string()),
        ..Observation::default()
    };
    configure(hcp, handle, notes, &mut sight, &inputs, &mut seen).await?;
    seen.degraded = seen.degraded.or(mirror::run_new(handle).await?);

    runs::gather(hcp, handle, &mut notes.runs, &mut sight, &mut seen).await?;
    let session = &sight.watch.session;
    if handle.memory().owes_a_run()
        && seen.not_startable.is_none()
        && let Err(why) = source::version(&session.client, handle).await
    {
        handle.requeue_after(hcp.sessions.options.poll_interval);
        seen.not_startable = Some(why);
    }
    let digest = seen.inputs.as_ref().map(InputDigests::digest);
    let secrets = notes.secrets.with(&inputs, digest, session);
    details::add(handle, &mut notes.details, &sight, &secrets, &mut seen).await?;

    let reading = state::read(handle, &mut notes.state, &sight).await?;
    let snapshot = &reading.snapshot;
    // No poll tells of time passing, nor of what a server does not sideload.
    let overdue = snapshot.state_is_coming(Timestamp::now()) && seen.head.is_none();
    let unpolled = sight.snapshot.state == CurrentState::Unknown
        || snapshot.state != sight.snapshot.state && reading.resources.is_none();
    if overdue || unpolled {
        handle.requeue_after(hcp.sessions.options.poll_interval);
    }
    note_doubt(handle, &reading, &mut seen);
    let unpublished =
        outputs::publish(hcp, handle, &mut notes.outputs, session, snapshot, &secrets).await?;
    seen.degraded = seen.degraded.or(unpublished);
    seen.state = facts(&reading, &sight.runs);
    if let Some(Drift {
        drifted: true,
        checked_at,
        ..
    }) = seen.state.drift
    {
        seen.drift = DriftCheck::Found(checked_at.unwrap_or_default().to_string());
    }
    Ok((seen, Some(sight)))
}

/// Reads the object's workspace, first creating it if need be. `None` if a deletion has none.
async fn reach(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
) -> Result<Option<Sight>, Trouble> {
    let host = hcp.sessions.host();
    if let Some(moved) = link::moved(handle, host).filter(|_| !link::may_follow(handle, host)) {
        return Err(moved);
    }
    let session = hcp.sessions.open(handle).await?;
    session.keep_token(handle, false).await?;
    let shared = hcp.organizations.get(
        &session,
        hcp.sessions.options.poll_interval,
        hcp.options.workspace_sync_period,
    );
    if handle.status.workspace_id.is_empty() {
        notes.watch = None;
        let (patience, first_try) = (hcp.bounds.request_deadline, notes.failures == 0);
        let mut linker = Linker {
            handle,
            session: &session,
            shared: &shared,
            owners: &hcp.owners,
            notes: &mut notes.sync,
            host,
            patience,
            first_try,
        };
        if !linker.link().await? {
            return Ok(None);
        }
        // Another shard may have given it to another object in the same moment.
        hcp.owners.check(handle, &hcp.sessions).await?;
    }
    let watch = watch(handle, notes, shared);
    let freshness = if handle.cause == Cause::Edited {
        Freshness::Since(handle.edited_by)
    } else {
        Freshness::Polled
    };
    match watch.subscription.snapshot(freshness).await {
        Ok(snapshot) => {
            link::pin(handle, host, &snapshot).await?;
            watch.session.keep_token(handle, true).await?;
            Ok(Some(Sight {
                watch,
                snapshot,
                freshness,
                runs: Vec::new(),
                speculative: None,
            }))
        }
        Err(error) if error.is_not_found() => missing(handle, notes, &watch, host).await,
        Err(error) => Err(error.into()),
    }
}

async fn missing(
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
    watch: &Watch,
    host: &str,
) -> Result<Option<Sight>, Trouble> {
    link::moved(handle, host).map_or(Ok(()), Err)?;
    absence::prove(&watch.session, handle).await?;
    // The 404 may have been an earlier poll's, and must still hold now that the evidence is in.
    match watch.subscription.snapshot(Freshness::Fresh).await {
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.into()),
        Ok(_) => return Err(cluster::Error::Stale.into()),
    }
    if handle.is_deleting() {
        return Ok(None);
    }
    let message = format!(
        "Workspace {} has been deleted, so a new one is created.",
        handle.status.workspace_id
    );
    link::unlink(handle).await?;
    handle
        .event(Severity::Warning, "WorkspaceGone", &message)
        .await;
    *notes = Notes::default();
    Err(cluster::Error::Stale.into())
}

fn watch(handle: &Handle<Workspace>, notes: &mut Notes, shared: Arc<sync::Shared>) -> Arc<Watch> {
    let session = Arc::clone(&shared.session);
    let id = &handle.status.workspace_id;
    let current = |watch: &Arc<Watch>| {
        Arc::ptr_eq(&watch.session, &session) && watch.subscription.workspace() == id
    };
    if let Some(watch) = notes.watch.clone().filter(current) {
        return watch;
    }
    let (cluster, key) = (Arc::clone(&handle.cluster), handle.key.clone());
    let wake = move || cluster.queue.requeue(&key, Cause::Progress);
    let watch = Arc::new(Watch {
        subscription: Subscription::new(&session.poller, id, wake),
        shared,
        session,
    });
    // What another token was refused or shown says nothing of this one.
    let just_linked = notes
        .watch
        .is_none()
        .then(|| std::mem::take(&mut notes.sync));
    *notes = Notes {
        sync: just_linked.unwrap_or_default(),
        watch: Some(Arc::clone(&watch)),
        failures: notes.failures,
        ..Notes::default()
    };
    watch
}

/// Writes the spec to the workspace. What fails here degrades the object and stops no deletion.
async fn configure(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
    sight: &mut Sight,
    inputs: &Inputs,
    seen: &mut Observation,
) -> Result<(), Trouble> {
    if let Some(invalid) = link::invalid_spec(handle) {
        seen.not_startable = Some(invalid.clone()).filter(|_| !handle.is_deleting());
        seen.degraded = Some(invalid);
        return Ok(());
    }
    let unwritten =
        settings::write(hcp, handle, &mut notes.settings, &mut notes.sync, sight).await?;
    let (shared, snapshot) = (&sight.watch.shared, &sight.snapshot);
    let report = sync::attachments(
        sync::Scope {
            handle,
            shared,
            snapshot,
            inputs,
        },
        &mut notes.sync,
    )
    .await;
    if report.wrote {
        sight.watch.subscription.written();
    }
    if handle.is_deleting() {
        // A destroy waits for new credentials that are on their way, but not for a refused write.
        seen.not_startable = report
            .not_startable
            .filter(|why| why.health != Health::Stalled);
    } else {
        let blocking = unwritten.or(inputs.incomplete()).or(report.not_startable);
        seen.degraded = blocking.clone().or(report.degraded);
        seen.not_startable = blocking;
    }
    Ok(())
}

/// Shows that the state cannot be counted where that keeps a deletion waiting, or hides outputs.
fn note_doubt(handle: &Handle<Workspace>, reading: &state::Reading, seen: &mut Observation) {
    let memory = handle.memory();
    if !handle.is_deleting() {
        let has_run = reading.snapshot.current_run.is_some();
        seen.degraded = (seen.degraded.take()).or(reading.doubt.clone().filter(|_| has_run));
    } else if seen.head.is_none() && memory.intent.is_none() {
        let waits = match handle.object().spec.deletion_policy {
            DeletionPolicy::Soft => true,
            DeletionPolicy::Destroy => seen
                .runs
                .iter()
                .any(|run| run.is_full_destroy() && run.phase == Phase::Succeeded),
            DeletionPolicy::Retain | DeletionPolicy::Force => false,
        };
        seen.hindrance = reading.doubt.clone().filter(|_| waits);
    }
}

fn facts(reading: &state::Reading, runs: &[Run]) -> State {
    let snapshot = &reading.snapshot;
    let mut state = State::default();
    state.resources = reading.resources;
    state.ever_applied = match snapshot.state {
        CurrentState::Unknown => None,
        CurrentState::Absent => Some(false),
        CurrentState::Version(_) => Some(true),
    };
    state.locks.extend(lock(snapshot, runs));
    state.drift = drift(snapshot);
    state
}

/// The workspace's lock, unless it is only that of a run in progress.
pub fn lock(snapshot: &Snapshot, runs: &[Run]) -> Option<Lock> {
    let (id, kind) = snapshot
        .locked_by
        .as_ref()
        .map_or(("unknown", ""), |holder| (&holder.id, &holder.kind));
    let in_progress = runs
        .iter()
        .any(|run| run.id == id && !run.phase.has_ended());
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

/// The latest assessment's finding, unless it failed or an apply has come since.
fn drift(snapshot: &Snapshot) -> Option<Drift> {
    let assessment = snapshot
        .assessment
        .as_ref()
        .filter(|result| result.succeeded != Some(false))?;
    let applied = snapshot
        .current_run
        .as_ref()
        .filter(|run| run.status == "applied" && run.targets.is_empty());
    if applied.is_some_and(|run| run.created_at > assessment.created_at) {
        return None;
    }
    let mut drift = Drift::default();
    drift.drifted = assessment.drifted?;
    drift.resources = assessment.resources_drifted;
    drift.checked_at = assessment.created_at.map(cluster::timestamp);
    Some(drift)
}

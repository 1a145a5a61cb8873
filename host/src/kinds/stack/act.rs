//! Carries out the effect that the lifecycle has decided on.

use runwarden_sdk::Phase;

use super::error::StepError;
use super::inputs;
use super::jobs::{self, Jobs, Request, cleanup};
use super::namespaces::Namespaces;
use super::requests::create_once;
use super::runs::{self, RunQueue};
use super::state::{self, StateCache, StateStore};
use crate::api::run::RunStatus;
use crate::api::stack::{JobStep, Stack};
use crate::cluster::{self, Error, Handle};
use crate::lifecycle::{Condition, Effect, Failure, Intent, Reason};
use crate::runner::input::Work;

/// Carries out one effect. `runs` are those that it was decided on, so a write to one that has changed
/// since then fails.
pub async fn act(
    handle: &mut Handle<Stack>,
    namespaces: &Namespaces,
    runs: &mut RunQueue,
    jobs: Jobs<'_>,
    cache: &mut StateCache,
    effect: &Effect,
) -> Result<(), Failure> {
    Ok(match effect {
        Effect::Start(intent) => return create_run(handle, namespaces, intent).await,
        Effect::Approve { run } => approve(handle, runs, run).await,
        Effect::Discard { run } => end_run(handle, runs, run, Phase::Discarded).await,
        Effect::Cancel { run } => end_run(handle, runs, run, Phase::Cancelled).await,
        Effect::Supersede { run } => end_run(handle, runs, run, Phase::Superseded).await,
        Effect::Unlock { locks } => match state::open(handle, namespaces, cache).await? {
            Some(store) => unlock(handle, namespaces, &store, locks).await,
            None => unlock_in_a_job(handle, runs, jobs, locks).await,
        },
        Effect::SafeDelete => delete_state(handle, namespaces, cache, true).await,
        Effect::ForceDelete => delete_state(handle, namespaces, cache, false).await,
        Effect::Expire => unreachable!("the controller deletes the object"),
        Effect::Release { .. } => release(handle, namespaces).await,
    }?)
}

async fn create_run(
    handle: &Handle<Stack>,
    namespaces: &Namespaces,
    intent: &Intent,
) -> Result<(), Failure> {
    if cluster::now() > intent.deadline {
        return Err(busy("the request's deadline had passed").into());
    }
    let api = handle.cluster.api(namespaces.for_work());
    let created = create_once(&api, &runs::run_for(handle, intent)).await;
    created.map_err(|error| match &error {
        Error::Request { cause, .. }
            if matches!(cluster::status_code(cause), None | Some(500..)) =>
        {
            Failure::Uncertain(error.to_string())
        }
        _ => StepError::from(error).into(),
    })
}

async fn approve(handle: &Handle<Stack>, runs: &mut RunQueue, name: &str) -> Result<(), StepError> {
    let awaits = |index: &usize| runs[*index].phase() == Phase::AwaitingConfirmation;
    if let Some(index) = runs.find(name).filter(awaits) {
        let review = (handle.status.lifecycle.review.iter()).filter(|it| it.run == name);
        let approve = |it: &mut RunStatus| {
            (it.approved, it.phase) = (true, Phase::Queued);
            it.approved_by = review.flat_map(|it| it.approved_by.clone()).collect();
        };
        runs.update(handle, index, approve).await?;
    }
    Ok(())
}

/// An executing Run is only marked. The next sync stops its Job, even after a restart.
async fn end_run(
    handle: &Handle<Stack>,
    runs: &mut RunQueue,
    name: &str,
    phase: Phase,
) -> Result<(), StepError> {
    let Some(index) = runs.find(name) else {
        return Ok(());
    };
    match runs[index].phase() {
        Phase::Queued | Phase::AwaitingConfirmation => runs.end(handle, index, phase).await?,
        Phase::Planning | Phase::Applying if phase == Phase::Cancelled => {
            (runs.update(handle, index, |it| it.cancelling = true)).await?;
        }
        _ => {}
    }
    Ok(())
}

async fn unlock(
    handle: &Handle<Stack>,
    namespaces: &Namespaces,
    state: &StateStore,
    locks: &[String],
) -> Result<(), StepError> {
    if state.is_unmigrated {
        return Ok(state::unlock_unmigrated(handle, namespaces, locks).await?);
    }
    // The id in status may have been cut short.
    if state.lock().is_some_and(|lock| locks.contains(&lock.id)) {
        state
            .store
            .update_from(&state.history, |it| it.lock = None)
            .await?;
    }
    Ok(())
}

async fn unlock_in_a_job(
    handle: &mut Handle<Stack>,
    runs: &mut RunQueue,
    mut jobs: Jobs<'_>,
    locks: &[String],
) -> Result<(), StepError> {
    if let Some(why) = jobs.unlock_failure() {
        return Err(Condition::stalled(Reason::Locked, why).into());
    }
    match &handle.status.job {
        Some(job) if job.step == JobStep::Unlock => return Ok(()),
        Some(job) => return Err(still_running(job.host())),
        None => {}
    }
    let resolved = inputs::resolve(handle, jobs.options).await?;
    let (inputs, locks) = (resolved.inputs.clone(), locks.to_vec());
    let request = Request::new(Work::Unlock { inputs, locks }, &resolved, None);
    jobs.launch(handle, runs, request).await.map(drop)
}

/// Deletes the state from the state store. Nothing is ever deleted from a backend of the user's own.
async fn delete_state(
    handle: &mut Handle<Stack>,
    namespaces: &Namespaces,
    cache: &mut StateCache,
    only_if_empty: bool,
) -> Result<(), StepError> {
    wait_for_apply(handle)?;
    let Some(store) = state::open(handle, namespaces, cache).await? else {
        return Ok(());
    };
    if store.is_unmigrated || state::needs_move(handle) {
        return Err(busy("it has yet to be moved"));
    }
    state::refresh(handle, &store)?;
    if let Some(lock) = store.lock().filter(|_| only_if_empty) {
        return Err(busy(&format!("{} holds its lock", lock.holder)));
    }
    if only_if_empty && state::current(handle).and_then(|known| known.resources) != Some(0) {
        return Err(busy("it is no longer empty"));
    }
    // The pin is removed first. After a crash or a lost reply, it would report our deletion as a loss.
    if state::pin(&handle.status).is_some() {
        state::forget(handle).await?;
        handle.save().await?;
    }
    store.delete().await?;
    handle.status.state = None;
    Ok(())
}

/// Deletes everything but the state. A plan may hold that state's lock, so it is stopped first.
async fn release(handle: &Handle<Stack>, namespaces: &Namespaces) -> Result<(), StepError> {
    wait_for_apply(handle)?;
    if let Some(job) = handle.status.job.as_ref().filter(|job| job.pod.is_some()) {
        jobs::stop(handle, job).await?;
        return Err(still_running(&job.name));
    }
    Ok(cleanup::delete_all(&handle.cluster, &namespaces.all(), handle.uid()).await?)
}

/// An apply that lost its rights or its state could not record what it has created.
fn wait_for_apply(handle: &Handle<Stack>) -> Result<(), StepError> {
    match &handle.status.job {
        Some(job) if matches!(job.step, JobStep::Apply | JobStep::Move) => {
            Err(still_running(job.host()))
        }
        _ => Ok(()),
    }
}

fn still_running(job: &str) -> StepError {
    busy(&format!("the Job {job} is still running"))
}

/// An error that becomes [`Failure::Busy`].
fn busy(why: &str) -> StepError {
    Condition::reconciling(Reason::BackendBusy, why).into()
}

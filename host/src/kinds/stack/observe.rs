//! Builds the observation that the lifecycle decides from. It only reads.

use kube::ResourceExt;
use runwarden_sdk::{Commit, Phase, Plan};

use super::requests::read_plan;
use super::runs::{self, RunQueue};
use super::sync::Synced;
use super::{jobs, state};
use crate::api::stack::Stack;
use crate::cluster::{Cluster, Error, Handle};
use crate::lifecycle::{DriftCheck, EndedPlanOnly, Observation, Reason, Remote, Unavailable};
use crate::runner::details::PackedDetails;

/// The summary of the plan with this digest.
pub type CachedPlan = Option<(String, Plan)>;

/// Describes the Stack's state and Runs. `dependents` are the Stacks that depend on it.
pub async fn observe(
    handle: &Handle<Stack>,
    synced: &Synced,
    dependents: Vec<String>,
    plan: &mut CachedPlan,
) -> Result<Observation, Error> {
    let (queue, spec) = (&synced.runs, &handle.object().spec);
    let mut base = Observation {
        remote: synced.remote.clone(),
        ..Observation::default()
    };
    // A suspended Stack's Job runs to its end.
    base.knows_runs =
        matches!(&base.remote, Remote::Unknown(why) if why.reason == Reason::Suspended);
    if base.knows_runs || base.remote == Remote::Present {
        // A deleted Run counts as gone only once its Job has ended.
        let running = handle.status.job.as_ref().and_then(|job| job.run.as_ref());
        let is_gone = |id: &String| queue.find(id).is_none() && running != Some(id);
        base.tracked_vanished = handle.memory().tracked.iter().any(|run| is_gone(&run.id));
        base.runs = runs::observed(queue, &handle.status);
    }
    if synced.remote != Remote::Present {
        return Ok(base);
    }
    let applied = queue.last_with(|it| it.apply.is_some() && it.phase == Phase::Succeeded);
    let (mut state, recorded_locks) = state::describe(handle, applied.is_some());
    for held in synced.lock.iter().chain(recorded_locks) {
        let lock = jobs::describe_lock(handle, queue, held).await?;
        state.locks.push(lock);
    }
    let drift_every = spec.drift_interval.as_ref().and_then(|it| it.parse().ok());
    let unsaved = queue.last_with(|status| status.state_unsaved);
    Ok(Observation {
        inputs: synced.inputs.clone(),
        commit: synced.commit.as_ref().map(|id| Commit::new(id, None)),
        first_inputs_want_run: true,
        not_startable: synced.not_startable.clone(),
        degraded: synced.degraded.clone().or(synced.not_startable.clone()),
        hindrance: synced.hindrance.clone(),
        state,
        head: queue.head().map(ResourceExt::name_any),
        plan: plan_under_review(&handle.cluster, queue, plan).await?,
        ended_plan_only: ended_plan_only(handle, queue, &base).await?,
        searched: true,
        drift: drift_every.map_or(DriftCheck::None, DriftCheck::Every),
        dependents,
        dependencies: synced.dependencies.clone(),
        successor: synced.successor.clone(),
        outdated_plans: synced.outdated_plans.clone(),
        rescued_state: unsaved.and_then(|run| run.status.as_ref()?.rescued_state.clone()),
        state_stays: spec.backend.is_some(),
        ..base
    })
}

async fn plan_under_review(
    cluster: &Cluster,
    queue: &RunQueue,
    cached: &mut CachedPlan,
) -> Result<Option<Plan>, Error> {
    let earlier = cached.take();
    let head = (queue.head()).filter(|run| run.phase() == Phase::AwaitingConfirmation);
    let Some((run, job)) = head.and_then(|run| Some((run, run.jobs().next()?))) else {
        return Ok(None);
    };
    let digest = job.digest.clone().unwrap_or_default();
    let plan = match earlier {
        Some((known, plan)) if known == digest => Some(plan),
        _ => read_plan(cluster, run).await?.and_then(|it| it.summary),
    };
    *cached = plan.clone().map(|plan| (digest, plan));
    Ok(plan)
}

/// The first plan-only Run that has ended since the policies were to see its plan.
async fn ended_plan_only(
    handle: &Handle<Stack>,
    queue: &RunQueue,
    seen: &Observation,
) -> Result<Option<EndedPlanOnly>, Error> {
    let has_ended = |id: &&String| seen.run(id).is_none_or(|run| run.phase.has_ended());
    let Some(id) = handle.memory().unreviewed.iter().find(has_ended) else {
        return Ok(None);
    };
    let mut ended = EndedPlanOnly::without_plan(id);
    let stored = queue.find(id).map(|index| &queue[index]);
    if let Some(stored) = stored.filter(|run| run.phase() == Phase::Succeeded)
        && let Some(run) = runs::describe(stored, handle.memory().intent.as_ref())
    {
        let bundle = read_plan(&handle.cluster, stored).await?;
        // A plan with no changes has no summary, and nothing to review.
        if bundle.as_ref().is_none_or(|it| it.summary.is_some()) {
            (ended.run, ended.plan) = (run, bundle.and_then(|it| it.summary));
            ended.is_preview = stored.is_preview();
        }
    }
    Ok(Some(ended))
}

/// Reads the details of this Run's plan.
pub async fn plan_details(
    cluster: &Cluster,
    queue: &RunQueue,
    id: &str,
    with_plan: bool,
) -> Result<PackedDetails, Unavailable> {
    let run = queue.find(id).map(|index| &queue[index]);
    let planned = run.and_then(|run| Some((run, run.jobs().next()?)));
    let (run, job) = planned.ok_or_else(Unavailable::unreadable)?;
    let (api, digest) = (cluster.api(run.namespace_name()), job.digest.as_deref());
    let read = PackedDetails::read(&api, &job.name, digest.unwrap_or_default(), with_plan).await;
    read.map_err(|error| error.unavailable())
}

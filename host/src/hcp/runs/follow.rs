//! Reads the runs that matter to an object. Listing runs has a low rate limit, so it is done rarely.

use std::time::Instant;

use runwarden_sdk::{Actor, Phase};

use super::observed::Observed;
use super::search::{self, nonce};
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::{self, Handle};
use crate::hcp::client::{Error, Priority};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::Run;
use crate::lifecycle::{EndedPlanOnly, Observation, ObservedRun};

/// What is remembered of an object's runs between reconciles.
#[derive(Default)]
pub struct Cache {
    queue: Option<Queue>,
    /// The last run that had ended ahead of the snapshot. The workspace has been read again since.
    caught_up: Option<String>,
    /// The current run, while it was last seen unfinished.
    head: Option<String>,
    /// An unfinished run that another replaced as current between two polls. How it ended may make the state suspect.
    replaced: Option<String>,
}

/// The unfinished runs as they were last listed.
struct Queue {
    at: Instant,
    behind: Option<String>,
    runs: Vec<Run>,
}

/// How many poll intervals a listing of the queue is good for.
const QUEUE_INTERVALS: u32 = 6;

/// Reads the runs that the object follows. If one of them may have changed the state since the
/// snapshot was taken, the snapshot is read again.
pub async fn catch_up(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    observed: &mut Observed,
) -> Result<(), Error> {
    let memory = handle.memory();
    let followed = (memory.tracked.as_ref())
        .filter(|run| !run.phase.has_ended() || run.phase == Phase::Failed && run.error.is_none())
        .map(|run| &run.id);
    let created = (memory.intent.as_ref()).and_then(|intent| intent.run.as_ref());
    let current = observed.snapshot.current_run.as_ref();
    if let Some(head) = cache.head.take()
        && current.is_some_and(|run| run.id != head)
    {
        cache.replaced = Some(head);
    }
    cache.head = (current.filter(|run| !run.phase.has_ended())).map(|run| run.id.clone());
    let ids = [
        followed,
        inherited(handle),
        created,
        cache.replaced.as_ref(),
    ];

    read(observed, ids).await?;
    // A run that is missing, or ahead of the snapshot, means little until the workspace is read again.
    let is_new = |run: &&Run| is_ahead(run, observed) && cache.caught_up.as_ref() != Some(&run.id);
    let ahead = (observed.runs.iter().find(is_new)).map(|run| (run.id.clone(), run.phase));
    let is_missing = |observed: &Observed| followed.is_some_and(|id| observed.run(id).is_none());
    if ahead.is_some() || is_missing(observed) {
        observed.snapshot = observed.read_again().await?;
        cache.caught_up = ahead.and_then(|(id, phase)| phase.has_ended().then_some(id));
        read(observed, ids).await?;
    }
    observed.tracked_vanished = is_missing(observed);
    Ok(())
}

/// Adds the runs that take a search or a listing to find, and reports all the runs in `seen`.
pub async fn observe(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    searches: &mut search::Cache,
    observed: &mut Observed,
    seen: &mut Observation,
) -> Result<(), Error> {
    let memory = handle.memory();
    if let Some(intent) = &memory.intent {
        let known = Vec::from_iter(memory.runs().map(|run| &run.id).chain(&memory.speculative));
        seen.searched = search::search(searches, observed, intent, &known).await?;
    }
    if memory.tracked.iter().any(|run| run.phase.is_unsuccessful()) {
        add_queue(handle, cache, observed).await;
    }
    observed.speculative = speculative(handle, observed).await?;
    seen.ended_plan_only = ended_plan_only(handle, observed).await?;
    let kept = observed.runs.iter().chain(&observed.speculative);
    let kept = Vec::from_iter(kept.map(|run| &run.id).chain(&memory.unreviewed));
    (observed.subscription).follow_only(|run| kept.contains(&&run.id));

    seen.runs = observed.runs.iter().map(to_observed_run).collect();
    seen.tracked_vanished = observed.tracked_vanished;
    seen.inherited = inherited(handle).cloned();
    Ok(())
}

/// The run that HashiCorp's operator may have started for the object, if it is not the tracked run.
fn inherited<K: RemoteRuns>(handle: &Handle<K>) -> Option<&String> {
    let is_tracked = |id: &String| handle.memory().tracked.iter().any(|run| run.id == *id);
    let destroy = K::remote(&handle.status).destroy_run_id.as_ref();
    // Our own summary of a run always has its phase.
    let theirs = (handle.status.as_ref().run.as_ref()).filter(|run| run.phase.is_empty());
    (destroy.filter(|_| handle.is_deleting()))
        .or(theirs.map(|run| &run.id))
        .filter(|id| !id.is_empty() && !is_tracked(id))
}

async fn read(observed: &mut Observed, ids: [Option<&String>; 4]) -> Result<(), Error> {
    observed.runs = observed.snapshot.current_run.iter().cloned().collect();
    for id in ids.into_iter().flatten() {
        let run = (observed.subscription).run(&observed.snapshot, id, observed.freshness);
        let run = run.await?;
        observed.add(run);
    }
    Ok(())
}

/// After a failure, a person may have queued a repair, which the current run does not show.
async fn add_queue(handle: &Handle<impl RemoteRuns>, cache: &mut Cache, observed: &mut Observed) {
    let current = observed.snapshot.current_run.as_ref();
    // Outside a deletion an unfinished current run is attached, and the runs behind it follow in turn.
    let is_blocked = match current.is_some_and(|run| !run.phase.has_ended()) {
        true => handle.is_deleting(),
        false => observed.snapshot.attributes.locked,
    };
    let known = cache.queue.take();
    if !is_blocked {
        return;
    }
    let behind = current.map(|run| run.id.clone());
    let max_age = observed.periods.poll * QUEUE_INTERVALS;
    let known = known.filter(|queue| queue.behind == behind && queue.at.elapsed() < max_age);
    let queue = match known.filter(|_| observed.freshness == Freshness::Polled) {
        Some(queue) => queue,
        None => {
            let request = (observed.listing().page(1)).query("filter[status_group]", "non_final");
            let client = observed.session.client.at(Priority::Poll);
            let (mut runs, _) = (Run::fetch_page(&client, request).await)
                .inspect_err(|error| tracing::debug!(%error, "cannot list the queue"))
                .unwrap_or_default();
            runs.retain(|run| !run.phase.has_ended());
            let at = Instant::now();
            Queue { at, behind, runs }
        }
    };
    handle.requeue_after(max_age.saturating_sub(queue.at.elapsed()));
    observed.add(queue.runs.iter().cloned());
    cache.queue = Some(queue);
}

/// The plan-only run that `status.plan` should show, unless it already shows its end.
async fn speculative<K: RemoteRuns>(
    handle: &Handle<K>,
    observed: &Observed,
) -> Result<Option<Run>, Error> {
    let shown = K::remote(&handle.status).plan.clone().unwrap_or_default();
    let Some(id) = handle.memory().speculative.as_ref().or(shown.id.as_ref()) else {
        return Ok(None);
    };
    if shown.id.as_ref() == Some(id) && shown.status.as_deref().is_some_and(Run::is_final) {
        return Ok(None);
    }
    let run = (observed.subscription).run(&observed.snapshot, id, Freshness::Polled);
    run.await
}

/// The first plan-only run that has ended since the policies were to see its plan, without that plan.
async fn ended_plan_only(
    handle: &Handle<impl RemoteRuns>,
    observed: &Observed,
) -> Result<Option<EndedPlanOnly>, Error> {
    for id in &handle.memory().unreviewed {
        let run = (observed.subscription).run(&observed.snapshot, id, Freshness::Polled);
        match run.await? {
            Some(run) if !run.phase.has_ended() => {}
            Some(run) => {
                let run = to_observed_run(&run);
                return Ok(Some(EndedPlanOnly {
                    is_preview: false,
                    run,
                    plan: None,
                }));
            }
            None => return Ok(Some(EndedPlanOnly::without_plan(id))),
        }
    }
    Ok(None)
}

/// Whether the run may have changed the state since the snapshot was taken.
fn is_ahead(run: &Run, observed: &Observed) -> bool {
    let newer = (observed.snapshot.current_run.iter()).all(|it| it.order() < run.order());
    newer && !run.plan_only && (run.phase == Phase::Applying || run.phase.has_ended())
}

fn to_observed_run(run: &Run) -> ObservedRun {
    ObservedRun {
        id: run.id.clone(),
        order: run.order(),
        operation: run.operation,
        phase: run.phase,
        phase_since: run.since.map(cluster::timestamp),
        created_at: run.created_at.map(cluster::timestamp),
        started_by: match nonce(run) {
            Some(_) => Actor::Operator,
            None if run.automatic => Actor::Backend,
            None => Actor::Person,
        },
        plan_only: run.plan_only,
        targets: run.targets.clone(),
        nonce: nonce(run).map(str::to_owned),
        state_unsaved: run.killed,
        auto_apply: run.auto_apply,
        ..ObservedRun::default()
    }
}

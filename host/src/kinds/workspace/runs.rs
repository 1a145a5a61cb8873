//! Reads the runs that matter to an object. Listing runs has a low rate limit, so it is done rarely.

use std::time::{Duration, Instant};

use runwarden_sdk::{Actor, Phase};

use super::observed::Observed;
use crate::api::workspace::Workspace;
use crate::cluster::{self, Handle};
use crate::hcp::client::{Error, Priority, Request};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::Run;
use crate::lifecycle::{EndedPlanOnly, Intent, Observation, ObservedRun};

/// What is remembered of an object's runs between reconciles.
#[derive(Default)]
pub struct Cache {
    /// The id of the run that was last created.
    pub created: Option<String>,
    /// The nonce that was last searched for, and when.
    searched: Option<(String, Instant)>,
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

/// The time between searches for an intent's run, before its deadline. It is usually the current run.
const SEARCH_GAP: Duration = Duration::from_secs(20);
/// How many poll intervals a listing of the queue is good for.
const QUEUE_INTERVALS: u32 = 6;
const NONCE_OPENS: &str = "[runwarden:";

/// Reads the runs that the object follows. If one of them may have changed the state since the
/// snapshot was taken, the snapshot is read again.
pub async fn catch_up(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: &mut Observed,
) -> Result<(), Error> {
    let memory = handle.memory();
    let followed = (memory.tracked.as_ref())
        .filter(|run| !run.phase.has_ended() || run.phase == Phase::Failed && run.error.is_none())
        .map(|run| &run.id);
    let created = cache.created.as_ref().filter(|_| memory.intent.is_some());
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
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: &mut Observed,
    seen: &mut Observation,
) -> Result<(), Error> {
    let memory = handle.memory();
    if let Some(intent) = &memory.intent {
        seen.searched = search(cache, observed, intent).await?;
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
    let unfinished = (observed.runs.iter()).filter(|run| !run.phase.has_ended() && !run.plan_only);
    let is_current = |run: &Run| (observed.snapshot.current_run.iter()).any(|it| it.id == run.id);
    let head = unfinished.min_by_key(|run| (!is_current(run), run.created_at));
    seen.head = head.map(|run| run.id.clone());
    Ok(())
}

/// The destroy that status names, if it is not the tracked run. HashiCorp's operator may have started it.
fn inherited(handle: &Handle<Workspace>) -> Option<&String> {
    let is_tracked = |id: &String| handle.memory().tracked.iter().any(|run| run.id == *id);
    (handle.status.destroy_run_id.as_ref()).filter(|id| handle.is_deleting() && !is_tracked(id))
}

/// The message for an intent's run. It carries the intent's nonce.
pub fn message(intent: &Intent) -> String {
    format!(
        "Triggered by Runwarden ({}) {NONCE_OPENS}{}]",
        intent.want.trigger, intent.nonce
    )
}

async fn read(observed: &mut Observed, ids: [Option<&String>; 4]) -> Result<(), Error> {
    observed.runs = observed.snapshot.current_run.iter().cloned().collect();
    for id in ids.into_iter().flatten() {
        let run = (observed.subscription).run(&observed.snapshot, id, observed.freshness);
        let run = run.await?;
        add(observed, run);
    }
    Ok(())
}

/// Adds the runs that belong to this workspace and are not there yet.
fn add(observed: &mut Observed, runs: impl IntoIterator<Item = Run>) {
    for run in runs {
        let belongs = (run.workspace_id.iter()).all(|id| *id == observed.snapshot.id);
        if belongs && observed.run(&run.id).is_none() {
            observed.runs.push(run);
        }
    }
}

/// Looks for the run with the intent's nonce. Returns true if that run is now in `observed`, or does not exist.
async fn search(
    cache: &mut Cache,
    observed: &mut Observed,
    intent: &Intent,
) -> Result<bool, Error> {
    let answers = |run: &Run| nonce(run) == Some(&intent.nonce);
    if observed.runs.iter().any(answers) {
        return Ok(true);
    }
    let recently = (cache.searched.as_ref())
        .is_some_and(|(nonce, at)| *nonce == intent.nonce && at.elapsed() < SEARCH_GAP);
    if recently && cluster::now() <= intent.deadline {
        return Ok(false);
    }
    let mut request = list(observed).query("search[basic]", &intent.nonce);
    if intent.want.plan_only {
        request = request.query("filter[operation]", "plan_only");
    }
    let found = match Run::fetch_page(&observed.session.client, request).await {
        Err(error) if error.is_transient() => return Ok(false),
        page => page?,
    };
    cache.searched = Some((intent.nonce.clone(), Instant::now()));
    add(observed, found.into_iter().filter(answers));
    Ok(true)
}

/// After a failure, a person may have queued a repair, which the current run does not show.
async fn add_queue(handle: &Handle<Workspace>, cache: &mut Cache, observed: &mut Observed) {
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
            let request = list(observed).query("filter[status_group]", "non_final");
            let client = observed.session.client.at(Priority::Poll);
            let mut runs = (Run::fetch_page(&client, request).await)
                .inspect_err(|error| tracing::debug!(%error, "cannot list the queue"))
                .unwrap_or_default();
            runs.retain(|run| !run.phase.has_ended());
            let at = Instant::now();
            Queue { at, behind, runs }
        }
    };
    handle.requeue_after(max_age.saturating_sub(queue.at.elapsed()));
    add(observed, queue.runs.iter().cloned());
    cache.queue = Some(queue);
}

/// The plan-only run that `status.plan` should show, unless it already shows its end.
async fn speculative(
    handle: &Handle<Workspace>,
    observed: &Observed,
) -> Result<Option<Run>, Error> {
    let shown = handle.status.plan.clone().unwrap_or_default();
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
    handle: &Handle<Workspace>,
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

fn list(observed: &Observed) -> Request {
    Request::get(&["workspaces", &observed.snapshot.id, "runs"]).page(1)
}

/// Whether the run may have changed the state since the snapshot was taken.
fn is_ahead(run: &Run, observed: &Observed) -> bool {
    let newer = (observed.snapshot.current_run.iter()).all(|it| it.created_at < run.created_at);
    newer && !run.plan_only && (run.phase == Phase::Applying || run.phase.has_ended())
}

fn nonce(run: &Run) -> Option<&str> {
    Some(run.message.split_once(NONCE_OPENS)?.1.split_once(']')?.0)
}

fn to_observed_run(run: &Run) -> ObservedRun {
    ObservedRun {
        id: run.id.clone(),
        order: (run.created_at).map_or(0, |at| at.as_millisecond().unsigned_abs()),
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

//! Gathers the runs that matter to an object, using the scarce run list as little as it can.

use std::time::{Duration, Instant};

use runwarden_sdk::{Actor, Phase};

use super::Workspaces;
use super::observe::Sight;
use crate::api::workspace::Workspace;
use crate::cluster::{self, Handle};
use crate::hcp::client::{Error, Priority, Request};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::Run;
use crate::lifecycle::{Intent, Observation, ObservedRun};

/// What is remembered of an object's runs between passes.
#[derive(Default)]
pub struct Notes {
    /// The id that the last create answered with, or that the last search found.
    pub created: Option<String>,
    /// The nonce that was last searched for, and when.
    searched: Option<(String, Instant)>,
    queue: Option<Queue>,
    /// The last run, not shown as current, after whose end the workspace was read again.
    paired: Option<String>,
    /// The current run, while it was last seen unfinished.
    head: Option<String>,
    /// A head that gave way to another between two polls. How it ended may make the state suspect.
    overtaken: Option<String>,
}

/// The unfinished runs as they were last listed.
struct Queue {
    at: Instant,
    behind: Option<String>,
    runs: Vec<Run>,
}

/// Until its deadline an intent is searched for this rarely: the current run usually shows it.
const SEARCH_GAP: Duration = Duration::from_secs(20);
/// How many poll intervals a listing of the queue is good for.
const QUEUE_INTERVALS: u32 = 6;
const NONCE_OPENS: &str = "[runwarden:";

/// Fills in the runs of both `sight` and `seen`.
pub async fn gather(
    hcp: &Workspaces,
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: &mut Sight,
    seen: &mut Observation,
) -> Result<(), Error> {
    let memory = handle.memory();
    let tracked = memory.tracked.as_ref();
    let inherited = handle
        .status
        .destroy_run_id
        .as_ref()
        .filter(|id| handle.is_deleting() && tracked.is_none_or(|run| run.id != **id));
    let followed = tracked
        .filter(|run| !run.phase.has_ended() || run.phase == Phase::Failed && run.error.is_none());
    let created = notes.created.as_ref().filter(|_| memory.intent.is_some());
    let current = sight.snapshot.current_run.as_ref();
    if let Some(head) = notes
        .head
        .take()
        .filter(|head| current.is_some_and(|run| run.id != *head))
    {
        notes.overtaken = Some(head);
    }
    notes.head = current
        .filter(|run| !run.phase.has_ended())
        .map(|run| run.id.clone());
    let wanted: Vec<String> = [
        followed.map(|run| &run.id),
        inherited,
        created,
        notes.overtaken.as_ref(),
    ]
    .into_iter()
    .flatten()
    .cloned()
    .collect();

    read(sight, &wanted).await?;
    // A run that is missing, or ahead of the snapshot, means little until the workspace is read after it.
    let ahead = sight
        .runs
        .iter()
        .find(|run| is_ahead(run, sight) && notes.paired.as_ref() != Some(&run.id));
    let ahead = ahead.map(|run| (run.id.clone(), run.phase.has_ended()));
    let is_missing = |sight: &Sight| {
        followed.is_some_and(|tracked| sight.runs.iter().all(|run| run.id != tracked.id))
    };
    if ahead.is_some() || is_missing(sight) {
        sight.snapshot = sight.watch.subscription.snapshot(Freshness::Fresh).await?;
        notes.paired = ahead.filter(|(_, ended)| *ended).map(|(id, _)| id);
        read(sight, &wanted).await?;
    }
    seen.tracked_vanished = is_missing(sight);

    if let Some(intent) = &memory.intent {
        seen.searched = search(notes, sight, intent).await?;
    }
    if tracked.is_some_and(|run| run.phase.is_unsuccessful()) {
        add_queue(hcp, handle, notes, sight).await;
    }
    let speculative = speculative(handle, sight).await?;
    sight.watch.subscription.follow_only(|run| {
        sight
            .runs
            .iter()
            .chain(&speculative)
            .any(|kept| kept.id == run.id)
    });
    sight.speculative = speculative;

    seen.runs = sight.runs.iter().map(observed).collect();
    seen.inherited = inherited.cloned();
    let unfinished = sight
        .runs
        .iter()
        .filter(|run| !run.phase.has_ended() && !run.plan_only);
    seen.head = unfinished
        .min_by_key(|run| (!is_current(run, sight), run.created_at))
        .map(|run| run.id.clone());
    Ok(())
}

/// The message of the run that answers an intent.
pub fn message(intent: &Intent) -> String {
    format!(
        "Triggered by Runwarden ({}) {NONCE_OPENS}{}]",
        intent.want.trigger, intent.nonce
    )
}

async fn read(sight: &mut Sight, ids: &[String]) -> Result<(), Error> {
    sight.runs = sight.snapshot.current_run.iter().cloned().collect();
    for id in ids {
        let run = sight
            .watch
            .subscription
            .run(&sight.snapshot, id, sight.freshness)
            .await?;
        add(sight, run);
    }
    Ok(())
}

/// Adds the runs that belong to this workspace and are not there yet.
fn add(sight: &mut Sight, runs: impl IntoIterator<Item = Run>) {
    for run in runs {
        let belongs = run
            .workspace_id
            .as_ref()
            .is_none_or(|id| *id == sight.snapshot.id);
        if belongs && sight.runs.iter().all(|known| known.id != run.id) {
            sight.runs.push(run);
        }
    }
}

/// Whether a run with the intent's nonce is now in sight, if there is one.
async fn search(notes: &mut Notes, sight: &mut Sight, intent: &Intent) -> Result<bool, Error> {
    let answers = |run: &Run| nonce(run) == Some(&intent.nonce);
    if sight.runs.iter().any(answers) {
        return Ok(true);
    }
    let recently = notes
        .searched
        .as_ref()
        .is_some_and(|(nonce, at)| *nonce == intent.nonce && at.elapsed() < SEARCH_GAP);
    if recently && cluster::now() <= intent.deadline {
        return Ok(false);
    }
    let mut request = list(sight).query("search[basic]", &intent.nonce);
    if intent.want.plan_only {
        request = request.query("filter[operation]", "plan_only");
    }
    let found = match Run::fetch_page(&sight.watch.session.client, request).await {
        Err(error) if error.is_transient() => return Ok(false),
        page => page?,
    };
    notes.searched = Some((intent.nonce.clone(), Instant::now()));
    add(sight, found.into_iter().filter(answers));
    Ok(true)
}

/// After a failure, a person's repair may be queued where the current run does not show it.
async fn add_queue(
    hcp: &Workspaces,
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: &mut Sight,
) {
    let current = sight.snapshot.current_run.as_ref();
    let blocked =
        current.is_some_and(|run| !run.phase.has_ended()) || sight.snapshot.attributes.locked;
    // Outside a deletion the current run is attached, and what is behind it gets its turn.
    if !blocked || !handle.is_deleting() && current.is_some_and(|run| !run.phase.has_ended()) {
        notes.queue = None;
        return;
    }
    let (behind, good_for) = (
        current.map(|run| run.id.clone()),
        hcp.sessions.options.poll_interval * QUEUE_INTERVALS,
    );
    let known = notes.queue.take().filter(|queue| {
        queue.behind == behind
            && queue.at.elapsed() < good_for
            && sight.freshness == Freshness::Polled
    });
    let queue = match known {
        Some(queue) => queue,
        None => {
            let request = list(sight).query("filter[status_group]", "non_final");
            let listed =
                Run::fetch_page(&sight.watch.session.client.at(Priority::Poll), request).await;
            let mut runs = listed
                .inspect_err(|error| tracing::debug!(%error, "cannot list the queue"))
                .unwrap_or_default();
            runs.retain(|run| !run.phase.has_ended());
            Queue {
                at: Instant::now(),
                behind,
                runs,
            }
        }
    };
    handle.requeue_after(good_for.saturating_sub(queue.at.elapsed()));
    add(sight, queue.runs.iter().cloned());
    notes.queue = Some(queue);
}

/// The plan-only run that `status.plan` should show, unless it already shows its end.
async fn speculative(handle: &Handle<Workspace>, sight: &Sight) -> Result<Option<Run>, Error> {
    let shown = handle.status.plan.clone().unwrap_or_default();
    let Some(id) = handle.memory().speculative.as_ref().or(shown.id.as_ref()) else {
        return Ok(None);
    };
    if shown.id.as_ref() == Some(id) && shown.status.as_deref().is_some_and(Run::is_final) {
        return Ok(None);
    }
    sight
        .watch
        .subscription
        .run(&sight.snapshot, id, Freshness::Polled)
        .await
}

fn list(sight: &Sight) -> Request {
    Request::get(&["workspaces", &sight.snapshot.id, "runs"]).page(1)
}

fn is_current(run: &Run, sight: &Sight) -> bool {
    sight
        .snapshot
        .current_run
        .as_ref()
        .is_some_and(|current| current.id == run.id)
}

/// Whether the run may have changed the state since the snapshot was taken.
fn is_ahead(run: &Run, sight: &Sight) -> bool {
    let newer = sight
        .snapshot
        .current_run
        .as_ref()
        .is_none_or(|current| current.created_at < run.created_at);
    newer && !run.plan_only && (run.phase == Phase::Applying || run.phase.has_ended())
}

fn nonce(run: &Run) -> Option<&str> {
    Some(run.message.split_once(NONCE_OPENS)?.1.split_once(']')?.0)
}

fn observed(run: &Run) -> ObservedRun {
    ObservedRun {
        id: run.id.clone(),
        order: run
            .created_at
            .map_or(0, |at| at.as_millisecond().unsigned_abs()),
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

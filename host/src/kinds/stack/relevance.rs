//! Finds out whether a new commit changes what a Stack uses. Until that is known, the Stack's
//! inputs stay as they were, and none of its Runs gets a Job.

use std::time::{Duration, Instant};

use super::error::unless_blocked;
use super::inputs::{Lookup, PATIENCE, Resolved};
use super::jobs::{Jobs, Request};
use super::requests::requeue;
use super::runs::RunQueue;
use crate::api::stack::{JobStep, Stack};
use crate::cluster::{Cause, Error, Handle};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::input::Work;

const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Checks the last commit seen, or has a Job list its files. Returns what keeps that from happening.
pub async fn check(
    handle: &mut Handle<Stack>,
    runs: &mut RunQueue,
    jobs: &mut Jobs<'_>,
    resolved: &Resolved,
) -> Result<Option<Condition>, Error> {
    let (source, job) = (&handle.status.source, handle.status.job.as_ref());
    let is_in_a_folder = !matches!(resolved.inputs.path.trim_matches('/'), "" | ".");
    // That plan will tell what is used.
    let is_planning = job.is_some_and(|it| it.step == JobStep::Plan && !it.preview);
    if source.is_unchecked() && is_in_a_folder && is_planning {
        return Ok(None);
    }
    let new = source.commit.clone().filter(|_| source.is_unchecked());
    let Some((commit, uses)) = new.zip(source.uses()) else {
        handle.status.source.check(None);
        return Ok(None);
    };

    let failure = jobs.list_failure(handle.cause == Cause::Edited);
    let pause = |(at, _): &(Instant, _)| AFTER_FAILURE.checked_sub(at.elapsed());
    let pause = failure.as_ref().and_then(pause);
    let failure = failure.map(|(_, why)| {
        let why = printable(&why, 400);
        let message = format!(
            "Cannot look at the new commit: {}.",
            why.trim_end_matches('.')
        );
        Condition::stalled(Reason::SourceUnavailable, message)
    });
    let listings = jobs.listings;
    let can_launch = job.is_none() && pause.is_none();
    let lookup = listings.lock().look_up(&handle.key, &commit, can_launch);
    match lookup {
        Lookup::Known(listing) => {
            let digest = listing.map(|listing| uses.digest_in(&listing));
            handle.status.source.check(digest);
            Ok(None)
        }
        Lookup::Wait => {
            handle.requeue_after(pause.unwrap_or(PATIENCE));
            Ok(failure)
        }
        Lookup::Launch => {
            let request = Request::new(Work::List(resolved.inputs.code.clone()), resolved, None);
            let launched = unless_blocked(jobs.launch(handle, runs, request).await);
            if !matches!(launched, Ok(Ok(None))) {
                let waiting = listings.lock().end(&handle.key, &commit, None);
                requeue(&handle.cluster, waiting);
                handle.requeue_after(AFTER_FAILURE);
            }
            // Waiting for a slot in which to list does not make the Stack unready.
            Ok(launched?.err().filter(|_| !jobs.waits_for_slot).or(failure))
        }
    }
}

/// Holds back the run for other changed inputs, which the new commit might supersede at once.
pub fn delay(handle: &Handle<Stack>, resolved: &Resolved) -> Option<Condition> {
    let is_wanted = !handle.memory().has_handled_all(&resolved.digests);
    is_wanted.then(|| Condition::reconciling(Reason::FindingCommit, "Looking at the new commit."))
}

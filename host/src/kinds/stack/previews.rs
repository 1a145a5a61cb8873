//! Launches and limits previews: plan-only Runs of another git reference.
//!
//! Their code is less trusted than the Stack's. So the lifecycle never sees them as runs, what their
//! Jobs report changes nothing that is known of the Stack, and their trouble is only their own.

use kube::ResourceExt;
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{ErrorClass, Phase};

use super::error::unless_blocked;
use super::inputs;
use super::jobs::{Jobs, Request};
use super::options::Options;
use super::runs::{self, RunQueue};
use super::state::StateStore;
use crate::api::run::{Run, RunStatus};
use crate::api::stack::Stack;
use crate::cluster::{self, Error, Handle};
use crate::lifecycle::{Condition, Health, errors};

/// Ends the previews that have taken too long, or that would delay the Stack's deletion.
pub async fn end_unwanted(
    handle: &Handle<Stack>,
    runs: &mut RunQueue,
    options: &Options,
) -> Result<(), Error> {
    let limit = options.preview_timeout;
    let is_overdue = |run: &Run| {
        let since = (run.status.iter()).find_map(|it| it.phase_since.as_ref()?.parse().ok());
        run.phase().is_executing() && since.is_some_and(|at: Timestamp| at + limit < cluster::now())
    };
    for index in 0..runs.len() {
        let why = match &runs[index] {
            run if !run.is_preview() || run.phase().has_ended() => continue,
            _ if handle.is_deleting() => "The Stack is being deleted.".to_owned(),
            run if is_overdue(run) => format!("It took longer than --preview-timeout, {limit}."),
            _ => continue,
        };
        let cancel = |status: &mut RunStatus| {
            status.message = Some(why);
            match status.phase {
                Phase::Queued => status.phase = Phase::Cancelled,
                _ => status.cancelling = true,
            }
        };
        runs.update(handle, index, cancel).await?;
    }
    Ok(())
}

/// Tells the Run of a preview's Job what is in that Job's way. Returns what concerns the Stack.
pub async fn take_hindrance(
    handle: &Handle<Stack>,
    runs: &mut RunQueue,
    hindrance: Option<Condition>,
) -> Result<Option<Condition>, Error> {
    let Some(job) = handle.status.job.as_ref().filter(|job| job.preview) else {
        return Ok(hindrance);
    };
    if let Some(index) = runs.waiting_for(job)
        && runs.wants_job(&runs[index].name_any())
    {
        let message = hindrance.as_ref().map(|why| why.message.clone());
        runs.update(handle, index, |it| it.message = message)
            .await?;
    }
    let is_waited_for = runs.head().is_some_and(|run| run.phase() == Phase::Queued);
    Ok(hindrance.filter(|_| is_waited_for || handle.is_deleting()))
}

/// Tells the Run that is next, if a preview's Job is in its way.
pub async fn explain_wait(handle: &Handle<Stack>, runs: &mut RunQueue) -> Result<(), Error> {
    let job = handle.status.job.as_ref().filter(|job| job.preview);
    let Some((preview, index)) = job.and_then(|job| job.run.as_ref()).zip(runs.next(handle)) else {
        return Ok(());
    };
    if runs[index].name_any() == *preview {
        return Ok(());
    }
    let message = format!("It waits for the preview {preview}; deleting that Run ends the wait.");
    runs.update(handle, index, |it| it.message = Some(message))
        .await
}

/// Gives a preview its Job. One that needs a person first fails, so that it blocks no other.
pub async fn launch(
    handle: &mut Handle<Stack>,
    runs: &mut RunQueue,
    jobs: &mut Jobs<'_>,
    index: usize,
    store: Option<&StateStore>,
) -> Result<(), Error> {
    let reference = runs[index].spec.reference.clone().unwrap_or_default();
    let launching = async {
        let resolved = inputs::resolve_preview(handle, jobs.options, &reference).await?;
        let request = Request::for_run(runs, index, &resolved, store);
        jobs.launch(handle, runs, request).await
    };
    let Err(why) = unless_blocked(launching.await)? else {
        return Ok(());
    };
    let report = |status: &mut RunStatus| match why.health {
        Health::Stalled => {
            let error = errors::of_class(ErrorClass::Configuration, Some(why.message));
            runs::fail(status, Phase::Failed, &error);
        }
        _ => status.message = Some(why.message),
    };
    runs.update(handle, index, report).await
}

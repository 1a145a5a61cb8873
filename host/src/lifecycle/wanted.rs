//! Which runs are wanted, and how starting or skipping one satisfies the request for it.

use runwarden_sdk::time::{Timestamp, seconds};
use runwarden_sdk::{Operation, Trigger};

use super::annotations::Request;
use super::{DriftCheck, Memory, Observation, Subject, WantedRun};

/// The runs that are wanted without a policy asking for them, most urgent first.
pub(super) fn pending(memory: &Memory, subject: &Subject, seen: &Observation) -> Vec<WantedRun> {
    let requests = memory.open_requests(subject);
    let mut wanted = Vec::from_iter(requests.filter_map(|request| requested(request, subject)));
    let fits = |owed: &&WantedRun| (owed.operation == Operation::Destroy) == subject.is_deleting();
    wanted.extend(memory.owed.iter().filter(fits));
    if subject.is_deleting() {
        let destroy = WantedRun::new(Trigger::Destroy, Operation::Destroy);
        wanted.extend((!memory.destroy_begun).then_some(destroy));
    } else if seen.inputs.is_some() && seen.inputs != memory.inputs.handled {
        wanted.push(WantedRun::new(Trigger::InputsChanged, Operation::Apply));
    }
    // A scheduled run that a policy keeps waiting must not hold up a real change.
    wanted.sort_by_key(|want| want.trigger == Trigger::Scheduled);
    wanted
}

/// When a run for drift is next wanted.
pub(super) fn drift_due(memory: &Memory, seen: &Observation) -> Option<Timestamp> {
    match &seen.drift {
        DriftCheck::Found(id) if memory.drift_handled.as_ref() != Some(id) => {
            Some(Timestamp::default())
        }
        DriftCheck::Every(interval) => {
            let last_run = memory.tracked.as_ref().and_then(|run| run.phase_since);
            Some(last_run.max(memory.drift_skipped_at)? + (*interval).max(seconds(1)))
        }
        _ => None,
    }
}

/// Drops `want`, and every other wanted run that the same run satisfies.
pub(super) fn mark_started(
    memory: &mut Memory,
    want: WantedRun,
    subject: &Subject,
    seen: &Observation,
) {
    // Only a new request resets the attempts. An owed run's request has already reset them.
    let is_new_request = serve_requests(memory, want, subject);
    memory.drop_owed(want);
    if is_new_request && !want.plan_only {
        memory.attempts = None;
    }
    if want.operation == Operation::Apply && !want.plan_only {
        handle_inputs(memory, seen);
        handle_drift(memory, seen);
    }
}

/// Drops `want` and no other wanted run.
pub(super) fn mark_skipped(
    memory: &mut Memory,
    want: WantedRun,
    subject: &Subject,
    seen: &Observation,
    now: Timestamp,
) {
    memory.owed.retain(|owed| *owed != want);
    match want.trigger {
        Trigger::Requested => _ = serve_requests(memory, want, subject),
        Trigger::InputsChanged => handle_inputs(memory, seen),
        Trigger::Retry => memory.retry_skipped = memory.tracked.as_ref().map(|run| run.id.clone()),
        Trigger::Destroy => memory.destroy_begun = true,
        Trigger::Scheduled => {}
        _ => {
            handle_drift(memory, seen);
            memory.drift_skipped_at = Some(now);
        }
    }
}

/// Marks the open requests for this run as served. Returns whether there were any.
fn serve_requests(memory: &mut Memory, want: WantedRun, subject: &Subject) -> bool {
    let is_same = |it: WantedRun| (it.operation, it.plan_only) == (want.operation, want.plan_only);
    let served: Vec<_> = (memory.open_requests(subject))
        .filter(|request| requested(*request, subject).is_some_and(is_same))
        .map(|request| (request.annotation.to_owned(), request.token.to_owned()))
        .collect();
    let any = !served.is_empty();
    memory.served.extend(served);
    any
}

fn handle_inputs(memory: &mut Memory, seen: &Observation) {
    if seen.inputs.is_some() {
        memory.inputs.handled.clone_from(&seen.inputs);
    }
}

fn handle_drift(memory: &mut Memory, seen: &Observation) {
    if let DriftCheck::Found(id) = &seen.drift {
        memory.drift_handled = Some(id.clone());
    }
}

/// The run that a request asks for. During deletion only destroys start, so any request means one.
fn requested(request: Request<'_>, subject: &Subject) -> Option<WantedRun> {
    if subject.is_deleting() {
        return Some(WantedRun::new(Trigger::Requested, Operation::Destroy));
    }
    let (operation, plan_only) = request.operation()?;
    let want = WantedRun::new(Trigger::Requested, operation);
    Some(WantedRun { plan_only, ..want })
}

//! Brings the memory up to date with an observation, before any step is asked.

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Drift, Kind, Operation, Phase, Trigger};

use super::annotations::{ACKNOWLEDGE, UNLOCK};
use super::memory::{Attempts, Suspect};
use super::{Memory, Observation, ObservedRun, Subject, history};

/// How many nonces of expired intents are remembered.
const MAX_EXPIRED_NONCES: usize = 8;

pub(super) fn update(memory: &mut Memory, subject: &Subject, seen: &Observation, now: Timestamp) {
    follow_run(memory, seen, now);
    update_inputs(memory, subject, seen, now);
    update_result(memory, subject, seen);
    update_commit(memory, subject, seen);
    update_history(memory, subject, seen, now);
    update_suspect(memory, subject, seen);
    expire_unlock_request(memory, subject, seen);
}

/// The part of [`update`] that needs only the runs, and not the state or the inputs.
pub(super) fn follow_run(memory: &mut Memory, seen: &Observation, now: Timestamp) {
    inherit_run(memory, seen);
    resolve_intent(memory, seen, now);
    update_tracked(memory, seen, now);
}

fn inherit_run(memory: &mut Memory, seen: &Observation) {
    if let Some(run) = seen.inherited.as_ref().and_then(|id| seen.run(id))
        && (memory.tracked.as_ref()).is_none_or(|tracked| tracked.sort_key() < run.sort_key())
    {
        // The failure may be months old, and a takeover must start no run by itself.
        if run.phase.is_unsuccessful() && run.operation != Operation::Destroy {
            memory.inherited_failure = Some(run.id.clone());
        }
        track_ours(memory, run.clone());
    }
}

/// Clears the intent once its run is found, or once that run can no longer be created.
fn resolve_intent(memory: &mut Memory, seen: &Observation, now: Timestamp) {
    let Some(intent) = memory.intent.clone() else {
        return;
    };
    // A retried drift check keeps its trigger, or a policy that only reports drift would apply it.
    // The same goes for a scheduled run.
    let earlier_trigger = memory.tracked.as_ref().and_then(|run| run.trigger);
    let trigger = match (intent.want.trigger, earlier_trigger) {
        (Trigger::Retry, Some(routine @ (Trigger::Drift | Trigger::Scheduled))) => routine,
        (trigger, _) => trigger,
    };
    // The oldest is ours, because anyone who has seen our run can copy its nonce.
    let with_nonce = (seen.runs.iter()).filter(|run| run.nonce.as_ref() == Some(&intent.nonce));
    match with_nonce.min_by_key(|run| run.sort_key()).cloned() {
        Some(run) if intent.want.plan_only => {
            memory.expect_plan(&run.id);
            memory.speculative = Some(run.id);
        }
        // Some servers make an apply of a refresh. As someone else's run, it waits for a person.
        Some(run) if run.operation != intent.want.operation => {}
        Some(mut run) => {
            run.trigger = Some(trigger);
            run.input_digest = intent.input_digest;
            run.on_behalf_of = intent.want.on_behalf_of;
            track_ours(memory, run);
        }
        None if seen.searched && now > intent.deadline => {
            memory.expired_nonces.insert(0, intent.nonce);
            memory.expired_nonces.truncate(MAX_EXPIRED_NONCES);
            memory.withdraw_intent();
        }
        None => return,
    }
    memory.intent = None;
}

/// Tracks a run as the operator's own, and counts it as an attempt.
fn track_ours(memory: &mut Memory, mut run: ObservedRun) {
    let (operation, input_digest) = (run.operation, run.input_digest.clone());
    run.started_by = Actor::Operator;
    memory.track(run);
    let earlier = (memory.attempts.take())
        .filter(|it| (it.operation, &it.input_digest) == (operation, &input_digest));
    memory.attempts = Some(Attempts {
        operation,
        input_digest,
        count: earlier.as_ref().map_or(1, |it| it.count.saturating_add(1)),
        failures: earlier.map(|it| it.failures).unwrap_or_default(),
    });
}

fn update_tracked(memory: &mut Memory, seen: &Observation, now: Timestamp) {
    let Some(tracked) = &memory.tracked else {
        return;
    };
    let mut run = match seen.run(&tracked.id) {
        // A stale read must not make a finished run unfinished again.
        Some(run) if tracked.phase.has_ended() && tracked.phase != Phase::Vanished => ObservedRun {
            error: tracked.error.clone().or_else(|| run.error.clone()),
            commit: tracked.commit.clone().or_else(|| run.commit.clone()),
            ..tracked.clone()
        },
        Some(run) => memory.corrected(run),
        None if seen.tracked_vanished && !tracked.phase.has_ended() => ObservedRun {
            phase: Phase::Vanished,
            phase_since: None,
            ..tracked.clone()
        },
        None => tracked.clone(),
    };
    if matches!(run.phase, Phase::Cancelled | Phase::Discarded) && run.ended_by.is_none() {
        run = memory.corrected(&run);
    }
    let unchanged_since = tracked.phase_since.filter(|_| tracked.phase == run.phase);
    run.phase_since = unchanged_since.or(run.phase_since).or(Some(now));
    memory.tracked = Some(run);
}

/// Records when the inputs changed. New inputs, or a deletion, reset the count of attempts.
fn update_inputs(memory: &mut Memory, subject: &Subject, seen: &Observation, now: Timestamp) {
    let attempts = &mut memory.attempts;
    attempts.take_if(|it| subject.is_deleting() && it.operation != Operation::Destroy);
    let Some(inputs) = &seen.inputs else {
        return;
    };
    if memory.inputs.handled.is_none() && !seen.first_inputs_want_run {
        memory.inputs.handled = Some(inputs.clone());
    }
    let digest = Some(inputs.digest());
    if memory.inputs.latest != digest {
        memory.inputs.changed_at = Some(now);
        memory.inputs.latest.clone_from(&digest);
    }
    if let Some(attempts) = attempts.as_mut().filter(|it| it.input_digest.is_none()) {
        attempts.input_digest.clone_from(&digest);
    }
    attempts.take_if(|it| it.input_digest != digest);
}

/// Records what the tracked run has applied, destroyed or found to have drifted.
fn update_result(memory: &mut Memory, subject: &Subject, seen: &Observation) {
    let Some(run) = memory.tracked.clone().filter(|run| !run.plan_only) else {
        return;
    };
    memory.destroy_begun |= run.serves_deletion(subject);
    if run.trigger == Some(Trigger::Drift) && run.phase == Phase::AwaitingConfirmation {
        let counts = seen.plan.as_ref().and_then(|plan| plan.counts.as_ref());
        memory.drift = Some(drift(true, counts.map(|counts| counts.total()), &run));
    }
    // If a person confirmed the plan that we were replacing, it needs no replacement.
    if matches!(run.phase, Phase::Applying | Phase::Succeeded) {
        memory.stop_replacing(&run);
    }
    // This is remembered so that a later, partial run cannot make the object look applied.
    if run.is_full_apply() && run.phase == Phase::Succeeded {
        memory.unapplied = None;
    } else if leaves_spec_unapplied(&run, memory, seen) {
        memory.unapplied = Some(run.id.clone());
    }
    if run.phase != Phase::Succeeded || !run.targets.is_empty() {
        return;
    }
    match run.operation {
        Operation::Destroy if seen.state.resources != Some(0) => return,
        Operation::Destroy => (memory.applied, memory.applied_commit) = (None, None),
        Operation::Apply => {
            memory.applied.clone_from(&run.input_digest);
            memory.applied_commit.clone_from(&run.commit);
        }
        _ => {}
    }
    if !subject.is_deleting() || run.operation == Operation::Destroy {
        memory.attempts = None;
    }
    if memory.drift.is_some() || run.trigger == Some(Trigger::Drift) {
        memory.drift = Some(drift(false, Some(0), &run));
    }
}

/// Records the commit that a Stack is up to date with, for the Stacks that depend on it.
fn update_commit(memory: &mut Memory, subject: &Subject, seen: &Observation) {
    if subject.object.kind == Kind::Stack && seen.inputs.is_some() {
        let is_applied = memory.applied == memory.inputs.latest && memory.unapplied.is_none();
        let commit = seen.commit.as_ref().filter(|_| is_applied);
        memory.up_to_date_with = commit.map(|commit| commit.id.clone());
    }
}

/// Completes the history with the runs that were never tracked, and lists the recent failures.
fn update_history(memory: &mut Memory, subject: &Subject, seen: &Observation, now: Timestamp) {
    let Some(tracked) = &memory.tracked else {
        return;
    };
    let mut history = std::mem::take(&mut memory.history);
    if let Some(count) = tracked.leftovers(subject, seen) {
        history.leftovers = (count > 0).then_some(count);
    }
    let is_older = |run: &&ObservedRun| run.id != tracked.id && run.order < tracked.order;
    for run in seen.runs.iter().filter(is_older) {
        history.notice(run, || memory.corrected(run));
    }
    let earlier = history.runs.iter().map(|run| (run, run.failure()));
    let all = earlier.chain([(tracked, history::failure_of_tracked(&history, tracked))]);
    let all = all.filter(|(run, _)| !run.plan_only);
    let failures = all.filter_map(|(run, class)| run.phase_since.zip(class));
    memory.activity.set_failures(failures, now);
    memory.history = history;
}

fn leaves_spec_unapplied(run: &ObservedRun, memory: &Memory, seen: &Observation) -> bool {
    match run.operation {
        // A drift check that is discarded was only a report.
        Operation::Apply if run.trigger == Some(Trigger::Drift) => false,
        Operation::Apply if run.is_full_apply() && run.phase.is_unsuccessful() => {
            // Someone else's failed run matters only if there was something new to apply.
            run.is_ours() || (run.input_digest.is_some() && run.input_digest != memory.applied)
        }
        // Its replacement may never start, for example if the change is reverted first.
        Operation::Apply if run.phase == Phase::Superseded => {
            run.is_ours() && seen.first_inputs_want_run
        }
        // The inputs changed, and a policy made their run refresh-only.
        Operation::Refresh if run.trigger == Some(Trigger::InputsChanged) => {
            seen.first_inputs_want_run
        }
        Operation::Destroy => run.phase == Phase::Succeeded && seen.first_inputs_want_run,
        _ => false,
    }
}

/// Records the latest run whose state went unsaved, and whether a person has acknowledged it.
fn update_suspect(memory: &mut Memory, subject: &Subject, seen: &Observation) {
    let unsaved = seen.runs.iter().filter(|run| run.state_unsaved);
    if let Some(run) = unsaved.max_by_key(|run| run.sort_key())
        && (memory.suspect.as_ref()).is_none_or(|it| (it.order, it.run.as_str()) < run.sort_key())
    {
        memory.suspect = Some(Suspect {
            run: run.id.clone(),
            order: run.order,
            acknowledged: false,
        });
    }
    if let Some(suspect) = &mut memory.suspect {
        suspect.acknowledged |= subject.is_annotated(ACKNOWLEDGE, &suspect.run);
    }
}

/// A later lock may get the same id, so an unlock request expires when its lock is gone.
fn expire_unlock_request(memory: &mut Memory, subject: &Subject, seen: &Observation) {
    match subject.annotation(UNLOCK) {
        Some(id) if seen.state.locks.iter().any(|lock| lock.id == id) => {}
        Some(id) => drop(memory.served.insert(UNLOCK.to_owned(), id.to_owned())),
        None => drop(memory.served.remove(UNLOCK)),
    }
}

fn drift(drifted: bool, resources: Option<u64>, run: &ObservedRun) -> Drift {
    let mut drift = Drift::default();
    drift.drifted = drifted;
    drift.resources = resources;
    drift.checked_at = run.phase_since;
    drift
}

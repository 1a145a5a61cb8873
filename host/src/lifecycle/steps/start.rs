//! The steps that lead to a new run: `retry` and `start`.

use runwarden_sdk::time::{Timestamp, hours};
use runwarden_sdk::{Action, Mode, Operation, Phase, Step, Trigger};

use crate::lifecycle::evaluation::{Evaluation, Flow, NEXT_STEP, Report, Stop};
use crate::lifecycle::{Condition, Effect, Health, Intent, ObservedRun, Reason, WantedRun};
use crate::lifecycle::{Memory, Observation, Subject, describe, wanted};

/// The `retry` step. Returns the retry that is due now, if there is one.
pub(super) fn retry(eval: &mut Evaluation) -> Option<WantedRun> {
    eval.end_step();
    let run = failed_run(eval)?.clone();
    let mut situation = describe::run(&run);
    if let Some(objection) = eval.memory.objection_to(&run) {
        situation += &format!(" {}", describe::objection(objection));
    }
    if let Some(why) = why_not_retried(&eval.memory, &run) {
        let message = format!("{situation} {why}");
        eval.reports.push(Report {
            condition: Condition::stalled(Reason::RunFailed, message).with_exit(),
            step: Some(Step::Retry),
            policy: None,
        });
        return None;
    }
    let answer = eval.ask(Step::Retry, Some(&run.id), &situation)?;
    let due = run.phase_since.unwrap_or(eval.context.now) + answer.after.unwrap_or_default();
    if eval.context.now >= due {
        return Some(WantedRun::repeating(&run, Trigger::Retry));
    }
    eval.requeue_at(due);
    let why = (answer.reason).map_or_else(String::new, |reason| format!(" ({reason})"));
    let message = format!("{situation} It will be retried at {due}{why}.");
    eval.report(Condition::reconciling(Reason::RetryScheduled, message));
    None
}

/// Why no policy is asked to retry this run, if none is.
fn why_not_retried(memory: &Memory, run: &ObservedRun) -> Option<&'static str> {
    if memory.inherited_failure.as_ref() == Some(&run.id) {
        return Some("Another controller started it, so it is not retried.");
    }
    (memory.retry_skipped.as_ref() == Some(&run.id)).then_some("A policy skipped its retry.")
}

/// The tracked run, if it is one that `retry` is asked about.
fn failed_run<'a>(eval: &'a Evaluation) -> Option<&'a ObservedRun> {
    eval.runs.tracked.as_ref().filter(|run| {
        let reported_drift = run.phase == Phase::Discarded && run.trigger == Some(Trigger::Drift);
        let relevant = !eval.subject.is_deleting() || run.serves_deletion(eval.subject);
        run.phase.is_unsuccessful() && !reported_drift && relevant
    })
}

/// The `start` step: whether to start the most urgent wanted run.
pub(super) fn start(eval: &mut Evaluation, retry: Option<WantedRun>) -> Flow {
    eval.end_step();
    let (subject, seen) = (eval.subject, eval.seen);
    let busy = eval.runs.unfinished().is_some_and(|run| !run.plan_only);
    let pending = wanted::pending(&eval.memory, subject, seen);
    // A new run makes the failed run's condition out of date.
    if pending.iter().any(|want| !want.plan_only) {
        eval.reports.retain(|it| it.step != Some(Step::Retry));
    }
    // A plan-only run does not wait in the queue.
    let next = (pending.into_iter().chain(retry)).find(|want| want.plan_only || !busy);
    let Some(want) = next.or_else(|| drift_run(eval)) else {
        report_missing_destroy(eval);
        return NEXT_STEP;
    };
    if let Some(why) = why_not_startable(subject, seen) {
        eval.report(why.clone());
        return NEXT_STEP;
    }
    eval.input.inputs.trigger = Some(want.trigger);
    eval.input.inputs.operation = Some(want.operation);
    eval.input.inputs.plan_only = Some(want.plan_only);
    let tracked = eval.runs.tracked.as_ref().map(|run| run.id.clone());
    let situation = format!("There is {want} to start ({}).", want.trigger);
    match eval.ask(Step::Start, tracked.as_deref(), &situation) {
        Some(answer) if answer.action == Action::Skip => {
            wanted::mark_skipped(&mut eval.memory, want, subject, seen, eval.context.now);
            eval.stop(Stop::MemoryChanged)
        }
        Some(answer) => launch(eval, want, answer.mode),
        None => NEXT_STEP,
    }
}

/// A run waits until the whole spec is written. A destroy waits only for attachments that are still
/// on their way, such as new credentials. A bad spec or a refused write must not block a deletion.
fn why_not_startable<'a>(subject: &Subject, seen: &'a Observation) -> Option<&'a Condition> {
    let attachments = seen.unwritten_attachments.as_ref();
    let unwritten = match subject.is_deleting() {
        true => attachments.filter(|why| why.health != Health::Stalled),
        false => seen.unwritten_spec.as_ref().or(attachments),
    };
    unwritten.or(seen.not_startable.as_ref())
}

/// The run for drift, if one is due and no other run is under way or has failed.
fn drift_run(eval: &mut Evaluation) -> Option<WantedRun> {
    if eval.runs.unfinished().or(failed_run(eval)).is_some() || eval.subject.is_deleting() {
        return None;
    }
    let due = wanted::drift_due(&eval.memory, eval.seen)?;
    if due > eval.context.now {
        eval.requeue_at(due);
        return None;
    }
    Some(WantedRun::new(Trigger::Drift, Operation::Apply))
}

fn report_missing_destroy(eval: &mut Evaluation) {
    let has_destroy = (eval.runs.tracked.iter())
        .any(|run| run.serves_deletion(eval.subject) && run.phase != Phase::Superseded);
    if eval.subject.is_deleting() && !has_destroy && eval.runs.unfinished().is_none() {
        let message = "No destroy is under way.";
        eval.report(Condition::stalled(Reason::DestroyNeeded, message).with_exit());
    }
}

fn launch(eval: &mut Evaluation, want: WantedRun, mode: Option<Mode>) -> Flow {
    let (now, bounds) = (eval.context.now, eval.context.bounds);
    let cap = bounds.runs_per_hour;
    if let Some(free_at) = cap_ends(&eval.memory.starts, cap).filter(|&free_at| now < free_at) {
        eval.requeue_at(free_at);
        let message = format!(
            "The limit of {cap} runs in an hour is reached. The next may start at {free_at}."
        );
        eval.report(Condition::stalled(Reason::RunCapReached, message));
        return NEXT_STEP;
    }
    let (operation, mode) = match mode {
        Some(Mode::RefreshOnly) => (Operation::Refresh, None),
        _ => (want.operation, mode),
    };
    let intent = Intent {
        nonce: eval.context.nonce.clone(),
        deadline: now + bounds.request_deadline,
        want: WantedRun { operation, ..want },
        mode,
        input_digest: eval.input.inputs.desired.clone(),
        run: None,
    };
    let flow = eval.send(Effect::Start(intent.clone()));
    if flow.is_break() {
        wanted::mark_started(&mut eval.memory, want, eval.subject, eval.seen);
        eval.memory.intent = Some(intent);
        eval.memory.starts.retain(|&at| now < at + hours(1));
        eval.memory.starts.push(now);
    }
    flow
}

/// When the oldest of the last `cap` runs stops counting against the hourly cap.
fn cap_ends(starts: &[Timestamp], cap: u32) -> Option<Timestamp> {
    Some(*starts.iter().rev().nth(cap.max(1) as usize - 1)? + hours(1))
}

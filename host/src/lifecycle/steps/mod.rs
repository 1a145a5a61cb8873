//! The steps of a reconcile: when each applies, and what each answer does.

mod delete;
mod head;
mod idle;
mod plan_only;
mod start;

use runwarden_sdk::time::seconds;
use runwarden_sdk::{Action, DeletionPolicy, Phase, Step};

use super::errors::printable;
use super::evaluation::{Evaluation, Flow, NEXT_STEP, Stop};
use super::{Condition, Effect, Reason, Remote, describe};

/// Asks the steps that apply, in order, until one stops the evaluation.
pub(super) fn run(eval: &mut Evaluation) -> Flow {
    let is_deleting = eval.subject.is_deleting();
    idle::reconsider_expiry(eval);
    // State that is deleted, or belongs to another object, leaves nothing to ask about.
    let is_foreign = matches!(eval.seen.remote, Remote::Foreign(_));
    if is_deleting && (eval.memory.remote_deleted || is_foreign) {
        return eval.send(delete::release(false));
    }
    match &eval.seen.remote {
        Remote::Unknown(why) | Remote::Foreign(why) => eval.report(why.clone()),
        _ => report_before_steps(eval),
    }
    if eval.seen.remote != Remote::Present {
        return delete::delete(eval).map_continue(drop);
    }
    plan_only::review(eval);
    reattach(eval)?;
    lock(eval)?;
    head::review_or_progress(eval)?;
    let destroying = delete::delete(eval)?;
    if eval.memory.intent.is_some() || is_deleting && !destroying {
        return NEXT_STEP;
    }
    let retry = start::retry(eval);
    start::start(eval, retry)?;
    idle::idle(eval)
}

/// Reports what a person must see although no step asks about it. Being first, these win ties.
fn report_before_steps(eval: &mut Evaluation) {
    let (subject, seen, now) = (eval.subject, eval.seen, eval.context.now);
    // Lost state is the cause of the failed runs and the waiting deletion, so show it first.
    if let Some(lost) = &seen.degraded
        && lost.reason == Reason::StateLost
    {
        eval.report(lost.clone());
    }
    if let Some(run) = eval.memory.suspect_run() {
        let message = match &seen.rescued_state {
            Some(secret) => {
                let (name, namespace) = (&subject.object.name, &subject.object.namespace);
                let (to, verb) = if seen.state_stays {
                    ("Push to the backend what this prints", "pull")
                } else {
                    ("Put it in place", "push")
                };
                format!(
                    "Run {run} could not save its state, which was rescued to the Secret {secret}. {to}: `runwarden state {verb} {name} --rescued -n {namespace}`."
                )
            }
            None => {
                let failed =
                    (eval.runs.tracked.iter()).find(|it| it.id == run && it.error.is_some());
                let cause = failed.map_or_else(String::new, |it| describe::run(it) + " ");
                format!("{cause}Nothing proves that run {run} saved its state.")
            }
        };
        eval.report(Condition::stalled(Reason::StateSuspect, message).with_exit());
    }
    let removes_anything =
        subject.is_deleting() && eval.input.object.deletion_policy != DeletionPolicy::Retain;
    if let Some(successor) = seen.successor.as_ref().filter(|_| removes_anything) {
        let message = format!("{successor} waits to take over what this deletion would remove.");
        eval.report(Condition::stalled(Reason::SuccessorWaiting, message).with_exit());
    }
    if let Some(intent) = &eval.memory.intent {
        let message = format!("Sent a request to start {}.", intent.want);
        eval.requeue_at((intent.deadline + seconds(1)).min(now + seconds(5)));
        eval.report(Condition::reconciling(Reason::StartingRun, message));
    }
    let invalid = (eval.memory.open_requests(subject)).find(|it| it.operation().is_none());
    if let Some(request) = invalid.filter(|_| !subject.is_deleting()) {
        let (annotation, run_type) = (request.annotation, printable(request.run_type, 40));
        let message = format!("{annotation} asks for a run of type `{run_type}`.");
        eval.report(Condition::stalled(Reason::InvalidRequest, message).with_exit());
    }
}

/// The `reattach` step: whether to track a newer run that someone else started.
fn reattach(eval: &mut Evaluation) -> Flow {
    let free = eval.runs.unfinished().is_none() && eval.memory.intent.is_none();
    if let Some(newest) = eval.runs.newer.last().filter(|_| free).cloned()
        && let Some(answer) = eval.ask(Step::Reattach, Some(&newest.id), "")
        && let (Action::Attach, Some(id)) = (answer.action, answer.run)
        && let Some(run) = eval.runs.newer.iter().find(|run| run.id == id)
    {
        eval.memory.attach(run.clone());
        return eval.stop(Stop::MemoryChanged);
    }
    NEXT_STEP
}

/// The `lock` step: whether to release locks that no executing run explains.
fn lock(eval: &mut Evaluation) -> Flow {
    let locks = &eval.input.state.locks;
    let held_by_run = (eval.runs.head.iter()).any(|head| head.phase != Phase::Queued);
    if locks.is_empty() || held_by_run {
        return NEXT_STEP;
    }
    let situation = Vec::from_iter(locks.iter().map(|it| describe::lock(it, eval.subject)));
    let locks = Vec::from_iter(locks.iter().map(|lock| lock.id.clone()));
    match eval.ask(Step::Lock, Some(&locks[0]), &situation.join(" ")) {
        Some(_) => eval.send(Effect::Unlock { locks }),
        None => NEXT_STEP,
    }
}

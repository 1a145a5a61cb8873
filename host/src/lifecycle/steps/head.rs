//! The steps about the run at the head of the queue: `review` and `progress`.

use runwarden_sdk::{Action, Actor, Answer, DeletionPolicy, Operation, Phase, Step, Trigger};

use crate::lifecycle::annotations::{CANCEL, DISCARD};
use crate::lifecycle::evaluation::{Evaluation, Flow, NEXT_STEP};
use crate::lifecycle::memory::Objection;
use crate::lifecycle::{Effect, Health, ObservedRun, Subject, WantedRun};
use crate::lifecycle::{approvals, describe, facts};

/// Asks `review` or `progress`, unless the run must end whatever a policy would say.
pub(super) fn review_or_progress(eval: &mut Evaluation) -> Flow {
    eval.end_step();
    if let Some(run) = stale_plan_of_another(eval) {
        return eval.send(Effect::Supersede { run });
    }
    let mut runs = eval.runs.unfinished().into_iter().chain(&eval.runs.head);
    if let Some(run) = runs.find(|run| person_ends(run, eval.subject)).cloned() {
        return end(eval, &run, Actor::Person, None);
    }
    let Some(head) = eval.runs.head.clone() else {
        return NEXT_STEP;
    };
    if eval.memory.is_duplicate(&head) && head.phase != Phase::Applying {
        return end(eval, &head, Actor::Operator, None);
    }
    if is_superseded(eval, &head) {
        return replace(eval, &head);
    }
    match head.phase {
        // This may be our own run. It counts as ours only once the search for the intent finds it.
        Phase::AwaitingConfirmation if eval.memory.intent.is_some() => NEXT_STEP,
        Phase::AwaitingConfirmation => review(eval, &head),
        Phase::AwaitingOverride => NEXT_STEP,
        _ => progress(eval, &head),
    }
}

/// Whether an annotation asks for the run to end. A late discard must not interrupt an apply.
fn person_ends(run: &ObservedRun, subject: &Subject) -> bool {
    subject.is_annotated(CANCEL, &run.id)
        || subject.is_annotated(DISCARD, &run.id) && run.phase != Phase::Applying
}

/// Someone else's plan that waits, and was made from other inputs. No run of ours replaces it.
///
/// Only a Stack's executor knows the inputs of such a plan.
fn stale_plan_of_another(eval: &Evaluation) -> Option<String> {
    let stale = eval.seen.runs.iter().find(|run| {
        matches!(run.phase, Phase::Queued | Phase::AwaitingConfirmation)
            && is_stale(eval, run)
            && !eval.memory.corrected(run).is_ours()
    });
    stale.map(|run| run.id.clone())
}

/// Whether the inputs or the state have changed since the run was planned.
fn is_stale(eval: &Evaluation, run: &ObservedRun) -> bool {
    let digests = run
        .input_digest
        .as_ref()
        .zip(eval.input.inputs.desired.as_ref());
    digests.is_some_and(|(planned, desired)| planned != desired)
        || eval.seen.outdated_plans.contains(&run.id)
}

/// Whether our run no longer does what the spec says, and has not begun to apply.
fn is_superseded(eval: &Evaluation, run: &ObservedRun) -> bool {
    let stale = is_stale(eval, run);
    let forbidden = run.operation == Operation::Destroy
        && eval.input.object.deletion_policy != DeletionPolicy::Destroy;
    run.is_ours()
        && match run.phase {
            Phase::AwaitingConfirmation => stale || forbidden,
            // An approved plan may stay in the queue for a long time.
            Phase::Queued if eval.memory.effects.approved_at(run).is_some() => stale || forbidden,
            Phase::Queued | Phase::Planning | Phase::AwaitingOverride => forbidden,
            _ => false,
        }
}

fn review(eval: &mut Evaluation, head: &ObservedRun) -> Flow {
    let run = head.id.clone();
    // We have already asked to discard it. A person may still confirm the plan, but we never will.
    if eval.memory.is_replacing(head) {
        return eval.send(Effect::Discard { run });
    }
    let (summary, found) = (eval.seen.plan.as_ref(), &eval.seen.approvals);
    let plan = facts::plan(eval.subject, summary, head, found);
    let situation =
        describe::plan(head, &plan, eval.subject) + &approvals::describe(found, &run, &plan);
    eval.input.plan = Some(plan);
    let flow = match eval.ask(Step::Review, Some(&run), &situation) {
        Some(answer) if answer.action == Action::Approve => eval.send(Effect::Approve { run }),
        Some(answer) if answer.action == Action::Replan => replace(eval, head),
        Some(answer) => object(eval, head, answer),
        None => NEXT_STEP,
    };
    eval.input.plan = None;
    flow
}

fn progress(eval: &mut Evaluation, head: &ObservedRun) -> Flow {
    let answer = eval.ask(Step::Progress, Some(&head.id), &describe::run(head));
    if let Some(answer) = answer {
        return object(eval, head, answer);
    }
    // The object waits for the run anyway, so a policy's `wait` is not worth reporting.
    (eval.reports)
        .retain(|it| it.step != Some(Step::Progress) || it.condition.health == Health::Stalled);
    NEXT_STEP
}

/// Ends a run, so that another with the same operation can start.
fn replace(eval: &mut Evaluation, run: &ObservedRun) -> Flow {
    let trigger = match run.trigger {
        // Changed inputs need a run anyway, and are the more accurate reason for it.
        Some(Trigger::Drift) if !eval.input.inputs.changed.is_empty() => Trigger::InputsChanged,
        Some(trigger) => trigger,
        None if run.operation == Operation::Destroy => Trigger::Destroy,
        None => Trigger::Requested,
    };
    let successor = WantedRun::repeating(run, trigger);
    end(eval, run, Actor::Operator, Some(successor))
}

/// Ends a run because of a policy's answer, and remembers its reason.
fn object(eval: &mut Evaluation, run: &ObservedRun, answer: Answer) -> Flow {
    let objection = (eval.answered_by.clone()).map(|(_, policy)| Objection {
        policy,
        reason: answer.reason,
    });
    (eval.memory).begin_ending(run, Actor::Operator, None, objection);
    send_end(eval, run)
}

/// Ends a run. With a `successor` it is superseded.
fn end(eval: &mut Evaluation, run: &ObservedRun, by: Actor, successor: Option<WantedRun>) -> Flow {
    eval.memory.begin_ending(run, by, successor, None);
    send_end(eval, run)
}

/// Discards or cancels a run, whichever its phase needs.
fn send_end(eval: &mut Evaluation, run: &ObservedRun) -> Flow {
    let id = run.id.clone();
    eval.send(match run.phase {
        Phase::AwaitingConfirmation | Phase::AwaitingOverride => Effect::Discard { run: id },
        _ => Effect::Cancel { run: id },
    })
}

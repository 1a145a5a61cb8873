//! The conditions and sentences in which status describes votes, runs, plans and locks.

use runwarden_sdk::{Action, Counts, Input, Lock, Phase, Plan, Step, Trigger};

use super::annotations::{APPROVE, OVERRIDE, UNLOCK};
use super::errors::printable;
use super::memory::Objection;
use super::{Condition, ObservedRun, Reason, Subject, Vote};

/// How much of a run's error text goes into a condition.
const MAX_ERROR: usize = 600;
/// How many of a plan's warnings go into a condition.
const MAX_WARNINGS: usize = 3;

/// The condition of an object whose policy answered `wait` or `hold`, or failed.
pub(super) fn vote(input: &Input, vote: &Vote) -> Condition {
    let (step, overrides) = (input.step, vote.override_value(input));
    let why = vote.answer.reason.as_deref().unwrap_or("it gave no reason");
    let (policy, why) = (&vote.policy, why.trim_end_matches('.'));
    let offer = overrides.as_ref().map_or_else(String::new, |value| {
        format!(" To override the policy this once, set the annotation {OVERRIDE} to {value}.")
    });
    let message = |verb| format!("Policy {policy} {verb} the {step} step: {why}.{offer}");
    let condition = match (vote.answer.action, step) {
        _ if vote.fault => Condition::stalled(Reason::PolicyFault, message("failed at")),
        (Action::Hold, Step::Retry) => Condition::stalled(Reason::RunFailed, message("holds")),
        (Action::Hold, _) => Condition::stalled(Reason::PolicyHold, message("holds")),
        (_, Step::Review) => Condition::reconciling(Reason::AwaitingApproval, message("waits at")),
        (_, Step::Lock) => Condition::reconciling(Reason::Locked, message("waits at")),
        (_, Step::Delete) => Condition::reconciling(Reason::DeletionWaiting, message("waits at")),
        _ => Condition::reconciling(Reason::PolicyWait, message("waits at")),
    };
    condition.with_exit().asking_for(overrides)
}

/// The condition of an object that has this unfinished run and no other problem.
pub(super) fn unfinished_run(unfinished: &ObservedRun) -> Condition {
    let message = run(unfinished);
    match (unfinished.phase, unfinished.trigger) {
        (Phase::AwaitingOverride, _) => {
            Condition::reconciling(Reason::AwaitingOverride, message).with_exit()
        }
        (Phase::Queued | Phase::Planning, Some(Trigger::Drift)) => {
            Condition::ready(Reason::CheckingDrift, message)
        }
        _ => Condition::reconciling(Reason::RunInProgress, message),
    }
}

pub(super) fn run(run: &ObservedRun) -> String {
    let how = match run.phase {
        Phase::Queued | Phase::Planning | Phase::Applying => format!("is {}", run.phase),
        Phase::AwaitingConfirmation => "awaits confirmation".to_owned(),
        Phase::AwaitingOverride => "awaits an override".to_owned(),
        Phase::Cancelled | Phase::Discarded | Phase::Superseded => format!("was {}", run.phase),
        Phase::Unknown => "is in a phase that the operator does not know".to_owned(),
        _ => run.phase.to_string(),
    };
    let error = run.error.as_ref().map_or_else(String::new, |error| {
        let text = error.text.as_deref().unwrap_or("its log cannot be read");
        let text = printable(text, MAX_ERROR);
        format!(" ({}): {}", error.class, text.trim_end_matches('.'))
    });
    format!("The {} run {} {how}{error}.", run.operation, run.id)
}

/// What a person can do once a policy has discarded a plan. Another run alone would not help.
pub fn after_discard(policy: &str) -> String {
    format!(
        "Policy {policy} would discard the same plan again. Change the code, or change the policy and then request a run."
    )
}

/// Which policy ended a run, and why.
pub(super) fn objection(Objection { policy, reason }: &Objection) -> String {
    let why = reason.as_deref().unwrap_or("it gave no reason");
    format!("Policy {policy} ended it: {}.", why.trim_end_matches('.'))
}

pub(super) fn plan(head: &ObservedRun, plan: &Plan, subject: &Subject) -> String {
    let mut text = run(head);
    match &plan.counts {
        Some(counts) if *counts == Counts::default() => text += " It would change no resource.",
        Some(counts) => text += &format!(" It would {counts}."),
        None => {}
    }
    for warning in plan.warnings.iter().take(MAX_WARNINGS) {
        text += &format!(" Warning: {}.", warning.trim_end_matches('.'));
    }
    if let more @ 1.. = plan.warnings.len().saturating_sub(MAX_WARNINGS) {
        text += &format!(" `runwarden plan` shows {more} more.");
    }
    let is_undecided = !plan.approved && plan.approvals.is_empty();
    if let Some(approval) = subject.annotation(APPROVE).filter(|_| is_undecided) {
        let approval = printable(approval, 80);
        text += &format!(" The approval of {approval} is for another plan, and does not count.");
    }
    text
}

pub(super) fn lock(lock: &Lock, subject: &Subject) -> String {
    let life = match lock.alive {
        Some(true) => ", which is alive",
        Some(false) => ", which is dead",
        None => "",
    };
    let mut text = format!("Lock {} is held by {}{life}.", lock.id, lock.holder);
    if subject.is_annotated(UNLOCK, &lock.id) && !lock.unlock_requested {
        text += &format!(" {UNLOCK} was set for an earlier lock: remove it and set it again.");
    }
    text
}

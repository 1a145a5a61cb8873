//! The decision of one reconcile: asks the steps that apply, in order, until one acts.

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{DeletionPolicy, Phase, Step};

use super::evaluation::{ASK_AGAIN, Evaluation, Reliance, Report, Stop};
use super::{Condition, Context, Decision, Effect, Health, Memory, Observation, PolicyChain};
use super::{Reason, Remote, Review, Subject, describe, steps, track};

/// The result of [`decide()`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The new memory. Store it before the effect is carried out.
    pub memory: Memory,
    /// What the executor should do. Another reconcile should follow it.
    pub effect: Option<Effect>,
    /// The decisions that acted or changed, in order.
    pub decisions: Vec<Decision>,
    /// The object's condition.
    pub condition: Condition,
    /// The policy whose answer caused the condition, if one did.
    pub policy: Option<String>,
    /// When the next reconcile is due, if nothing changes first.
    pub requeue_at: Option<Timestamp>,
    /// How far all this may depend on the fleet's counts.
    pub reliance: Reliance,
    /// The review of the plan that awaits confirmation, if there was one.
    pub review: Option<Review>,
}

/// Decides what to do next for one object.
pub fn decide(
    subject: &Subject,
    seen: &Observation,
    mut memory: Memory,
    policies: &mut dyn PolicyChain,
    context: &Context,
) -> Outcome {
    let is_active = subject.is_deleting() || seen.head.is_some();
    (memory.protections).update(subject, &policies.roster(), is_active, context.now);
    let mut decisions = Vec::new();
    let unreadable =
        (seen.state_unreadable.as_ref()).filter(|_| needs_count(subject, seen, &memory));
    // `attach` and `skip` change only the memory, so the steps run again on the same observation.
    // The loop ends, because each moves on to a later run or drops a wanted run.
    loop {
        if seen.is_known() {
            track::update(&mut memory, subject, seen, context.now);
        } else if seen.knows_runs {
            track::follow_run(&mut memory, seen, context.now);
        } else if matches!(seen.remote, Remote::Foreign(_)) {
            // If this object takes the state over later, its earlier runs say nothing about it.
            (memory.inputs.handled, memory.applied) = (None, None);
        }
        let mut eval = Evaluation::new(subject, seen, memory, policies, context);
        let stop = steps::run(&mut eval).break_value();
        decisions.append(&mut eval.decisions);
        match stop {
            Some(Stop::MemoryChanged) => memory = eval.memory,
            Some(Stop::Effect(effect)) => {
                return conclude(eval, Some(effect), decisions, unreadable);
            }
            None => return conclude(eval, None, decisions, unreadable),
        }
    }
}

/// Whether the object's deletion can go on only once the state is known to be empty.
fn needs_count(subject: &Subject, seen: &Observation, memory: &Memory) -> bool {
    let is_idle = seen.head.is_none() && memory.intent.is_none();
    let mut runs = seen.runs.iter().chain(&memory.tracked);
    let destroyed = runs.any(|run| run.is_full_destroy() && run.phase == Phase::Succeeded);
    let policy = subject.object.deletion_policy;
    let waits = policy == DeletionPolicy::Soft || policy == DeletionPolicy::Destroy && destroyed;
    subject.is_deleting() && is_idle && waits
}

fn conclude(
    mut eval: Evaluation,
    effect: Option<Effect>,
    decisions: Vec<Decision>,
    unreadable: Option<&Condition>,
) -> Outcome {
    if let Some(effect) = &effect {
        let report = Report {
            condition: eval.memory.effects.begin(effect, eval.context.now),
            step: None,
            policy: eval.answered_by.take().map(|(_, policy)| policy),
        };
        eval.reports.insert(0, report);
    } else if eval.seen.remote == Remote::Present {
        let decided = &mut eval.memory.decided;
        decided.retain(|step, _| eval.asked.contains(step));
    }
    let is_running = is_running(&eval, effect.as_ref());
    (eval.memory.activity).set_running(is_running, eval.context.now);
    eval.end_step();
    report_outside_steps(&mut eval, unreadable);

    // The least healthy condition wins. Of equals, the first wins.
    let reports = std::mem::take(&mut eval.reports).into_iter();
    let (mut condition, policy) = match reports.rev().max_by_key(|it| it.condition.health) {
        Some(worst) => (worst.condition, worst.policy),
        None => (Condition::ready(Reason::Settled, NOTHING_TO_DO), None),
    };
    if let (Reason::RunFailed, Some(policy)) = (condition.reason, eval.memory.discarded_by()) {
        let (usual, advice) = (condition.reason.exit(), describe::after_discard(policy));
        condition.message = condition.message.replace(usual, &advice);
    }
    if condition.health != Health::Ready {
        eval.requeue_at(eval.context.now + ASK_AGAIN);
    }
    Outcome {
        memory: eval.memory,
        effect,
        decisions,
        condition,
        policy,
        requeue_at: eval.requeue_at,
        reliance: eval.reliance,
        review: eval.review,
    }
}

/// Whether the object counts as running once this decision is stored.
fn is_running(eval: &Evaluation, effect: Option<&Effect>) -> bool {
    let (memory, runs) = (&eval.memory, &eval.runs);
    match &eval.seen.remote {
        _ if matches!(effect, Some(Effect::Release { .. })) => false,
        Remote::Present => {
            let is_approved = memory.intent.is_none() && eval.circumstances().run_imminent;
            let mut waiting = runs.head.iter();
            runs.is_at_work(memory)
                || is_approved && waiting.any(|run| run.phase == Phase::AwaitingConfirmation)
        }
        // A suspended Stack's Job runs to its end, and no other begins.
        _ if eval.seen.knows_runs => (runs.unfinished()).is_some_and(|it| it.phase.is_executing()),
        // An outage ends no run. But an object that needs a person must not keep others waiting.
        Remote::Unknown(why) => {
            why.health != Health::Stalled && memory.activity.running_since.is_some()
        }
        Remote::Absent | Remote::Foreign(_) => false,
    }
}

const NOTHING_TO_DO: &str = "Nothing is left to do.";

/// Reports the conditions that hold whichever steps were asked.
fn report_outside_steps(eval: &mut Evaluation, unreadable: Option<&Condition>) {
    // A lock that blocks nothing does not make the object unready.
    if eval.runs.head.is_none() && !eval.subject.is_deleting() {
        for report in &mut eval.reports {
            if report.step == Some(Step::Lock) && report.condition.health == Health::Reconciling {
                report.condition.health = Health::Ready;
            }
        }
    }
    if let Some(run) = eval.runs.head.as_ref().or(eval.runs.unfinished()) {
        eval.report(describe::unfinished_run(run));
    }
    if let Some(blocked) = eval.seen.hindrance.as_ref().or(unreadable) {
        eval.report(blocked.clone());
    }
    if eval.subject.is_deleting() {
        let message = "Waiting for the state's resources to be counted.";
        eval.report(Condition::reconciling(Reason::Deleting, message));
    } else if let Some(degraded) = &eval.seen.degraded {
        eval.report(degraded.clone());
    }
    let is_ready = |report: &Report| report.condition.health == Health::Ready;
    if let Some(run) = &eval.memory.unapplied
        && eval.reports.iter().all(is_ready)
    {
        let message = format!("No run has applied the whole spec since {run}.");
        eval.report(Condition::stalled(Reason::NotApplied, message).with_exit());
    }
}

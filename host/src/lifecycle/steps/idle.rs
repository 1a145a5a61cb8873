//! The `idle` step: whether to run, or to expire, an object that has nothing to do.

use runwarden_sdk::time::{Duration, hours};
use runwarden_sdk::{Action, Answer, Idleness, Operation, RunType, Step, Trigger};

use crate::lifecycle::arrangements::{self, Expiry};
use crate::lifecycle::evaluation::{Evaluation, Flow, NEXT_STEP, Stop};
use crate::lifecycle::{Condition, Effect, ObservedRun, Reason, Remote, WantedRun, wanted};

/// A longer wait is taken in parts, because timers do not follow the wall clock.
const LONGEST_WAIT: Duration = hours(24);

/// Calls an expiry off for the reasons that hold whether or not the object is idle.
pub(super) fn reconsider_expiry(eval: &mut Evaluation) {
    let Some(expiry) = &eval.memory.idle.expiry else {
        return;
    };
    // The operator's own routine runs do not show that anyone still uses the object.
    // Its plan-only runs keep no trigger. One that a person asked for has counted as a request.
    let is_routine = |run: &ObservedRun| {
        matches!(run.trigger, Some(Trigger::Drift | Trigger::Scheduled))
            || eval.memory.speculative.as_ref() == Some(&run.id)
    };
    let is_new = |run: &ObservedRun| expiry.after_run.as_ref() != Some(&run.id);
    let mut runs = eval.runs.tracked.iter().chain(&eval.runs.head);
    let is_in_use = runs.any(|run| is_new(run) && !is_routine(run)) || wants_a_run(eval);
    let is_suspended = matches!(&eval.seen.remote,
        Remote::Unknown(why) if matches!(why.reason, Reason::Suspended | Reason::Paused));
    let may_expire = eval.subject.object.allow_expiry && eval.is_bound(Step::Idle);
    if !may_expire || is_in_use || is_suspended || eval.subject.is_deleting() {
        eval.memory.idle.expiry = None;
    }
}

/// Asks the `idle` step, if no other step applies.
pub(super) fn idle(eval: &mut Evaluation) -> Flow {
    eval.end_step();
    if !eval.is_bound(Step::Idle) || !is_idle(eval) {
        return NEXT_STEP;
    }
    eval.input.idle = Some(facts(eval));
    let ruling = eval.consult(Step::Idle, None);
    let pauses = ruling.votes.iter().filter(|vote| !vote.is_standard());
    let pause = pauses.map(|vote| vote.pause(&eval.input)).min();
    eval.requeue_at(eval.context.now + pause.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT));

    let (policy, is_pending) = (ruling.chosen.policy.clone(), ruling.chosen.pending);
    let answer = eval.weigh(ruling, "");
    keep_ready(eval);
    match answer {
        Some(answer) if answer.action == Action::Run => schedule(eval, &policy, &answer),
        Some(answer) if answer.action == Action::Expire => expire(eval, policy, &answer),
        // A policy that is loading has not changed its mind.
        _ if is_pending => {
            announce(eval);
            NEXT_STEP
        }
        _ => {
            eval.memory.idle.expiry = None;
            NEXT_STEP
        }
    }
}

fn is_idle(eval: &Evaluation) -> bool {
    let has_run = eval.runs.head.is_some() || eval.runs.unfinished().is_some();
    let has_step = eval.reports.iter().any(|report| report.step.is_some());
    !(eval.subject.is_deleting() || has_run || has_step || wants_a_run(eval))
}

/// Whether a person's request or a change of the inputs awaits its run.
fn wants_a_run(eval: &Evaluation) -> bool {
    let pending = wanted::pending(&eval.memory, eval.subject, eval.seen);
    (pending.iter()).any(|want| matches!(want.trigger, Trigger::Requested | Trigger::InputsChanged))
}

fn facts(eval: &Evaluation) -> Idleness {
    let (memory, mut idle) = (&eval.memory, Idleness::default());
    let ended = memory.tracked.as_ref().and_then(|run| run.phase_since);
    idle.since = ended.unwrap_or(eval.subject.created_at);
    idle.last_started_at = memory.starts.last().copied();
    idle.served.clone_from(&memory.idle.served);
    idle.expires_at = memory.idle.expiry.as_ref().map(|expiry| expiry.at);
    idle
}

/// Neither a wait nor an expiry that the guard stops leaves anything undone. Only `hold` stalls.
fn keep_ready(eval: &mut Evaluation) {
    let Some(report) = eval.reports.pop_if(|it| it.step == Some(Step::Idle)) else {
        return;
    };
    match report.condition.reason {
        Reason::PolicyWait => {}
        Reason::PolicyHold | Reason::PolicyFault => eval.report(report.condition),
        _ => eval.report(Condition::ready(
            Reason::ExpiryBlocked,
            report.condition.message,
        )),
    }
}

/// Leaves the run to the `start` step, like any other that is wanted.
fn schedule(eval: &mut Evaluation, policy: &str, answer: &Answer) -> Flow {
    let (operation, plan_only) = match arrangements::run_type(answer) {
        RunType::Apply => (Operation::Apply, false),
        RunType::Refresh => (Operation::Refresh, false),
        _ => (Operation::Apply, true),
    };
    let want = WantedRun::new(Trigger::Scheduled, operation);
    eval.memory.idle.serve(policy, answer, eval.context.now);
    eval.memory.owe(WantedRun { plan_only, ..want });
    eval.stop(Stop::MemoryChanged)
}

/// Warns, and deletes the object once the warning has lasted.
fn expire(eval: &mut Evaluation, policy: String, answer: &Answer) -> Flow {
    let now = eval.context.now;
    let expiry = eval.memory.idle.expiry.get_or_insert_with(|| Expiry {
        warned_at: now,
        after_run: eval.runs.tracked.as_ref().map(|run| run.id.clone()),
        ..Expiry::default()
    });
    // The time that people were told may be put off, but is never brought forward.
    expiry.at = (expiry.at).max(expiry.warned_at + arrangements::warning(answer));
    expiry.policy = policy;
    if now >= expiry.at {
        return eval.send(Effect::Expire);
    }
    announce(eval);
    NEXT_STEP
}

fn announce(eval: &mut Evaluation) {
    if let Some(Expiry { policy, at, .. }) = eval.memory.idle.expiry.clone() {
        let deletion_policy = eval.subject.object.deletion_policy;
        let message = format!(
            "Policy {policy} will delete this object at {at}, under deletionPolicy {deletion_policy}."
        );
        eval.report(Condition::ready(Reason::Expiring, message).with_exit());
        eval.requeue_at(at);
    }
}

//! The review of a plan-only run's plan. It gathers findings, and nothing is acted on.

use runwarden_sdk::{Action, Actor, Phase, Step, Trigger};

use crate::lifecycle::evaluation::Evaluation;
use crate::lifecycle::{Decision, Ruling, Verdict, facts};

/// Asks `review`, once, about a plan-only run that has just ended.
pub(super) fn review(eval: &mut Evaluation) {
    let seen = eval.seen;
    // Only a run that was seen unfinished is reviewed, so an upgrade or a new policy stirs up no old one.
    for run in (seen.runs.iter()).filter(|run| run.plan_only && !run.phase.has_ended()) {
        eval.memory.expect_plan(&run.id);
    }
    if eval.memory.unreviewed.is_empty() {
        return;
    }
    // A preview's summary is recorded even if no policy is bound. A preview is listed only once it
    // has ended, so one may wait behind whichever run the executor reports.
    let (is_bound, has_report) = (eval.is_bound(Step::Review), seen.ended_plan_only.is_some());
    if eval.subject.is_deleting() || !(is_bound || has_report) {
        return eval.memory.unreviewed.clear();
    }
    let is_due = |id: &String| eval.memory.unreviewed.contains(id);
    let Some(ended) = (seen.ended_plan_only.as_ref()).filter(|it| is_due(&it.run.id)) else {
        // The executor reads a plan only once the stored memory asks for it.
        if has_report || (seen.runs.iter()).any(|run| run.phase.has_ended() && is_due(&run.id)) {
            eval.requeue_at(eval.context.now);
        }
        return;
    };
    if ended.run.phase == Phase::Succeeded && (is_bound || ended.is_preview) {
        let (mut run, now) = (eval.memory.corrected(&ended.run), eval.context.now);
        // A preview stands for the run that the operator would start once its code was merged.
        if ended.is_preview {
            (run.started_by, run.trigger) = (Actor::Operator, Some(Trigger::InputsChanged));
        }
        let usual = eval.input.clone();
        eval.input.runs.head = Some(facts::run(&run, now));
        eval.input.plan = Some(facts::plan(eval.subject, ended.plan.as_ref(), &run, &[]));
        let mut ruling = eval.consult(Step::Review, Some(&run.id));
        if ended.is_preview {
            mark_what_approval_lifts(eval, &mut ruling, &run.id);
        }
        let input = std::mem::replace(&mut eval.input, usual);
        if let Some(loading) = ruling.votes.iter().find(|vote| vote.pending) {
            return eval.requeue_at(now + loading.delay());
        }
        (eval.decisions).push(Decision::new(input, ruling, Verdict::Allowed));
    }
    eval.memory.unreviewed.retain(|id| *id != ended.run.id);
    if !eval.memory.unreviewed.is_empty() {
        eval.requeue_at(eval.context.now);
    }
}

/// Asks again as if a person had approved, to tell "this needs a person" from "this is refused".
fn mark_what_approval_lifts(eval: &mut Evaluation, ruling: &mut Ruling, run: &str) {
    let holds = |action| matches!(action, Action::Hold | Action::Discard);
    if !ruling.votes.iter().any(|vote| holds(vote.answer.action)) {
        return;
    }
    (eval.input.plan.iter_mut()).for_each(|plan| plan.approved = true);
    let approved = eval.consult(Step::Review, Some(run)).votes;
    (eval.input.plan.iter_mut()).for_each(|plan| plan.approved = false);
    for (vote, then) in ruling.votes.iter_mut().zip(approved) {
        vote.until_approved =
            vote.answer.action == Action::Hold && !holds(then.answer.action) && !then.pending;
    }
}

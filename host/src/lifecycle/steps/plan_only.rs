//! The review of a plan-only run's plan. It gathers findings, and nothing is acted on.

use runwarden_sdk::{Phase, Step};

use crate::lifecycle::evaluation::Evaluation;
use crate::lifecycle::{Decision, Verdict, facts};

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
    if eval.subject.is_deleting() || !eval.is_bound(Step::Review) {
        return eval.memory.unreviewed.clear();
    }
    let is_due = |id: &String| eval.memory.unreviewed.contains(id);
    let Some(ended) = (seen.ended_plan_only.as_ref()).filter(|it| is_due(&it.run.id)) else {
        // The executor reads a plan only once the stored memory asks for it.
        if (seen.runs.iter()).any(|run| run.phase.has_ended() && is_due(&run.id)) {
            eval.requeue_at(eval.context.now);
        }
        return;
    };
    if ended.run.phase == Phase::Succeeded {
        let (run, now) = (eval.memory.corrected(&ended.run), eval.context.now);
        let usual = eval.input.clone();
        eval.input.runs.head = Some(facts::run(&run, now));
        eval.input.plan = Some(facts::plan(eval.subject, ended.plan.as_ref(), &run));
        let ruling = eval.consult(Step::Review, Some(&run.id));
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

//! What follows, over a whole lifecycle, from the answers that `standard` never gives.

use runwarden_sdk::{Action, Answer, Input, Mode, Step, Trigger};

use super::{Answering, scenario};
use crate::lifecycle::NoPolicies;
use crate::sim::simulation::MAX_DECISIONS;
use crate::sim::{Pace, Simulation, play};

/// Plays a scenario under a policy that passes wherever `answer` gives nothing.
#[track_caller]
fn check(keys: &str, answer: impl Fn(&Input) -> Option<Answer>) {
    let mut policy = Answering(|input: &Input| Ok(answer(input).unwrap_or_default()));
    let report = play(&scenario(keys), &mut policy);
    assert_eq!(report.failures, [], "{:#?}", report.timeline);
}

fn at(step: Step, action: Action) -> impl Fn(&Input) -> Option<Answer> {
    move |input| (input.step == step).then(|| Answer::new(action))
}

fn trigger(input: &Input) -> Option<Trigger> {
    input.runs.head.as_ref()?.trigger
}

#[test]
fn no_policy_gets_more_runs_in_an_hour_than_the_cap() {
    check(
        "outcomes: [{fail: network, during: planning, times: always}], \
         timeline: [{request: apply}, {wait: 59m}, {expect: {runs: 30, reason: RunCapReached}}], \
         settle: 1h, expect: {runs: 60}",
        at(Step::Retry, Action::Retry),
    );
}

#[test]
fn a_replan_counts_as_an_attempt() {
    let twice =
        |input: &Input| at(Step::Review, Action::Replan)(input).filter(|_| input.runs.attempts < 3);
    check(
        "timeline: [{request: apply}], \
         expect: {runs: [{phase: discarded}, {phase: discarded}, {phase: succeeded}]}",
        twice,
    );
}

#[test]
fn a_scenario_stops_at_the_limit_of_decisions() {
    let long = scenario("given: {kind: Stack, driftInterval: 1m}, timeline: [{wait: 240h}]");
    let mut standard = NoPolicies;
    let mut simulation = Simulation::new(&long.given, &[], &mut standard, Pace::Exact);
    let first = simulation.env.decisions[0].clone();
    simulation.env.decisions.resize(MAX_DECISIONS - 5, first);

    let failures = simulation.follow(&long);

    assert_eq!(failures.len(), 1);
    assert!(failures[0].expected.contains("the limit of a scenario"));
    assert!(simulation.env.decisions.len() < MAX_DECISIONS + 10);
}

#[test]
fn a_superseded_plan_is_made_again_even_if_the_change_is_undone() {
    let plan = scenario("given: {kind: Stack, applyMethod: manual}");
    let mut standard = NoPolicies;
    let mut simulation = Simulation::new(&plan.given, &[], &mut standard, Pace::Exact);
    let original = simulation.env.object.inputs.clone();
    simulation.follow(&scenario(
        "timeline: [{wait: 1m}, {change: source}], settle: 0s",
    ));
    simulation.env.world.inputs = original.digest();
    simulation.env.object.inputs = original;
    let rest = scenario("expect: {runs: [{phase: discarded}, {phase: awaiting-confirmation}]}");
    assert_eq!(simulation.follow(&rest), []);
}

#[test]
fn the_retry_of_a_drift_check_is_still_a_drift_check() {
    let only_reports = |input: &Input| {
        at(Step::Review, Action::Discard)(input).filter(|_| trigger(input) == Some(Trigger::Drift))
    };
    check(
        "given: {kind: Stack, driftInterval: 1h}, outcomes: [{}, {fail: network, during: planning}], \
         timeline: [{wait: 5m}, drift], settle: 90m, \
         expect: {runs: [{}, {phase: failed}, {phase: discarded}], status: Ready}",
        only_reports,
    );
}

#[test]
fn a_person_who_confirms_a_plan_that_is_being_replaced_has_their_way() {
    check(
        "outcomes: [{hang: applying}], timeline: [{request: apply}, confirm, {wait: 1m}, cancel], \
         expect: {runs: [{phase: cancelled}], reason: RunFailed}",
        at(Step::Review, Action::Replan),
    );
}

#[test]
fn a_retry_needs_the_approval_that_the_first_run_needed() {
    check(
        "given: {kind: Stack}, outcomes: [{}, {fail: throttled, during: planning, times: 2}], \
         timeline: [{wait: 5m}, {start: apply}], \
         expect: {runs: [{}, {}, {}, {phase: awaiting-confirmation}], reason: AwaitingApproval}",
        at(Step::Retry, Action::Retry),
    );
}

#[test]
fn the_retry_of_a_run_that_needed_no_approval_needs_none() {
    check(
        "outcomes: [{fail: throttled}], timeline: [{start: apply}], \
         expect: {runs: [{phase: failed}, {phase: succeeded}], status: Ready}",
        at(Step::Retry, Action::Retry),
    );
}

#[test]
fn new_inputs_that_a_policy_only_refreshes_are_not_applied() {
    let refresh = |input: &Input| {
        let mut start = at(Step::Start, Action::Start)(input)?;
        start.mode = Some(Mode::RefreshOnly);
        Some(start)
    };
    check(
        "given: {kind: Stack}, expect: {runs: 1, resources: 0, reason: NotApplied}",
        refresh,
    );
}

#[test]
fn a_skipped_destroy_stalls_until_a_person_asks_for_one() {
    let unasked = |input: &Input| {
        at(Step::Start, Action::Skip)(input)
            .filter(|_| input.inputs.trigger == Some(Trigger::Destroy))
    };
    check(
        "timeline: [delete, {wait: 1h}, {expect: {runs: 0, reason: DestroyNeeded}}, {request: apply}], \
         expect: {runs: 1, status: Gone}",
        unasked,
    );
}

#[test]
fn a_skipped_retry_is_not_asked_about_again() {
    let retries = |input: &Input| {
        at(Step::Start, Action::Skip)(input)
            .filter(|_| input.inputs.trigger == Some(Trigger::Retry))
    };
    check(
        "outcomes: [{fail: network}], timeline: [{request: apply}], \
         expect: {runs: 1, message: skipped its retry}",
        retries,
    );
}

#[test]
fn a_policy_can_have_a_failed_destroy_retried_without_a_refresh() {
    let blind = |input: &Input| {
        let mut start = at(Step::Start, Action::Start)(input)?;
        start.mode = (input.runs.attempts > 0).then_some(Mode::NoRefresh);
        Some(start)
    };
    check(
        "outcomes: [{fail: network, during: planning}], timeline: [delete], \
         expect: {runs: [{phase: failed}, {mode: no-refresh}], status: Gone}",
        blind,
    );
}

#[test]
fn a_fault_or_a_refusal_fails_a_scenario_that_does_not_allow_it() {
    let failures = |allow: &str, answer: Result<Answer, String>| {
        let keys = format!("timeline: [delete], expect: {{status: Stalled}}, allow: [{allow}]");
        let report = play(&scenario(&keys), &mut Answering(|_: &Input| answer.clone()));
        Vec::from_iter(report.failures.into_iter().map(|failure| failure.what))
    };
    let (trap, escalate) = (
        Err("it trapped".into()),
        Ok(Answer::new(Action::ForceDelete)),
    );
    assert_eq!(failures("refusals", trap.clone()), ["faults"]);
    assert_eq!(failures("faults", escalate.clone()), ["refusals"]);
    assert!(failures("faults", trap).is_empty() && failures("refusals", escalate).is_empty());
}

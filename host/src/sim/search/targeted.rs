//! Lifecycles that target one failure each. Random ones alone would miss most failures.

use runwarden_sdk::time::{Duration, seconds};
use runwarden_sdk::{Actor, ApplyMethod, DeletionPolicy, Kind, Operation};

use super::{Generator, coverage};
use crate::sim::format::{
    Either, Event, Given, Holder, NewRun, Outcome, RunType, Scenario, Stage, Times, Word,
};

/// The nth scenario in which every run fails with one error class for a long time, which exposes an
/// endless retry. `None` once there has been one for each class and operation.
pub fn lasting(
    generator: &mut Generator,
    fixed: &Given,
    patience: Duration,
    number: u32,
) -> Option<Scenario> {
    let mut ours = coverage::failures().filter(|(by, ..)| *by == Actor::Operator);
    let (_, operation, class) = ours.nth(number as usize)?;
    let mut fixed = fixed.clone();
    fixed.kind.get_or_insert(Word(Kind::Workspace));
    fixed.resources.get_or_insert(3);
    fixed.apply_method.get_or_insert(Word(ApplyMethod::Auto));
    (fixed.deletion_policy).get_or_insert(Word(DeletionPolicy::Destroy));
    let outcome = Outcome {
        fail: Some(Word(class)),
        times: Some(Times::Always),
        ..Outcome::default()
    };
    Some(Scenario {
        given: generator.given(&fixed),
        outcomes: vec![outcome],
        timeline: vec![ask_for(operation), Event::Wait(patience)],
        ..Scenario::default()
    })
}

/// The event that makes the operator start such a run.
fn ask_for(operation: Operation) -> Event {
    match operation {
        Operation::Destroy => Event::Delete,
        Operation::Refresh => Event::Request(RunType::Refresh),
        _ => Event::Request(RunType::Apply),
    }
}

/// The start of the nth lifecycle: a run fails, and every step is asked about it.
/// The failures are taken in turn, and each round varies the run.
pub fn opening(generator: &mut Generator, fixed: &Given, seed: u64, number: u32) -> Scenario {
    let mut failures: Vec<_> = coverage::failures().collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut failures);
    let round = number as usize / failures.len();
    let (by, operation, class) = failures[number as usize % failures.len()];
    let destroys = operation == Operation::Destroy;

    let mut fixed = fixed.clone();
    match (by, round % 4) {
        (Actor::Backend, _) | (_, 0) => _ = fixed.kind.get_or_insert(Word(Kind::Workspace)),
        (_, 2) => _ = fixed.kind.get_or_insert(Word(Kind::Stack)),
        _ => {}
    }
    fixed.resources.get_or_insert(3);
    if destroys {
        (fixed.deletion_policy).get_or_insert(Word(DeletionPolicy::Destroy));
    }
    let mut scenario = Scenario {
        given: generator.given(&fixed),
        ..Scenario::default()
    };
    let (outcomes, events) = (&mut scenario.outcomes, &mut scenario.timeline);
    // An approval that nothing waits for is left out.
    let through_apply = [
        Event::Wait(seconds(10)),
        Event::Approve,
        Event::Wait(seconds(31)),
    ];
    if scenario.given.kind == Some(Word(Kind::Stack)) {
        outcomes.push(Outcome::default());
        events.extend(through_apply.clone());
    }

    let during = [Stage::Planning, Stage::Applying][round % 2];
    outcomes.push(Outcome {
        fail: Some(Word(class)),
        during: Some(during),
        ..Outcome::default()
    });
    let mut run = NewRun::from(Word(operation));
    run.started_by = (by == Actor::Backend).then_some(Word(by));
    match round % 4 {
        1 => run.auto_apply = Some(false),
        2 => run.targets = vec!["terraform_data.r0".into()],
        _ => {}
    }
    events.push(match by {
        Actor::Operator => ask_for(operation),
        _ => Event::Start(Either::Long(run)),
    });
    if destroys && by != Actor::Operator && round % 4 == 3 {
        events.push(Event::Delete);
    }
    let steps = if during == Stage::Planning { 1 } else { 3 };
    events.extend(through_apply.into_iter().take(steps));

    // The event that makes another run the tracked one comes last. During deletion, that is a request.
    let (request, start) = (
        Event::Request(RunType::Plan),
        Event::Start(Either::Short(Word(Operation::Apply))),
    );
    events.extend([Event::Lock(Holder::User), Event::Unlock]);
    events.extend(match round % 2 {
        _ if destroys && by == Actor::Operator => [start, request],
        0 => [request, Event::Delete],
        _ => [request, start],
    });
    scenario
}

//! Runs each lifecycle with each fault injected at each of its writes in turn. It must end as it
//! does without faults, and then write nothing more.

use runwarden_sdk::Kind;
use runwarden_sdk::time::hours;

use super::scenario;
use crate::lifecycle::NoPolicies;
use crate::sim::format::{Event, Fault, Scenario, Summary, Word};
use crate::sim::{Pace, Simulation};

/// On a Workspace, whose first run a person must ask for, each of them begins with a request.
const LIFECYCLES: [(&str, &str); 15] = [
    ("create", "expect: {runs: 1, status: Ready}"),
    (
        "run",
        "timeline: [{request: plan}, {request: refresh}], expect: {runs: 3, status: Ready}",
    ),
    (
        "approve",
        "given: {applyMethod: manual}, timeline: [approve], expect: {status: Ready}",
    ),
    (
        "supersede",
        "given: {applyMethod: manual}, timeline: [{change: source}, approve], \
         expect: {runs: 2, status: Ready}",
    ),
    (
        "retry",
        "outcomes: [{fail: network}, {fail: quota}], expect: {runs: 3, status: Ready}",
    ),
    (
        "give up",
        "outcomes: [{fail: auth, times: always}], expect: {runs: 4, status: Stalled}",
    ),
    (
        "cancel",
        "outcomes: [{hang: applying}], expect: {runs: [{phase: cancelled}], status: Stalled}, \
         timeline: [{edit: {annotations: {runwarden.io/cancel: run-1}}}]",
    ),
    (
        "killed apply",
        "outcomes: [{kill: applying}], timeline: [acknowledge], \
         expect: {runs: 2, status: Ready, locked: false}",
    ),
    (
        "reattach",
        "outcomes: [{}, {hang: applying}], expect: {runs: 3, status: Gone, state: deleted}, \
         timeline: [delete, cancel, {start: {operation: destroy, autoApply: true}}]",
    ),
    (
        "retain",
        "given: {deletionPolicy: retain}, timeline: [delete], expect: {status: Gone, state: kept}",
    ),
    (
        "soft",
        "given: {deletionPolicy: soft}, timeline: [delete, {resources: 0}], \
         expect: {status: Gone, state: deleted}",
    ),
    (
        "destroy",
        "timeline: [delete], expect: {runs: 2, status: Gone, resources: 0}",
    ),
    (
        "destroy behind a plan",
        "outcomes: [{}, {}, {leave: 1}], expect: {runs: 4, status: Gone, resources: 0}, \
         timeline: [{start: {operation: apply, autoApply: false}}, delete]",
    ),
    (
        "force",
        "given: {deletionPolicy: force}, timeline: [delete], \
         expect: {status: Gone, state: deleted, resources: 3}",
    ),
    (
        "abandon",
        "given: {deletionPolicy: soft}, timeline: [delete, abandon], \
         expect: {status: Gone, state: kept}",
    ),
];

#[test]
fn no_fault_at_any_write_changes_how_a_workspace_ends() {
    break_every_step(Kind::Workspace);
}

#[test]
fn no_fault_at_any_write_changes_how_a_stack_ends() {
    break_every_step(Kind::Stack);
}

fn break_every_step(kind: Kind) {
    // A request that arrives after its deadline does make a second run, which is never applied.
    let faults = Fault::ALL.map(|fault| (fault != Fault::OverdueRequest).then_some(fault));
    let mut tried = 0;
    for (name, keys) in LIFECYCLES {
        let lifecycle = of_kind(kind, scenario(keys));
        let (undisturbed, writes) = end(&lifecycle, None, name);
        for nth in 1..=writes {
            for fault in faults.into_iter().flatten() {
                let what = format!("{name}, with {fault} at write {nth}");
                assert_eq!(
                    end(&lifecycle, Some((nth, fault)), &what).0,
                    undisturbed,
                    "{what}"
                );
                tried += 1;
            }
        }
    }
    println!("{tried} broken lifecycles of a {kind}");
}

/// Waits before each event until any fault is over, so that the event always finds the same state.
fn of_kind(kind: Kind, mut lifecycle: Scenario) -> Scenario {
    lifecycle.given.kind = Some(Word(kind));
    if kind == Kind::Workspace {
        let request = ("runwarden.io/run".into(), "first".into());
        lifecycle.given.annotations.extend([request]);
    }
    let events = lifecycle.timeline.into_iter();
    lifecycle.timeline = events
        .flat_map(|event| [Event::Wait(hours(1)), event])
        .collect();
    lifecycle.settle = Some(hours(2));
    lifecycle
}

/// How the lifecycle ends, times aside, and how many writes that took.
fn end(lifecycle: &Scenario, fault: Option<(u32, Fault)>, what: &str) -> (Summary, u32) {
    let (given, outcomes, mut standard) = (&lifecycle.given, &lifecycle.outcomes, NoPolicies);
    let mut simulation = Simulation::paused(given, outcomes, &mut standard, Pace::Hurried);
    simulation.env.operator.nth_write = fault;
    simulation.react();

    assert_eq!(simulation.follow(lifecycle), [], "{what}");
    assert_eq!(
        simulation.env.operator.nth_write, None,
        "{what}: it never struck"
    );
    assert!(simulation.is_quiet(), "{what}: it does not stay quiet");
    assert_eq!(simulation.env.audit.breaches, [].into(), "{what}");
    let mut summary = simulation.summary();
    for run in &mut summary.runs {
        (run.at, run.after, run.ended_at) = Default::default();
    }
    (summary, simulation.env.operator.writes)
}

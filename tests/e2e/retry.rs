//! A user's Rust policy, compiled to wasm, decides what is retried and when.

use jiff::SignedDuration;
use runwarden_tests::prelude::*;

use crate::common::*;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Apply,
    Destroy,
}

fn patient(limit: u32, delay: &str) -> Policy {
    let settings = json!({"limit": limit, "delay": delay});
    Policy::rust("patient", PATIENT_RETRY)
        .steps(&["retry"])
        .settings(settings)
}

fn throttled() -> Script {
    Script::default().fail(Phase::Plan, "ThrottlingException: Rate exceeded")
}

/// Binds `policy` to a Workspace, and sets off an operation whose runs follow `scripts`.
fn begin(world: &World, policy: Policy, operation: Operation, scripts: Vec<Script>) -> Object {
    world.apply(policy);
    let manifest = automatic("demo", "destroy").with_policies("patient");
    let demo = match operation {
        Operation::Apply => ready(world, manifest),
        Operation::Destroy => provisioned(world, manifest),
    };
    world.hcp.script("demo", scripts);
    match operation {
        Operation::Apply => request_run(&demo, "1"),
        Operation::Destroy => demo.delete(),
    }
    demo
}

#[track_caller]
fn succeeds_at(world: &World, demo: &Object, operation: Operation, attempt: usize) {
    let last = nth_run(world, demo, attempt, RunStatus::Applied);
    if operation == Operation::Destroy {
        ends_safely(world, demo);
    } else {
        shows_run(demo, &last.id, "applied");
        demo.wait_ready();
    }
    let destroys: Vec<_> = runs_of(world, demo)
        .iter()
        .map(|run| run.asked.is_destroy)
        .collect();
    assert_eq!(destroys, vec![operation == Operation::Destroy; attempt]);
}

variants! {
    a_throttled_apply_is_retried_on_the_policys_curve: follows_the_curve(Operation::Apply);
    a_throttled_destroy_is_retried_on_the_policys_curve: follows_the_curve(Operation::Destroy);
    an_apply_that_fails_otherwise_is_held: holds_on_other_errors(Operation::Apply);
    a_destroy_that_fails_otherwise_is_held: holds_on_other_errors(Operation::Destroy);
    the_count_of_applies_survives_restarts: counts_across_restarts(Operation::Apply);
    the_count_of_destroys_survives_restarts: counts_across_restarts(Operation::Destroy);
    editing_the_settings_frees_a_held_apply: obeys_new_settings(Operation::Apply);
    editing_the_settings_frees_a_held_destroy: obeys_new_settings(Operation::Destroy);
}

fn follows_the_curve(operation: Operation) -> Result<()> {
    let world = World::start();
    let demo = begin(&world, patient(5, "2s"), operation, vec![throttled(); 3]);

    succeeds_at(&world, &demo, operation, 4);

    for (pair, delay) in runs_of(&world, &demo).windows(2).zip([2, 4, 8]) {
        let failed = pair[0].entered(RunStatus::Errored).unwrap();
        let gap = pair[1]
            .entered(RunStatus::Pending)
            .unwrap()
            .duration_since(failed);
        // HCP gives times in whole seconds.
        assert!(
            gap > SignedDuration::from_secs(delay - 1),
            "{gap:#} is not {delay}s"
        );
    }
    Ok(())
}

fn holds_on_other_errors(operation: Operation) -> Result<()> {
    let world = World::start();
    let denied = Script::default().fail(Phase::Plan, "AccessDenied: not authorized");
    let demo = begin(
        &world,
        patient(5, "0s"),
        operation,
        vec![throttled(), denied],
    );

    let message = demo.wait_stalled("RunFailed").message("Stalled");
    world.settle();

    assert_says(&message, "AccessDenied");
    assert_says(&message, "patient");
    assert_says(&message, "only throttling is retried");
    assert_eq!(runs_of(&world, &demo).len(), 2);
    Ok(())
}

fn counts_across_restarts(operation: Operation) -> Result<()> {
    let world = World::start();
    let scripts = vec![throttled().hold(Phase::Plan); 4];
    let demo = begin(&world, patient(2, "0s"), operation, scripts);

    for attempt in 1..=3 {
        let run = nth_run(&world, &demo, attempt, RunStatus::Planning);
        world.operator.kill();
        world.hcp.release_run(&run.id)?;
        world.operator.restart();
    }

    let message = demo.wait_stalled("RunFailed").message("Stalled");
    assert_says(&message, "still throttled after 3 attempts");
    world.operator.restart();
    world.settle();
    assert_eq!(runs_of(&world, &demo).len(), 3);
    Ok(())
}

fn obeys_new_settings(operation: Operation) -> Result<()> {
    let world = World::start();
    let demo = begin(&world, patient(0, "0s"), operation, vec![throttled(); 2]);
    demo.wait_stalled("RunFailed");
    assert_eq!(runs_of(&world, &demo).len(), 1);

    world.apply(patient(5, "0s"));

    succeeds_at(&world, &demo, operation, 3);
    Ok(())
}

#[test]
fn replacing_the_module_changes_a_scheduled_retry() {
    let world = World::start();
    let demo = begin(
        &world,
        patient(5, "1h").gzipped(),
        Operation::Apply,
        vec![throttled()],
    );
    demo.wait_reason("RetryScheduled");

    world.apply(Policy::answering("patient", json!({"action": "retry"})).steps(&["retry"]));

    succeeds_at(&world, &demo, Operation::Apply, 2);
}

#[test]
fn a_persons_request_resets_the_count() {
    let world = World::start();
    let demo = begin(
        &world,
        patient(1, "0s"),
        Operation::Apply,
        vec![throttled(); 3],
    );
    demo.wait_stalled("RunFailed");
    assert_eq!(runs_of(&world, &demo).len(), 2);

    request_run(&demo, "2");

    succeeds_at(&world, &demo, Operation::Apply, 4);
}

#[test]
fn without_a_policy_standard_schedules_a_retry() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    world.hcp.script("demo", [throttled()]);

    request_run(&demo, "1");

    let seen = demo.wait_reason("RetryScheduled");
    assert_says(&seen.message("Reconciling"), "retry 1 of 3");
    assert!(!seen.is("Ready") && !seen.is("Stalled"));
}

#[test]
fn no_policy_can_retry_past_the_hourly_cap() {
    let world = World::builder().flag("--max-runs-per-hour=3").start();
    let eager = Policy::answering("patient", json!({"action": "retry"})).steps(&["retry"]);
    let demo = begin(&world, eager, Operation::Apply, vec![throttled(); 9]);

    demo.wait_stalled("RunCapReached");
    world.operator.restart();
    world.settle();

    assert_eq!(runs_of(&world, &demo).len(), 3);
}

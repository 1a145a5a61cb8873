//! A deletion that a person finishes by hand.

use runwarden_tests::prelude::*;

use crate::common::*;

/// A Workspace under deletion whose destroy a person has cancelled.
fn with_cancelled_destroy(world: &World) -> Result<Object> {
    let demo = provisioned(world, automatic("demo", "destroy"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Plan)]);
    demo.delete();
    let destroy = nth_run(world, &demo, 1, RunStatus::Planning);
    shows_run(&demo, &destroy.id, "planning");
    world.hcp.cancel(&destroy.id)?;
    demo.wait_stalled("RunFailed");
    shows_run(&demo, &destroy.id, "canceled");
    Ok(demo)
}

/// A Workspace under deletion whose destroy has failed, and is not retried.
fn with_failed_destroy(world: &World) -> Object {
    world.apply(never_retry());
    let demo = provisioned(world, automatic("demo", "destroy").with_policies("never"));
    world.hcp.script(
        "demo",
        [Script::default()
            .fail(Phase::Apply, "BucketNotEmpty")
            .leave(3)],
    );
    demo.delete();
    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "BucketNotEmpty",
    );
    demo
}

#[test]
fn status_follows_a_destroy_started_by_hand_and_the_object_goes() -> Result<()> {
    let world = World::start();
    let demo = with_cancelled_destroy(&world)?;
    let holds = Script::default()
        .hold(Phase::Queue)
        .hold(Phase::Plan)
        .hold(Phase::Apply);
    world.hcp.script("demo", [holds]);

    let run = world
        .hcp
        .start_run("demo", NewRun::destroy().auto_apply(false))?;

    assert!(!shows_run(&demo, &run, "plan_queued").is("Stalled"));
    world.hcp.release_run(&run)?;
    shows_run(&demo, &run, "planning");
    world.hcp.release_run(&run)?;
    shows_run(&demo, &run, "planned");
    demo.wait_reason("AwaitingApproval");
    world.hcp.confirm(&run)?;
    assert_eq!(
        shows_run(&demo, &run, "applying")["status"]["destroyRunID"],
        run
    );
    assert_intact(&world, &demo);
    world.hcp.release_run(&run)?;
    ends_safely(&world, &demo);
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    Ok(())
}

#[test]
fn a_destroy_that_ended_while_the_operator_was_down_counts() -> Result<()> {
    let world = World::start();
    let demo = with_cancelled_destroy(&world)?;
    world.operator.kill();
    let run = world.hcp.start_run("demo", NewRun::destroy())?;
    world.hcp.wait_for_run(&run, RunStatus::Applied)?;

    world.operator.restart();

    ends_safely(&world, &demo);
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    Ok(())
}

variants! {
    a_plan_only_destroy_does_not_count: does_not_count(NewRun::destroy().plan_only());
    a_targeted_destroy_does_not_count: does_not_count(NewRun::destroy().target("terraform_data.r0"));
    an_apply_does_not_count: does_not_count(NewRun::apply());
    a_refresh_does_not_count: does_not_count(NewRun::refresh());
}

fn does_not_count(other: NewRun) -> Result<()> {
    let world = World::start();
    let demo = with_cancelled_destroy(&world)?;
    let cancelled = &world.hcp.runs("demo")[0].id;

    let other = world.hcp.start_run("demo", other)?;
    eventually("the other run has succeeded", || {
        let status = world.hcp.run(&other).map(|run| run.status);
        matches!(
            status,
            Some(RunStatus::Applied | RunStatus::PlannedAndFinished)
        )
    });
    world.settle();

    assert_eq!(
        demo.wait_stalled("RunFailed")["status"]["destroyRunID"],
        *cancelled
    );
    assert_eq!(
        world.hcp.count("POST", "/workspaces/*/actions/safe-delete"),
        0
    );
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    world.hcp.start_run("demo", NewRun::destroy())?;
    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_persons_request_starts_another_destroy() -> Result<()> {
    let world = World::start();
    let demo = with_cancelled_destroy(&world)?;

    request_run(&demo, "again");

    ends_safely(&world, &demo);
    let runs = runs_of(&world, &demo);
    assert_eq!(runs.len(), 2);
    assert!(runs[1].asked.is_destroy);
    Ok(())
}

#[test]
fn state_emptied_without_a_run_ends_a_failed_deletion() -> Result<()> {
    let world = World::start();
    let demo = with_failed_destroy(&world);

    world.hcp.empty_state("demo")?;

    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}

#[test]
fn state_emptied_by_an_ordinary_apply_ends_a_failed_deletion() -> Result<()> {
    let world = World::start();
    let demo = with_failed_destroy(&world);

    world.hcp.upload("demo", Configuration::resources(0))?;
    world.hcp.start_run("demo", NewRun::apply())?;

    ends_safely(&world, &demo);
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    Ok(())
}

#[test]
fn emptied_state_counts_only_once_hcp_has_processed_it() -> Result<()> {
    let world = World::start();
    let demo = with_failed_destroy(&world);
    world.hcp.hold_processing("demo")?;

    world.hcp.empty_state("demo")?;
    world.settle();
    assert!(demo.exists() && world.hcp.workspace("demo").is_some());

    world.hcp.release_processing("demo")?;
    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_persons_apply_takes_the_place_of_a_scheduled_retry() -> Result<()> {
    let world = World::start();
    let later = json!({"action": "retry", "after": "1h"});
    world.apply(Policy::answering("later", later).steps(&["retry"]));
    let demo = ready(&world, automatic("demo", "retain").with_policies("later"));
    world
        .hcp
        .script("demo", [Script::default().fail(Phase::Plan, "timeout")]);
    request_run(&demo, "1");
    demo.wait_reason("RetryScheduled");

    let run = world.hcp.start_run("demo", NewRun::apply())?;

    shows_run(&demo, &run, "applied");
    demo.wait_ready();
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    Ok(())
}

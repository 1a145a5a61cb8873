//! Awkward runs on a Workspace: with nothing to do, with a lost state, behind a lock, or vanished.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn a_destroy_with_nothing_left_to_destroy_releases_the_object() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.hold_processing("demo")?;
    world.hcp.empty_state("demo")?;

    demo.delete();

    nth_run(&world, &demo, 1, RunStatus::PlannedAndFinished);
    world.settle();
    assert!(
        demo.exists(),
        "a run's success is no proof of an empty state"
    );
    world.hcp.release_processing("demo")?;
    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn an_apply_that_could_not_save_its_state_blocks_the_deletion_until_acknowledged() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "destroy"));
    world.hcp.script("demo", [Script::default().lose_state()]);
    request_run(&demo, "1");
    let run = demo
        .wait_stalled("StateSuspect")
        .text("/status/run/id")
        .to_owned();

    demo.delete();

    demo.wait_stalled("StateSuspect");
    world.settle();
    assert!(world.hcp.workspace("demo").is_some());
    demo.annotate("runwarden.io/acknowledge", run.as_str());
    demo.wait_gone();
}

#[test]
fn a_persons_run_that_loses_state_just_ahead_of_the_destroy_is_noticed() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let change = [Change::new(Action::Create, "thing.new")];
    world.hcp.script(
        "demo",
        [Script::default()
            .changes(change)
            .hold(Phase::Apply)
            .lose_state()],
    );
    world.operator.kill();
    let theirs = world
        .hcp
        .start_run("demo", NewRun::apply().auto_apply(true))?;
    world.hcp.wait_for_run(&theirs, RunStatus::Applying)?;
    demo.delete();
    world.operator.restart();
    nth_run(&world, &demo, 2, RunStatus::Pending);
    world.settle();

    world.operator.freeze();
    world.hcp.release_run(&theirs)?;
    nth_run(&world, &demo, 2, RunStatus::Planned);
    world.operator.thaw();

    assert_says(
        &demo.wait_stalled("StateSuspect").message("Stalled"),
        &theirs,
    );
    Ok(())
}

#[test]
fn a_persons_lock_is_shown_and_is_released_on_request_during_deletion() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.lock("demo")?;
    demo.delete();
    let seen = demo.wait_reason("Locked");

    demo.annotate("runwarden.io/unlock", seen.text("/status/locks/0/id"));

    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_destroy_that_a_person_queued_behind_a_lock_is_followed() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world
        .hcp
        .script("demo", [Script::default().fail(Phase::Plan, "denied")]);
    demo.delete();
    demo.wait_reason("RetryScheduled");

    world.hcp.lock("demo")?;
    let queued = world.hcp.start_run("demo", NewRun::destroy())?;

    shows_run(&demo, &queued, "pending");
    world.hcp.unlock("demo")?;
    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 2);
    Ok(())
}

#[test]
fn a_run_that_vanishes_is_a_failure_and_not_a_wait_for_ever() -> Result<()> {
    let world = World::start();
    let (demo, run) = planning(&world);
    shows_run(&demo, &run.id, "planning");

    world.hcp.vanish(&run.id)?;

    assert_eq!(
        demo.wait_reason("RetryScheduled").text("/status/run/phase"),
        "vanished"
    );
    Ok(())
}

//! Drift, changed inputs and awkward runs on a Workspace.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;

use crate::common::*;

fn sized(size: &str) -> serde_json::Value {
    let password = json!({"secretKeyRef": {"name": "values", "key": "password"}});
    json!({"terraformVariables": [{"name": "size", "value": size}, {"name": "password", "sensitive": true, "valueFrom": password}]})
}

fn with_variables(world: &World, manifest: Json) -> Object {
    world.apply(secret("values", &[("password", "canary-one")]));
    ready(world, manifest.with_spec(sized("1")))
}

#[test]
fn drift_is_reported_and_starts_no_run_by_default() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "retain"));

    world.hcp.assess("demo", 2)?;

    demo.wait_for("has drifted", |seen| seen.is("Drifted") && seen.is("Ready"));
    world.settle();
    assert!(world.hcp.runs("demo").is_empty());
    world.hcp.assess("demo", 0)?;
    demo.wait_reason("NoDrift");
    Ok(())
}

#[test]
fn a_policy_can_turn_drift_into_one_approvable_run() -> Result<()> {
    let world = World::start();
    world.apply(Policy::answering("repair", json!({"action": "start"})).steps(&["start"]));
    let demo = provisioned(&world, workspace("demo").with_policies("repair"));
    world.hcp.script(
        "demo",
        [Script::default().changes([Change::new(Action::Update, "thing.a")])],
    );

    world.hcp.assess("demo", 1)?;

    let seen = demo.wait_reason("AwaitingApproval");
    assert_eq!(seen.text("/status/run/trigger"), "drift");
    demo.annotate("runwarden.io/approve", seen.text("/status/run/id"));
    demo.wait_for("no longer shows drift", |seen| {
        seen.is("Ready") && !seen.is("Drifted")
    });
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 1);
    Ok(())
}

#[test]
fn by_opt_in_each_change_of_a_variable_or_its_secret_starts_one_run_with_the_new_value() {
    let world = World::start();
    world.apply(
        Policy::builtin("on-change", "run-on-change").settings(json!({"quietPeriod": "1s"})),
    );
    let demo = with_variables(
        &world,
        automatic("demo", "retain").with_policies("on-change"),
    );
    let values = |number| {
        nth_run(&world, &demo, number, RunStatus::Planning)
            .variables
            .into_values()
            .collect::<Vec<_>>()
    };

    demo.patch_spec(sized("2"));
    assert_eq!(values(1), ["canary-one", "2"]);
    nth_run(&world, &demo, 1, RunStatus::Applied);
    world.apply(secret("values", &[("password", "canary-two")]));
    assert_eq!(values(2), ["canary-two", "2"]);

    demo.wait_ready();
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 2);
}

#[test]
fn a_run_token_waits_for_the_variables_that_came_with_it() {
    let world = World::start();
    let demo = with_variables(&world, automatic("demo", "retain"));
    let refusal = world.hcp.inject(
        Fault::on("PATCH", "/workspaces/*/vars/*")
            .always()
            .status(500),
    );

    demo.patch(
        json!({"metadata": {"annotations": {"runwarden.io/run": "v2"}}, "spec": sized("2")}),
    );
    refusal.arrived().unwrap();
    world.settle();
    assert!(world.hcp.runs("demo").is_empty());
    refusal.release();

    assert!(
        nth_run(&world, &demo, 1, RunStatus::Applied)
            .variables
            .values()
            .any(|value| value == "2")
    );
    demo.wait_text("/status/runToken", "v2");
}

#[test]
fn a_plan_that_waits_is_replaced_when_a_variable_changes() {
    let world = World::start();
    let demo = with_variables(&world, workspace("demo"));
    request_run(&demo, "1");
    let old = demo
        .wait_reason("AwaitingApproval")
        .text("/status/run/id")
        .to_owned();

    demo.patch_spec(sized("2"));
    demo.annotate("runwarden.io/approve", old.as_str());

    nth_run(&world, &demo, 1, RunStatus::Discarded);
    let new = nth_run(&world, &demo, 2, RunStatus::Planned);
    shows_run(&demo, &new.id, "planned");
    assert_says(
        &demo.wait_reason("AwaitingApproval").message("Ready"),
        "another plan",
    );
}

#[test]
fn a_failed_runs_error_is_shown_without_the_secrets_in_it() {
    let world = World::start();
    let demo = with_variables(&world, automatic("demo", "retain"));
    world.hcp.script(
        "demo",
        [Script::default().fail(Phase::Apply, "password canary-one is too short")],
    );

    request_run(&demo, "1");

    assert_says(
        &demo.wait_reason("RetryScheduled").message("Ready"),
        "is too short",
    );
    let shown = world
        .kubectl(&["get", "workspaces,configmaps,events", "-o=json"])
        .success();
    assert!(!(shown + &world.operator.log()).contains("canary"));
}

#[test]
fn a_replacement_reaches_the_policies_and_holds_an_automatic_apply() {
    let world = World::start();
    world.apply(Policy::builtin("protect", "approve-harmless"));
    let demo = ready(&world, automatic("demo", "retain").with_policies("protect"));
    world.hcp.script(
        "demo",
        [Script::default().changes([Change::new(Action::Replace, "thing.db")])],
    );

    request_run(&demo, "1");

    demo.wait_for("names the resource", |seen| {
        seen.message("Ready").contains("thing.db")
    });
    world.settle();
    assert_eq!(world.hcp.runs("demo")[0].status, RunStatus::Planned);
}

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
    let demo = ready(&world, automatic("demo", "retain"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Plan)]);
    request_run(&demo, "1");
    let run = nth_run(&world, &demo, 1, RunStatus::Planning).id;
    shows_run(&demo, &run, "planning");

    world.hcp.vanish(&run)?;

    assert_eq!(
        demo.wait_reason("RetryScheduled").text("/status/run/phase"),
        "vanished"
    );
    Ok(())
}

//! How a Workspace's variables stand to its runs.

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
    assert_nowhere(&world, "canary");
}

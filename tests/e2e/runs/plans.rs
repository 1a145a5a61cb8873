//! Policies and reviewers see all that a Workspace's plan would do.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn a_plan_that_invokes_an_action_is_not_harmless() {
    let world = World::start();
    let policy = config_map("harmless", &[("policy.yaml", "builtin: approve-harmless")]);
    world.apply(policy.with_label("runwarden.io/policy", "true"));
    let demo = ready(
        &world,
        automatic("demo", "retain").with_policies("harmless"),
    );
    let invoked =
        json!([{"address": "action.aws_lambda_invoke.wipe", "type": "aws_lambda_invoke"}]);
    world.hcp.script(
        "demo",
        [Script::default().plan_field("action_invocations", invoked)],
    );

    request_run(&demo, "1");

    assert_says(
        &demo.wait_stalled("PolicyHold").message("Stalled"),
        "create 3, invoke 1 action",
    );
    let plan = world.runwarden(&["plan", "demo"]).success();
    assert_says(&plan, "invoke   action.aws_lambda_invoke.wipe");
}

#[test]
fn a_run_that_only_invokes_an_action_is_no_full_apply() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let addresses = vec!["action.aws_lambda_invoke.wipe".to_owned()];

    let invoking = NewRun {
        invoke_action_addrs: Some(addresses.clone()),
        ..NewRun::apply()
    };
    let run = world.hcp.start_run("demo", invoking)?;

    let seen = demo.wait_text("/status/run/id", &run);
    assert_eq!(
        seen["status"]["lifecycle"]["tracked"]["targets"],
        json!(addresses)
    );
    Ok(())
}

fn shows_everything(structured_log: bool) -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    world.hcp.update_workspace(
        "demo",
        json!({"structured-run-output-enabled": structured_log}),
    )?;
    let changes = json!([
        {"address": "a.new", "previous_address": "a.old", "type": "a", "change": {"actions": ["no-op"]}},
        {"address": "a.found", "type": "a", "change": {"actions": ["no-op"], "importing": {"id": "x"}}},
        {"address": "a.left", "type": "a", "change": {"actions": ["forget"]}},
    ]);
    let script = Script::default()
        .plan_field("resource_changes", changes)
        .plan_field("checks", json!([{"address": {"to_display": "check.health"}, "status": "fail"}]))
        .warn("Value for undeclared variable\nThe root module does not declare a variable\nnamed \"regoin\".");
    world.hcp.script("demo", [script]);

    request_run(&demo, "1");

    let message = demo.wait_reason("AwaitingApproval").message("Ready");
    assert_says(&message, "It would import 1, move 1, forget 1.");
    let [plan, explained] = ["plan", "explain"].map(|it| world.runwarden(&[it, "demo"]).success());
    assert_says(&plan, "a.old to a.new");
    for shown in [message, plan, explained] {
        assert_says(&shown, "check.health");
        assert_says(&shown, "a variable named \"regoin\"");
    }
    Ok(())
}

variants! {
    a_reviewer_sees_moves_imports_forgets_and_warnings: shows_everything(true);
    a_reviewer_sees_the_warnings_of_a_plain_log: shows_everything(false);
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

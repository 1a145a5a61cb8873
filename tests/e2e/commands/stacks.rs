//! What differs for a Stack: its plans and logs are in the cluster, and its state can be suspect.

use runwarden_tests::prelude::*;

use super::{cli, follow_advice, json_lines};
use crate::common::*;
use crate::stack_common::*;

#[test]
fn a_stacks_plan_is_read_approved_and_followed_to_its_end() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    thing.hold("create");
    let demo = world.apply(stack("demo").with_spec(manual()));
    let id = run_in(&demo, "awaiting-confirmation", "");

    assert_says(&cli(&world, "plan demo").success(), "will be created");
    let summary = cli(&world, "plan stack/demo --summary").success();
    assert_says(&summary, "+ create   terraform_data.x");
    assert_eq!(json_lines(cli(&world, "plan demo -o json"))[0]["run"], id);
    let until_review = exits(0, cli(&world, "logs demo --follow"));
    assert_says(&until_review, "awaiting-confirmation");

    follow_advice(&world, "demo", "approve", &["--yes"]).success();
    thing.wait_for("create a");
    let mut command = world.runwarden_command();
    let logs = (world.scope()).spawn("logs", command.args(["logs", "-f", "demo"]));
    logs.allow_exit();
    eventually("the apply's log is shown", || {
        logs.log().contains("Creating...")
    });
    demo.wait_for("shows a living holder", |it| {
        it["status"]["locks"][0]["alive"] == true
    });
    assert_says(&exits(1, cli(&world, "unlock demo -y")), "which is alive");
    thing.allow("create");
    assert!(logs.wait().success());
    assert_says(&logs.log(), &format!("Run {id}: succeeded"));

    world.kubectl(&["delete", "pods", "--all"]).success();
    assert_says(&cli(&world, "logs demo").success(), "Apply complete!");
    let planned = cli(&world, "run demo --type plan --wait").success();
    assert_says(&planned, "succeeded. See runwarden plan stack/demo --run ");
}

#[test]
fn a_killed_apply_is_acknowledged_and_then_runs_again() {
    let world = with_node(World::builder());
    let (demo, thing) = applying(&world, stack("demo"));
    pod_of(&world, &demo).kill();
    demo.wait_stalled("StateSuspect");
    thing.allow("create");

    let output = exits(
        0,
        follow_advice(&world, "demo", "acknowledge", &["-y", "-w"]),
    );
    assert_says(&output, "resources that the state does not record");
    cli(&world, "run stack/demo --wait").success();
    assert_eq!(thing.content().as_deref(), Some("a"));
}

#[test]
fn new_inputs_or_one_request_end_a_long_backoff_of_many_stacks() {
    let world = with_node(World::builder());
    let tomorrow = json!({"action": "retry", "after": "24h"});
    world.apply(Policy::answering("slow", tomorrow).steps(&["retry"]));
    let fleet = ["one", "two", "three"].map(|name| {
        let thing = Thing::named(&world, name);
        thing.fail("create", "the cloud says no");
        (world.apply(stack(name).with_policies("slow")), thing)
    });
    for (stack, thing) in &fleet {
        stack.wait_reason("RetryScheduled");
        thing.allow("create");
    }

    fleet[0].0.patch_spec(v("b"));
    run_in(&fleet[0].0, "succeeded", "");
    cli(&world, "run --failed --yes --wait").success();

    let made = fleet.map(|(_, thing)| thing.content().unwrap());
    assert_eq!(made, ["b", "a", "a"]);
    assert_eq!(world.tenant.list("Run").len(), 6);
}

#[test]
fn a_lost_state_is_accepted_by_the_offered_command() {
    let world = World::builder().stacks().stopped().start();
    let demo = world.apply(stack("demo"));
    demo.patch_status(json!({"state": {"lineage": "gone", "serial": 3, "resources": 1}}));
    world.operator.restart();
    demo.wait_stalled("StateLost");

    follow_advice(&world, "demo", "accept-state", &[]).success();

    run_in(&demo, "planning", "");
}

#[test]
fn a_name_that_both_kinds_have_is_ambiguous() {
    let world = World::builder().stopped().start();
    world.apply(workspace("net"));
    let stack = world.apply(stack("net"));

    let error = exits(2, cli(&world, "run net"));
    assert_says(&error, "`net` is ambiguous; say workspace/net -n ");
    assert_says(&error, ", or stack/net -n ");
    cli(&world, "run stack/net").success();
    let request = |it: Object| it.get().annotation("runwarden.io/run-request").to_owned();
    assert!(request(stack).starts_with("apply:"));
    assert_eq!(request(world.object("Workspace", "net")), "");
    assert_eq!(json_lines(cli(&world, "status -o json")).len(), 2);
}

#[test]
fn approve_waits_for_a_stack_whose_status_lags_behind_its_run() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo").with_spec(manual()));
    let id = run_in(&demo, "awaiting-confirmation", "");
    // The operator has written the Run's status, and not yet the Stack's.
    world.operator.kill();
    let planning = json!({"phase": "planning"});
    demo.patch_status(json!({"run": planning, "lifecycle": {"tracked": planning}}));

    let mut command = world.runwarden_command();
    let approve = (world.scope()).spawn("approve", command.args(["approve", "demo", "--yes"]));
    approve.allow_exit();
    eventually("it has read the Stack", || !approve.log().is_empty());
    world.operator.restart();

    assert!(approve.wait().success(), "{}", approve.log());
    assert_says(&approve.log(), "+ create   terraform_data.x");
    assert_eq!(applied(&demo, ""), id);
}

#[test]
fn a_plan_that_a_policy_discards_keeps_its_reason_and_is_not_simply_to_be_run_again() {
    let world = with_node(World::builder());
    let answer = json!({"action": "discard", "reason": "buckets must be private"});
    world.apply(Policy::answering("strict", answer).steps(&["review"]));
    let demo = world.apply(stack("demo").with_policies("strict"));

    let message = demo.wait_stalled("RunFailed").message("Stalled");

    assert_says(&message, "Policy strict ended it: buckets must be private.");
    assert!(!message.contains("runwarden.io/run"), "{message}");
    let story = cli(&world, "explain demo").success();
    let next = story.split_once("\nNext\n").unwrap().1;
    let (before, _) = next.split_once("runwarden run").unwrap();
    assert_says(before, "Once the policy has changed");
    let plan = follow_advice(&world, "demo", "runwarden plan", &[]).success();
    assert_says(&plan, "will be created");
}

#[test]
fn a_suspended_stack_shows_how_its_run_has_ended() {
    let world = with_node(World::builder());
    let (demo, thing) = applying(&world, stack("demo"));
    let id = run_in(&demo, "applying", "");
    demo.patch_spec(json!({"suspend": true}));
    demo.wait_stalled("Suspended");

    thing.allow("create");

    demo.wait_for("has no Job", |it| it["status"]["job"].is_null());
    assert_eq!(
        world.object("Run", &id).get()["status"]["phase"],
        "succeeded"
    );
    let settled = demo.patch_spec(json!({"historyLimit": 5}))["metadata"]["generation"].clone();
    let seen = demo.wait_for("has been reconciled again", |it| {
        it["status"]["observedGeneration"] == settled
    });
    assert_eq!(seen.text("/status/run/phase"), "succeeded");
    demo.patch_spec(json!({"suspend": false}));
    assert_eq!(applied(&demo, ""), id);
    assert_eq!(thing.log(), ["create a"]);
}

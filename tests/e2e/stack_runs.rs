//! A Run that a person creates gets nothing that was meant for another.

use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::stack_common::*;

const NONCE: &str = "runwarden.io/nonce";

fn destroy_by_hand(name: &str) -> Json {
    run_by_hand(name, "demo").with_spec(json!({"operation": "destroy"}))
}

#[test]
fn an_approval_does_not_pass_to_a_later_run_of_the_same_name() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo").with_spec(manual()));
    let approved = run_in(&demo, "awaiting-confirmation", "");
    demo.annotate("runwarden.io/approve", &*approved);
    run_in(&demo, "succeeded", "");
    let later = world.apply(run_by_hand("later", "demo"));
    run_in(&demo, "succeeded", &approved);

    // The first is named by the approval, and the second is the one that status follows.
    for old in [world.object("Run", &approved), later] {
        old.delete();
        let ended = world
            .apply(destroy_by_hand(old.name()))
            .wait_for("has ended", |run| {
                ["succeeded", "failed"].contains(&run.text("/status/phase"))
            });
        assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
        assert_says(ended.text("/status/message"), "under another name");
    }
    assert_eq!(demo.wait_ready().text("/status/run/operation"), "apply");
}

#[test]
fn a_run_with_the_nonce_of_the_operators_intent_and_another_spec_is_not_the_operators() {
    let world = World::builder().stacks().stopped().start();
    let demo = world.apply(stack("demo"));
    let intent = json!({
        "nonce": "0123456789abcdef",
        "deadline": "2100-01-01T00:00:00Z",
        "want": {"trigger": "requested", "operation": "apply"},
    });
    demo.patch_status(json!({"lifecycle": {"intent": intent}}));
    let copy = world.apply(destroy_by_hand("copy").with_annotation(NONCE, "0123456789abcdef"));

    world.operator.restart();

    copy.wait_text("/status/phase", "planning");
    let seen = demo.wait_for("shows that Run", |seen| {
        [
            seen.text("/status/run/id"),
            seen.text("/status/blockingRun/id"),
        ]
        .contains(&"copy")
    });
    assert_eq!(seen["status"]["run"], json!(null));
    assert_eq!(seen.reason("Ready"), "StartingRun");
}

#[test]
fn new_inputs_supersede_the_plan_of_a_run_that_was_copied_from_the_operators() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    let original = world.object("Run", &run_in(&demo, "succeeded", "")).get();
    let copy = destroy_by_hand("copy").with_annotation(NONCE, original.annotation(NONCE));
    let copy = world.apply(copy);
    assert_eq!(run_in(&demo, "awaiting-confirmation", ""), "copy");

    demo.patch_spec(v("b"));

    copy.wait_text("/status/phase", "superseded");
}

//! The command that `explain` offers ends each kind of wait.

use runwarden_tests::prelude::*;

use super::{awaiting, cli, follow_advice};
use crate::common::*;

#[test]
fn unlock_releases_a_second_lock_that_has_the_same_id() {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    for _ in 0..2 {
        world.hcp.lock("demo").unwrap();
        demo.wait_for("shows the lock", |it| !it.items("/status/locks").is_empty());
        let output = exits(0, follow_advice(&world, "demo", "unlock", &["-y", "-w"]));
        assert_says(&output, "is released");
        assert!(world.hcp.workspace("demo").unwrap().lock.is_none());
    }
}

#[test]
fn acknowledge_lets_a_lost_workspace_be_made_again() {
    let world = World::start();
    let demo = provisioned(&world, workspace("demo"));
    let nothing = exits(1, cli(&world, "acknowledge demo -y"));
    assert_says(&nothing, "nothing to acknowledge");
    world.hcp.delete_workspace("demo").unwrap();
    demo.wait_stalled("WorkspaceLost");

    follow_advice(&world, "demo", "acknowledge", &["-y", "-w"]).success();
    demo.wait_ready();
    assert!(world.hcp.workspace("demo").is_some());
}

#[test]
fn acknowledge_consents_to_what_an_adoption_removes() {
    let world = World::start();
    let id = world.hcp.create_workspace("demo").unwrap();
    world.hcp.set_tag("demo", "by-hand", true).unwrap();
    let demo = world.apply(workspace("demo").with_annotation("runwarden.io/adopt", &id));
    demo.wait_stalled("AdoptionPending");

    let output = exits(
        0,
        follow_advice(&world, "demo", "acknowledge", &["-y", "-w"]),
    );
    assert_says(&output, "by-hand");
    demo.wait_text("/status/workspaceID", &id);
}

#[test]
fn a_protected_deletion_goes_on_after_the_offered_command() {
    let world = World::start();
    world
        .platform
        .apply(Policy::builtin("guarded", "deletion-protection"));
    let manifest = automatic("demo", "destroy").with_label("runwarden.io/protected", "true");
    let demo = provisioned(&world, manifest);
    demo.delete();
    demo.wait_stalled("PolicyHold");
    assert_intact(&world, &demo);
    assert_says(&cli(&world, "status").success(), "Stalled,Deleting");

    follow_advice(&world, "demo", "kubectl label", &[]).success();
    ends_safely(&world, &demo);
}

#[test]
fn the_protecting_label_is_named_after_the_record_of_decisions_is_gone() {
    let world = World::start();
    (world.platform).apply(Policy::builtin("guarded", "deletion-protection"));
    let manifest = automatic("demo", "destroy").with_label("runwarden.io/protected", "true");
    let demo = provisioned(&world, manifest);
    demo.delete();
    demo.wait_stalled("PolicyHold");
    world.settle();

    let record = decision_record(&world, &demo);
    record.delete();
    record.wait_gone();

    let advice = cli(&world, "explain demo").success();
    assert_says(&advice, "runwarden.io/protected- -n");
}

#[test]
fn a_closed_window_keeps_an_approved_plan_until_the_offered_override() {
    let world = World::start();
    let freezes = json!([{"from": "2020-01-01", "through": "2999-12-31"}]);
    let freeze = json!({"freezes": freezes, "allowOverride": true});
    world
        .platform
        .apply(Policy::builtin("freeze", "change-window").settings(freeze));
    let (demo, _) = awaiting(&world);
    demo.wait_for("waits for the window", |it| {
        it.message("Ready").contains("3000-01-01")
    });
    cli(&world, "approve demo -y").success();
    world.settle();
    assert_eq!(
        demo.get().text("/status/run/phase"),
        "awaiting-confirmation"
    );

    follow_advice(&world, "demo", "ignore-window", &[]).success();
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

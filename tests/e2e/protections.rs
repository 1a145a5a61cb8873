//! A protection ends only when a person says so.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;

use crate::common::*;

const LABEL: &str = "runwarden.io/policy";

fn keep() -> Policy {
    Policy::answering("keep", json!({"action": "hold"})).steps(&["delete"])
}

fn freeze(more: serde_json::Value) -> Policy {
    let always = json!({"freezes": [{"from": "2000-01-01", "through": "2999-01-01"}]});
    (Policy::builtin("freeze", "change-window").settings(always)).settings(more)
}

fn label(object: &Object, value: &str) {
    object.patch(json!({"metadata": {"labels": {LABEL: value}}}));
}

/// A Workspace whose deletion the platform's `keep` holds, and that policy.
fn held(world: &World) -> (Object, Object) {
    let policy = world.platform.apply(keep());
    wait_loaded(world, "keep");
    let demo = provisioned(world, automatic("demo", "destroy"));
    demo.delete();
    demo.wait_stalled("PolicyHold");
    (demo, policy)
}

fn wait_loaded(world: &World, name: &str) {
    let says = |line: &str| line.contains("loaded a policy") && line.contains(name);
    eventually("the policy has loaded", || {
        world.operator.log().lines().any(says)
    });
}

#[track_caller]
fn assert_waits(world: &World, object: &Object) {
    object.wait_stalled("PolicyMissing");
    world.settle();
    assert_intact(world, object);
    assert!(runs_of(world, object).is_empty());
}

#[test]
fn a_deletion_that_a_pruned_policy_held_waits_for_a_persons_acknowledgement() {
    let world = World::start();
    let (demo, policy) = held(&world);

    policy.delete();

    assert_waits(&world, &demo);
    assert_says(demo.wait_event("PolicyMissing").text("/message"), "keep");
    assert_says(
        policy.wait_event("PolicyRemoved").text("/message"),
        "retired",
    );
    let explained = world.runwarden(&["explain", "demo"]).stdout;
    assert_says(&explained, "acknowledge workspace/demo");

    exits(0, world.runwarden(&["acknowledge", "demo", "--yes"]));
    ends_safely(&world, &demo);
    demo.wait_event("PolicyLossAcknowledged");
}

#[test]
fn a_near_miss_label_is_reported_and_ends_nothing_while_an_edit_acts_at_once() {
    let world = World::start();
    let (demo, policy) = held(&world);

    label(&policy, "True");
    assert_waits(&world, &demo);
    let event = policy.wait_event("PolicyLabelInvalid");
    assert_says(event.text("/message"), "`True`");
    let tenants = world.apply(config_map("mine", &[]).with_label("runwarden.io/polcy", "true"));
    tenants.wait_event("PolicyLabelInvalid");

    label(&policy, "true");
    demo.wait_stalled("PolicyHold");
    world.platform.apply(keep().with(json!({"mode": "shadow"})));
    ends_safely(&world, &demo);
}

#[test]
fn idle_objects_remember_a_later_policy_through_a_restart_until_it_is_retired() {
    let world = World::start();
    let [destroyed, retained, idle] = [("a", "destroy"), ("b", "retain"), ("c", "force")]
        .map(|(name, policy)| provisioned(&world, automatic(name, policy)));
    let policy = world.platform.apply(keep());
    for object in [&destroyed, &retained, &idle] {
        object.wait_for("has heard of the policy", |seen| {
            seen["status"]["lifecycle"].to_string().contains("keep")
        });
    }

    world.operator.kill();
    for pruned in [&policy, &destroyed, &retained] {
        pruned.delete();
    }
    world.operator.restart();

    retained.wait_gone();
    idle.wait_event("PolicyMissing");
    assert_waits(&world, &destroyed);
    assert!(idle.get().is("Ready"));
    let explained = world.runwarden(&["explain", "c"]).stdout;
    assert_says(&explained, "acknowledge workspace/c");
    let writes = world.operator_writes();
    world.settle();
    assert_eq!(world.operator_writes(), writes);

    (world.platform).apply(config_map("keep", &[]).with_label(LABEL, "retired"));
    ends_safely(&world, &destroyed);
    idle.wait_for("has forgotten the policy", |seen| {
        !seen["status"].to_string().contains("keep")
    });
}

#[test]
fn a_named_policy_that_is_tightened_during_a_deletion_and_then_pruned_still_holds() {
    let world = World::start();
    world.apply(Policy::answering("keep", json!({"action": "pass"})));
    let demo = provisioned(&world, automatic("demo", "soft").with_policies("keep"));
    demo.delete();
    demo.wait_reason("DeletionWaiting");
    let policy = world.apply(keep());
    demo.wait_stalled("PolicyHold");

    policy.delete();
    eventually("the policy has gone", || {
        world.operator.log().contains("a policy was removed")
    });
    demo.patch_spec(json!({"deletionPolicy": "force"}));

    demo.wait_stalled("PolicyHold");
    world.settle();
    assert_intact(&world, &demo);
    demo.annotate("runwarden.io/policies", None);
    demo.wait_gone();
}

#[test]
fn a_tenant_cannot_lift_the_platforms_freeze_until_its_settings_allow_that() {
    let world = World::start();
    world.platform.apply(freeze(json!({})));
    wait_loaded(&world, "freeze");
    let demo = ready(&world, automatic("demo", "retain"));
    request_run(&demo, "1");
    demo.wait_reason("AwaitingApproval");
    let run = &runs_of(&world, &demo)[0];

    demo.annotate("runwarden.io/ignore-window", &*run.id);

    world.settle();
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 0);
    world.platform.apply(freeze(json!({"allowOverride": true})));
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

#[test]
fn a_forced_delete_waits_for_the_platforms_freeze_until_its_settings_allow_it() {
    let world = World::start();
    world.platform.apply(freeze(json!({})));
    wait_loaded(&world, "freeze");
    let demo = provisioned(&world, automatic("demo", "force"));

    demo.annotate("runwarden.io/ignore-window", "deletion");
    demo.delete();

    demo.wait_reason("DeletionWaiting");
    assert_intact(&world, &demo);
    (world.platform).apply(freeze(json!({"allowStateDeletion": true})));
    demo.wait_gone();
}

#[test]
fn a_protected_objects_plan_that_deletes_needs_a_person() {
    let world = World::start();
    (world.platform).apply(Policy::builtin("protect", "deletion-protection"));
    wait_loaded(&world, "protect");
    let manifest = automatic("demo", "retain").with_label("runwarden.io/protected", "true");
    let demo = ready(&world, manifest);
    let drop = Change::new(Action::Delete, "aws_db_instance.main");
    world
        .hcp
        .script("demo", [Script::default().changes([drop])]);

    request_run(&demo, "1");

    let held = demo.wait_stalled("PolicyHold");
    assert_says(&held.message("Stalled"), "delete aws_db_instance.main");
    exits(0, world.runwarden(&["approve", "demo", "--yes"]));
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

#[test]
fn a_typo_in_a_selector_holds_nothing_in_a_shadow_and_is_otherwise_traced_to_its_namespace() {
    let world = World::start();
    let typo = keep().with(json!({"selector": {"matchLabel": {"a": "b"}}}));
    let shadow = (world.platform).apply(typo.clone().with(json!({"mode": "shadow"})));
    shadow.wait_event("PolicyInvalid");
    let [free, held] = ["free", "held"].map(|name| ready(&world, automatic(name, "soft")));
    free.delete();
    free.wait_gone();

    world.platform.apply(typo);
    held.wait_for("warns of the policy", |seen| {
        seen.message("PoliciesUsable").contains("matchLabel")
    });
    held.delete();

    held.wait_stalled("PolicyFault");
    let edit = format!("edit configmap keep -n {}", world.platform.name());
    assert_says(&world.runwarden(&["explain", "held"]).stdout, &edit);
}

#[test]
fn the_copies_of_a_kind_that_is_not_served_stay() {
    let world = World::builder().stacks().start();
    let demo = ready(&world, automatic("demo", "destroy"));
    let kept = kept_copies(&world);
    assert!(!kept.is_empty() && demo.get().to_string().contains(&kept[0]));
    world.operator.terminate();
    // The sweep takes copies in the order of their names, so it comes to this one last.
    let unused = secret("runwarden-kept-z", &[]).with_label("runwarden.io/kept", "true");
    let unused = world.apply(unused);

    world.add_operator(&["--kinds=stack"]);

    unused.wait_gone();
    assert_eq!(kept_copies(&world), kept);
}

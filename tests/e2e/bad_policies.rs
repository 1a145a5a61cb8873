//! A policy that misbehaves holds its own objects, and harms nothing else.

use runwarden_tests::prelude::*;

use crate::common::*;

const LOOP: &str = "(loop $forever (br $forever))";
const ENDLESS_FUEL: &str = "--policy-fuel=1000000000000000000";
const EAT_MEMORY: &str = "(loop $more (drop (memory.grow (i32.const 256))) (br $more))";
const FLOOD: &str =
    "(loop $more (call $write (i32.const 1) (i32.const 0) (i32.const 65536)) (br $more))";
const FLOOD_LOG: &str =
    "(loop $more (call $write (i32.const 2) (i32.const 0) (i32.const 65536)) (br $more))";
/// One subscription at 256, to a clock (tag 0), with a timeout of an hour.
const SLEEP: &str = "(i64.store (i32.const 280) (i64.const 3600000000000))
    (drop (call $poll_oneoff (i32.const 256) (i32.const 512) (i32.const 1) (i32.const 8)))";

variants! {
    one_that_traps: is_a_fault(Some(Policy::running("bad", "unreachable")), "trapped");
    one_that_loops: is_a_fault(Some(Policy::running("bad", LOOP)), "fuel");
    one_that_sleeps: is_a_fault(Some(Policy::running("bad", SLEEP)), "sleep");
    one_that_eats_memory: is_a_fault(Some(Policy::running("bad", EAT_MEMORY)), "memory");
    one_that_floods_its_output: is_a_fault(Some(Policy::running("bad", FLOOD)), "--policy-max-answer");
    one_that_floods_its_log: is_a_fault(Some(Policy::running("bad", FLOOD_LOG)), "fuel");
    one_that_answers_no_json: is_a_fault(Some(Policy::answering("bad", "sure!")), "nonsense");
    one_that_answers_nothing: is_a_fault(Some(Policy::answering("bad", "")), "nonsense");
    one_that_answers_an_unknown_action: is_a_fault(Some(answering("explode")), "explode");
    one_that_answers_another_steps_action: is_a_fault(Some(answering("unlock")), "unlock");
    one_that_answers_an_unknown_field:
        is_a_fault(Some(Policy::answering("bad", json!({"action": "destroy", "fast": true}))), "fast");
    one_that_is_not_wasm: is_a_fault(Some(Policy::wasm("bad", b"#!/bin/sh".into())), "WebAssembly");
    one_that_rejects_its_settings:
        is_a_fault(Some(Policy::rust("bad", PATIENT_RETRY).settings(json!({"limt": 1}))), "limt");
    one_that_is_missing: is_a_fault(None, "ConfigMap");

    destroy_under_retain_is_refused: is_refused("destroy", "retain");
    destroy_under_soft_is_refused: is_refused("destroy", "soft");
    force_delete_under_destroy_is_refused: is_refused("force-delete", "destroy");
    safe_delete_under_retain_is_refused: is_refused("safe-delete", "retain");
    release_of_resources_under_destroy_is_refused: is_refused("release", "destroy");
}

fn answering(action: &str) -> Policy {
    Policy::answering("bad", json!({"action": action}))
}

fn is_a_fault(policy: Option<Policy>, cause: &str) -> Result<()> {
    let world = World::start();
    let held = holds_only_its_own(&world, policy, "destroy", "PolicyFault");
    assert_says(&held.get().message("Stalled"), cause);

    world.apply(answering("pass"));
    ends_safely(&world, &held);
    Ok(())
}

fn is_refused(action: &str, deletion_policy: &str) -> Result<()> {
    let world = World::start();
    let policy = answering(action).steps(&["delete"]);
    let held = holds_only_its_own(&world, Some(policy), deletion_policy, "GuardRefused");
    assert_says(&held.get().message("Stalled"), action);
    Ok(())
}

/// Deletes a Workspace that binds the policy, and one that does not. Returns the first.
#[track_caller]
fn holds_only_its_own(
    world: &World,
    policy: Option<Policy>,
    deletion_policy: &str,
    reason: &str,
) -> Object {
    policy.map(|policy| world.apply(policy));
    let held = provisioned(
        world,
        automatic("held", deletion_policy).with_policies("bad"),
    );

    held.delete();
    held.wait_for("is held at the delete step", |seen| {
        let message = seen.message("Stalled");
        seen.is("Stalled") && seen.reason("Stalled") == reason && message.contains("bad")
    });

    let other = provisioned(world, automatic("other", "destroy"));
    other.delete();
    ends_safely(world, &other);
    held.wait_stalled(reason);
    assert_intact(world, &held);
    assert!(runs_of(world, &held).is_empty());
    held
}

#[test]
fn a_faulty_policy_holds_a_requested_run_until_it_is_unbound() {
    let world = World::start();
    world.apply(Policy::running("bad", "unreachable"));
    let demo = provisioned(&world, automatic("demo", "retain").with_policies("bad"));

    request_run(&demo, "1");
    demo.wait_stalled("PolicyFault");
    world.settle();
    assert!(runs_of(&world, &demo).is_empty());

    demo.annotate("runwarden.io/policies", None);
    nth_run(&world, &demo, 1, RunStatus::PlannedAndFinished);
}

#[test]
fn a_faulty_policy_never_blocks_a_deletion_under_retain() {
    let world = World::start();
    world.platform.apply(Policy::running("bad", "unreachable"));
    let demo = provisioned(&world, workspace("demo").with_policies("missing"));

    demo.delete();

    demo.wait_gone();
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
}

#[test]
fn a_platform_policy_binds_by_selector_and_outranks_a_tenants_permission() {
    let world = World::start();
    let selector = json!({"selector": {"matchLabels": {"tier": "prod"}}});
    let freeze = Policy::answering(
        "freeze",
        json!({"action": "hold", "reason": "change freeze"}),
    );
    world
        .platform
        .apply(freeze.steps(&["review"]).with(selector));
    world.apply(Policy::answering("yes", json!({"action": "approve"})).steps(&["review"]));
    let prod = ready(
        &world,
        workspace("prod")
            .with_label("tier", "prod")
            .with_policies("yes"),
    );
    let test = ready(&world, workspace("test").with_policies("yes"));
    let unbound = ready(&world, workspace("unbound"));

    for object in [&prod, &test, &unbound] {
        request_run(object, "1");
    }

    assert_says(
        &prod.wait_stalled("PolicyHold").message("Stalled"),
        "change freeze",
    );
    unbound.wait_reason("AwaitingApproval");
    nth_run(&world, &test, 1, RunStatus::Applied);
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 1);
}

#[test]
fn a_shadow_policy_holds_nothing() {
    let world = World::start();
    world
        .platform
        .apply(Policy::running("bad", "unreachable").with(json!({"mode": "shadow"})));
    let demo = provisioned(&world, automatic("demo", "destroy"));

    demo.delete();

    ends_safely(&world, &demo);
}

#[test]
fn nothing_is_decided_before_policies_have_loaded() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "force"));
    world.operator.kill();
    world.platform.apply(answering("hold").steps(&["delete"]));
    demo.delete();

    world.operator.restart();

    demo.wait_stalled("PolicyHold");
    assert_intact(&world, &demo);
}

#[test]
fn more_objects_than_workers_in_an_endless_loop_delay_no_other() {
    let world = World::builder()
        .flag("--workers=3")
        .flag(ENDLESS_FUEL)
        .flag("--policy-timeout=1h")
        .start();
    world.apply(Policy::running("bad", LOOP).steps(&["delete"]));
    world.apply(Policy::answering("good", json!({"action": "pass"})));
    let bound =
        |name: &str, policies| ready(&world, automatic(name, "soft").with_policies(policies));
    let held: Vec<_> = (0..8)
        .map(|number| bound(&format!("held-{number}"), "good,bad"))
        .collect();
    let other = bound("other", "good");

    held.iter().for_each(Object::delete);
    other.delete();

    ends_safely(&world, &other);
    assert!(held.iter().all(Object::exists));
    world.apply(answering("pass"));
    eventually("all are gone but the two whose calls still run", || {
        held.iter().filter(|object| object.exists()).count() <= 2
    });
}

#[test]
fn a_policy_that_never_loads_holds_up_neither_the_start_nor_other_objects() {
    let world = World::builder()
        .flag(ENDLESS_FUEL)
        .flag("--policy-timeout=200ms")
        .start();
    let [held, other] = ["held", "other"]
        .map(|name| provisioned(&world, automatic(name, "destroy").with_label("is", name)));
    world.operator.kill();
    let module =
        format!(r#"(module (memory (export "memory") 1) (func (export "_start") {LOOP}))"#);
    let selector = json!({"selector": {"matchLabels": {"is": "held"}}});
    (world.platform).apply(Policy::wat("bad", &module).with(selector));
    held.delete();
    other.delete();

    world.operator.restart();

    world.operator.http_get("/readyz");
    ends_safely(&world, &other);
    held.wait_for("waits for the policy", |seen| {
        seen.message("Reconciling").contains("it is loading")
    });
    assert_intact(&world, &held);
}

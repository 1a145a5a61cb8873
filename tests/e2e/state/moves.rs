//! A state moves between backends and namespaces with no change planned, and leaves nothing empty behind.

use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;

use super::steps::*;
use crate::common::assert_says;
use crate::stack_common::*;

#[test]
fn a_state_moves_to_a_backend_of_ones_own_and_back_under_both_engines() {
    let world = with_node(World::builder());
    let volume = world.node().claim(world.tenant.name(), "state");
    let read = |file: &str| std::fs::read_to_string(volume.join(file)).unwrap();
    let anothers = state_file("anothers", 1).to_string();
    let stacks = ENGINES.map(|engine| world.apply(stack_on(engine)));
    let change = |stack: &Object, spec: Json| move_to(&world, stack, spec);
    let out_to = |file: &str| Json(on_a_volume(file)).with(json!({"previousBackend": {}}));

    for stack in &stacks {
        applied(stack, "");
        change(stack, out_to(stack.name()));
    }
    for stack in &stacks {
        assert_ready(&at_rest(stack));
        assert_eq!(plan(&world.tenant, stack.name()), "none");
        assert_says(&read(stack.name()), "terraform_data");
        assert_eq!(versions(&world, stack.name()), [1]);
        stack.patch_spec(json!({"previousBackend": null}));
        stack.patch_spec(v("b"));
    }

    // The copy that stayed in the store is out of date by the time the state comes back.
    for stack in &stacks {
        Thing::named(&world, stack.name()).wait_for("create b");
        let own = stack.wait_ready()["spec"]["backend"].clone();
        change(
            stack,
            Json(json!({"backend": null, "previousBackend": own})),
        );
    }
    for stack in &stacks {
        assert_ready(&at_rest(stack));
        assert_eq!(plan(&world.tenant, stack.name()), "none");
        assert_eq!(pull(&world, stack.name())["outputs"]["o"]["value"], "b");
        let taken = format!("{}-taken", stack.name());
        std::fs::write(volume.join(&taken), &anothers).unwrap();
        stack.patch_spec(json!({"previousBackend": null}));
        change(stack, out_to(&taken));
    }

    for stack in &stacks {
        stack.wait_stalled("StateMoveFailed");
        assert_eq!(read(&format!("{}-taken", stack.name())), anothers);
        let log = Thing::named(&world, stack.name()).log();
        assert_eq!(log, ["create a", "destroy a", "create b"]);
    }
}

#[test]
fn only_its_owner_moves_a_state_and_a_lock_that_holds_the_move_up_can_be_released() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    let first = applied(&demo, "");
    let moves = Json(in_own_secrets(&world, "own"))
        .with(json!({"previousBackend": {}}))
        .0;

    let copy = world.apply(
        stack("copy")
            .with_spec(moves.clone())
            .with_spec(json!({"stateName": "demo"}))
            .with_spec(retain()),
    );
    assert_says(
        &copy.wait_stalled("AlreadyOwned").message("Stalled"),
        "not moved",
    );
    copy.delete();
    copy.wait_gone();

    let head = state_of(&world, "demo");
    let locked =
        history_in(&head.get()).with(json!({"lock": {"ID": "theirs", "Who": "ada@laptop"}}));
    head.patch(json!({"stringData": {"history": locked.0.to_string()}}));
    demo.patch_spec(moves);
    demo.wait_reason("Locked");
    demo.annotate("runwarden.io/unlock", "theirs");

    // This backend gives a new lineage to the first state that is pushed to it.
    let run = world.object("Run", &applied(&demo, &first)).get();
    assert_eq!(run.text("/status/changes"), "none");
    assert_eq!(
        demo.get()["status"]["state"]["lineage"],
        pull(&world, "demo")["lineage"]
    );
    assert_says(
        &state(&world, "restore demo --version 1 --yes").stderr,
        "was moved",
    );
}

#[test]
fn a_state_moves_to_another_namespace_and_the_stack_that_it_left_destroys_nothing() {
    let world = with_node(World::builder().all_namespaces());
    let thing = Thing::named(&world, "network");
    let old = world.apply(stack("network"));
    let first = applied(&old, "");
    old.patch_spec(v("b"));
    applied(&old, &first);
    let before = pull(&world, "network");
    let other = world.cluster.create_namespace("team-b");

    state(&world, "move network --to team-b/vpc --yes").success();

    let new = other.object("Stack", "vpc");
    assert_eq!(new.wait_ready()["spec"], old.get()["spec"]);
    assert_eq!(plan(&other, "vpc"), "none");
    assert_eq!(pull(&world, "vpc -n team-b"), before);
    let oldest = pull(&world, "vpc -n team-b --version 1");
    assert_eq!(oldest["outputs"]["o"]["value"], "a");
    let message = old.wait_stalled("AlreadyOwned").message("Stalled");
    assert_says(&message, "team-b/vpc");

    let moved = versions(&world, "vpc -n team-b");
    state(&world, "move network --to team-b/vpc --yes").success();
    assert_eq!(versions(&world, "vpc -n team-b"), moved);

    old.delete();
    leaves_nothing(&world, &old);
    assert_eq!(thing.log(), ["create a", "destroy a", "create b"]);
    new.delete();
    new.wait_gone();
    assert_eq!(thing.content(), None);
}

#[test]
fn a_state_namespace_goes_after_its_tenant_unless_it_holds_resources() {
    let world = with_node(World::builder().all_namespaces());
    let home_of = |tenant: &str| {
        let name = format!("runwarden-state-{tenant}");
        world.cluster.object("Namespace", &name)
    };
    let [retained, destroyed, planned] =
        ["retained", "destroyed", "planned"].map(|name| world.cluster.create_namespace(name));
    let holding = retained.apply(stack("retained").with_spec(retain()));
    let waiting = planned.apply(stack("planned").with_spec(retain()).with_spec(manual()));
    let emptied = [&destroyed, &world.tenant].map(|tenant| tenant.apply(stack(tenant.name())));
    applied(&holding, "");
    run_in(&waiting, "awaiting-confirmation", "");
    for stack in &emptied {
        applied(stack, "");
        stack.delete();
    }
    emptied.iter().for_each(Object::wait_gone);

    retained.itself().delete();
    retained.itself().wait_gone();
    destroyed.itself().delete();
    planned.itself().delete();

    home_of("destroyed").wait_gone();
    home_of("planned").wait_gone();
    for tenant in ["retained", world.tenant.name()] {
        assert_eq!(home_of(tenant).get().text("/status/phase"), "Active");
    }
    assert_eq!(history(&world, "retained -n retained")[0]["resources"], 1);
}

#[test]
fn a_state_namespace_takes_its_claim_along_though_the_operator_dies_as_it_deletes_it() {
    let world = World::builder().all_namespaces().stacks().proxied().start();
    let claim = world.platform.object("ConfigMap", home(&world).name());
    run_in(
        &world.apply(stack("demo").with_spec(retain())),
        "planning",
        "",
    );
    assert!(claim.exists());
    let proxy = world.proxy();
    proxy.break_write("k8s-delete-namespaces-1", Mishap::NoReply);

    world.tenant.itself().delete();
    eventually("the state namespace is deleted", || proxy.strikes() == 1);
    world.operator.kill();

    claim.wait_gone();
}

#[test]
fn a_state_that_is_moved_out_and_straight_back_is_at_home_again() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    applied(&demo, "");
    // The copy is there already, so neither move writes it or raises its serial.
    let volume = world.node().claim(world.tenant.name(), "state");
    std::fs::write(volume.join("own"), pull(&world, "demo").0.to_string()).unwrap();

    move_to(
        &world,
        &demo,
        Json(on_a_volume("own")).with(json!({"previousBackend": {}})),
    );
    assert_ready(&at_rest(&demo));
    let own = demo.patch_spec(json!({"previousBackend": null}))["spec"]["backend"].clone();
    move_to(
        &world,
        &demo,
        Json(json!({"backend": null, "previousBackend": own})),
    );

    assert_ready(&at_rest(&demo));
    assert_eq!(plan(&world.tenant, "demo"), "none");
    assert!(!state_of(&world, "demo").get().finalizers().is_empty());
}

#[test]
fn a_copy_that_has_diverged_at_the_same_serial_is_not_taken_for_the_state() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    applied(&demo, "");
    let mut diverged = pull(&world, "demo").0;
    diverged["resources"] = json!([]);
    let file = world.node().claim(world.tenant.name(), "state").join("own");
    std::fs::write(&file, diverged.to_string()).unwrap();

    move_to(
        &world,
        &demo,
        Json(on_a_volume("own")).with(json!({"previousBackend": {}})),
    );

    let seen = at_rest(&demo);
    assert_eq!(seen.reason("Stalled"), "StateMoveFailed");
    assert_says(&seen.message("Stalled"), "differs");
    assert_eq!(std::fs::read_to_string(file).unwrap(), diverged.to_string());
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
}

/// Changes where a Stack's state is, with a patch as a person would write it.
fn move_to(world: &World, stack: &Object, spec: Json) {
    let patch = json!({"spec": spec}).to_string();
    let arguments = ["patch", "stack", stack.name(), "--type=merge", "-p", &patch];
    world.kubectl(&arguments).success();
}

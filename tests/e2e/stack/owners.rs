//! One state has one owner, however a Stack is copied or renamed.

use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::stack_common::*;

#[test]
fn a_copy_with_the_same_backend_key_stalls_until_it_has_its_own_and_its_deletion_touches_nothing() {
    let world = with_node(World::builder());
    let original = world.apply(stack("original").with_spec(on_a_volume("one")));
    applied(&original, "");

    let [fixed, deleted] =
        ["fixed", "deleted"].map(|name| world.apply(stack(name).with_spec(on_a_volume("one"))));
    for copy in [&fixed, &deleted] {
        assert_says(
            &copy.wait_stalled("AlreadyOwned").message("Stalled"),
            "/original",
        );
    }
    world.operator.restart();
    deleted.delete();
    fixed.patch_spec(on_a_volume("two"));

    leaves_nothing(&world, &deleted);
    applied(&fixed, "");
    assert!(original.get().is("Ready"));
    assert_eq!(Thing::named(&world, "original").log(), ["create a"]);
    assert_eq!(Thing::named(&world, "fixed").log(), ["create a"]);
}

#[test]
fn a_copy_that_is_deleted_before_it_has_run_destroys_nothing() {
    let world = with_node(World::builder());
    applied(
        &world.apply(stack("original").with_spec(on_a_volume("one"))),
        "",
    );
    let waits = json!({"dependsOn": [{"name": "nothing"}]});
    let copy = world.apply(stack("copy").with_spec(on_a_volume("one")).with_spec(waits));
    copy.wait_reason("PolicyWait");

    copy.delete();

    leaves_nothing(&world, &copy);
    let volume = world.node().claim(world.tenant.name(), "state");
    assert_says(
        &std::fs::read_to_string(volume.join("one")).unwrap(),
        "terraform_data",
    );
}

#[test]
fn a_state_that_is_copied_to_another_namespace_is_known_by_its_lineage() {
    let world = with_node(World::builder().all_namespaces());
    let original = world.apply(stack("original").with_spec(on_a_volume("one")));
    applied(&original, "");
    let other = world.cluster.create_namespace("elsewhere");
    world.node().serve(other.name());
    let [ours, theirs] =
        [world.tenant.name(), other.name()].map(|name| world.node().claim(name, "state"));
    std::fs::create_dir_all(&theirs).unwrap();
    std::fs::copy(ours.join("one"), theirs.join("one")).unwrap();

    let copy = other.apply(
        stack("original")
            .with_spec(on_a_volume("one"))
            .with_spec(v("b")),
    );

    let first = format!("{}/original", world.tenant.name());
    assert_eq!(
        copy.wait_stalled("AlreadyOwned").text("/status/consent"),
        first
    );
    assert_eq!(Thing::named(&world, "original").log(), ["create a"]);
    copy.annotate("runwarden.io/acknowledge", &*first);
    Thing::named(&world, "original").wait_for("create b");
}

#[test]
fn a_renamed_stack_takes_its_state_over_and_the_pruned_one_destroys_nothing() {
    for kept_in in [on_a_volume("one"), json!({"stateName": "old"})] {
        let world = with_node(World::builder());
        let manifest = |name| {
            stack("old")
                .with(json!({"metadata": {"name": name}}))
                .with_spec(kept_in.clone())
        };
        let old = world.apply(manifest("old"));
        applied(&old, "");

        let new = world.apply(manifest("new"));
        old.delete();

        assert_says(
            &old.wait_stalled("SuccessorWaiting").message("Stalled"),
            "/new",
        );
        new.wait_stalled("AlreadyOwned");
        old.patch_spec(retain());
        old.wait_gone();
        new.wait_for("has published the outputs", |_| {
            world.object("ConfigMap", "new-outputs").exists()
        });
        assert_eq!(new.wait_ready()["status"]["resources"], 1);
        assert_eq!(Thing::named(&world, "old").log(), ["create a"]);
    }
}

#[test]
fn a_stack_that_has_yet_to_run_already_keeps_its_predecessor_from_destroying() {
    let world = with_node(World::builder());
    let old = world.apply(stack("old").with_spec(on_a_volume("one")));
    applied(&old, "");
    let late = json!({"dependsOn": [{"name": "nothing"}]});
    let new = world.apply(stack("new").with_spec(on_a_volume("one")).with_spec(late));
    new.wait_reason("PolicyWait");

    old.delete();

    old.wait_stalled("SuccessorWaiting");
    assert_eq!(Thing::named(&world, "old").log(), ["create a"]);
    new.patch_spec(retain());
    new.delete();
    old.wait_gone();
    assert_eq!(Thing::named(&world, "old").content(), None);
}

#[test]
fn a_copy_that_outlasts_its_retained_original_in_one_deletion_destroys_nothing() {
    let world = with_node(World::builder());
    let original = world.apply(stack("original").with_spec(retain()));
    applied(&original, "");
    let copy = world.apply(stack("copy").with_spec(json!({"stateName": "original"})));
    copy.wait_stalled("AlreadyOwned");

    world.operator.kill();
    copy.delete();
    original.remove_finalizer("runwarden.io/stack");
    original.delete();
    world.operator.restart();

    copy.wait_gone();
    assert!(state_of(&world, "original").exists());
    assert_eq!(Thing::named(&world, "copy").log(), [""; 0]);
}

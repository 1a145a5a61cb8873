//! A state in the Secrets of the engines' `kubernetes` backend moves into the store by itself.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::stack_common::*;

#[test]
fn a_backup_that_is_put_back_without_labels_is_not_overwritten_by_terraform() {
    let world = with_node(World::builder());
    let backup = state_file("backed-up", 3);
    put_old_secret(&world, &backup);
    let demo = world.apply(stack("demo").with_spec(json!({"engine": "terraform"})));
    assert_ready(&after_its_run(&demo));
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);

    lose_state(&world, "demo");
    demo.wait_stalled("StateLost");
    put_old_secret(&world, &backup);

    demo.wait_ready();
    assert_eq!(plan(&world.tenant, "demo"), "none");
    assert_eq!(pull(&world, "demo"), backup);
    assert_eq!(history(&world, "demo")[0]["origin"], "migration");
    home(&world).object("Secret", OLD_SECRET).wait_gone();
}

#[test]
fn a_state_that_terraform_split_over_secrets_moves_in_whole_or_not_at_all() {
    let world = with_node(World::builder());
    let manifest = stack("demo")
        .with_spec(json!({"engine": "terraform"}))
        .with_spec(unforeseeably_large(&world))
        .with_spec(retain());
    let writer = manifest.clone().with(json!({"metadata": {"name": "old"}}));
    let writer = world.apply(writer.with_spec(in_own_secrets(&world, "demo-state")));
    applied(&writer, "");
    let lineage = writer.get()["status"]["state"]["lineage"].clone();
    writer.delete();
    writer.wait_gone();
    let copy_in = |name: &str| {
        let part = as_restored(&world.object("Secret", name).get());
        home(&world).apply(part.with(json!({"metadata": {"namespace": null}})))
    };

    let first = copy_in(OLD_SECRET);
    let demo = world.apply(manifest);
    assert!(after_its_run(&demo).is("Stalled") && first.exists());
    let second = copy_in(&format!("{OLD_SECRET}-part-1"));

    let run = world.object("Run", &applied(&demo, "")).get();
    assert_eq!(run.text("/status/changes"), "none");
    let moved = pull(&world, "demo");
    assert_eq!(moved["lineage"], lineage);
    assert!(moved.to_string().contains(&noise(2 << 20)));
    first.wait_gone();
    second.wait_gone();
}

//! A damaged state is never used, and the last good version is one command away.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::common::{assert_says, exits};
use crate::stack_common::*;

#[test]
fn a_corrupt_chunk_a_missing_chunk_and_a_lost_history_each_end_in_a_restore() {
    let world = with_node(World::builder());
    let home = home(&world);
    let index = state_of(&world, "demo");
    let demo = world.apply(stack("demo"));
    let first = applied(&demo, "");
    demo.patch_spec(v("b"));
    applied(&demo, &first);
    let current_chunk = || {
        let current = history_in(&state_of(&world, "demo").get())
            .items("/versions")
            .pop()
            .unwrap();
        home.object("Secret", &format!("chunk-{}-0-demo", current.text("/id")))
    };
    let restore = |version: u64| {
        state(&world, &format!("restore demo --version {version} --yes")).success();
        assert_eq!(demo.wait_ready()["status"]["resources"], 1);
        assert_eq!(pull(&world, "demo")["outputs"]["o"]["value"], "a");
    };
    let names_the_first_version = || {
        let message = demo.wait_stalled("StateLost").message("Stalled");
        assert_says(&message, "The last good version is 1");
        assert_says(&message, "runwarden state restore demo");
        let pulled = state(&world, "pull demo");
        assert_eq!(pulled.stdout, "");
        assert_says(&exits(2, pulled), "The last good version is 1");
    };

    world.operator.kill();
    let chunk = current_chunk();
    let whole = as_restored(&chunk.get());
    let mut data = whole.text("/data/data").to_owned();
    data.replace_range(40..48, "AAAAAAAA");
    erase(&chunk);
    home.apply(whole.with(json!({"data": {"data": data}})));
    world.operator.restart();
    names_the_first_version();
    exits(2, state(&world, "restore demo --version 2 --yes"));
    restore(1);

    // The version before this one is the corrupt one.
    world.operator.kill();
    erase(&current_chunk());
    world.operator.restart();
    names_the_first_version();
    restore(1);

    world.operator.kill();
    erase(&index);
    world.operator.restart();
    demo.wait_stalled("StateLost");
    assert_eq!(versions(&world, "demo")[0], 4);
    restore(4);

    assert_eq!(world.tenant.list("Run").len(), 2);
    assert_ne!(plan(&world.tenant, "demo"), "none");
    let log = Thing::named(&world, "demo").log();
    assert_eq!(log, ["create a", "destroy a", "create b"]);
}

//! Follows docs/guides/backup.md through the loss of a whole cluster.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::stack_common::*;

#[test]
fn stacks_that_are_backed_up_with_kubectl_plan_no_change_in_a_new_cluster() {
    let backup = tempfile::tempdir().unwrap();
    let cluster = || {
        let builder = World::builder().all_namespaces();
        with_node(builder.namespaces("team-a", "runwarden-system"))
    };
    let world = cluster();
    let stacks = ENGINES.map(|engine| world.apply(stack_on(engine)));
    let first = applied(&stacks[0], "");
    stacks[0].patch_spec(v("b"));
    applied(&stacks[0], &first);
    applied(&stacks[1], "");
    shell(&world, backup.path(), &block("backup.md", "Back up"));
    let before = ENGINES.map(|name| state(&world, &format!("history {name} -o json")).stdout);
    drop(world);

    let world = cluster();
    shell(&world, backup.path(), &block("backup.md", "Restore"));

    for ((name, value), before) in ENGINES.into_iter().zip(["b", "a"]).zip(before) {
        let run = applied(&world.object("Stack", name), "");
        let run = world.object("Run", &run).get();
        assert_eq!(run.text("/status/changes"), "none");
        assert_eq!(Thing::named(&world, name).log(), [""; 0]);
        let outputs = world.object("ConfigMap", &format!("{name}-outputs"));
        outputs.wait_text("/data/o", value);
        let after = state(&world, &format!("history {name} -o json")).success();
        assert_eq!(after, before);
    }
    assert_eq!(world.tenant.list("Run").len(), 2);
}

//! A state is taken for empty only on proof, and what is lost around it comes back.

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{isolated, run};

use crate::common::assert_says;
use crate::stack_common::*;

#[test]
fn a_state_that_no_job_has_seen_yet_is_read_and_destroyed() {
    let world = with_node(World::builder());
    let earlier = world.apply(
        stack("demo")
            .with_spec(on_a_volume("one"))
            .with_spec(retain()),
    );
    applied(&earlier, "");
    earlier.delete();
    leaves_nothing(&world, &earlier);
    let waits = json!({"dependsOn": [{"name": "nothing"}]});
    let demo = world.apply(stack("demo").with_spec(on_a_volume("one")).with_spec(waits));
    demo.wait_reason("PolicyWait");

    demo.delete();

    leaves_nothing(&world, &demo);
    assert_eq!(
        Thing::named(&world, "demo").log(),
        ["create a", "destroy a"]
    );
}

#[test]
fn a_state_that_was_empty_and_cannot_be_read_now_stalls_the_deletion() {
    let world = with_node(World::builder());
    let demo = world.apply(
        stack("demo")
            .with_spec(on_a_volume("one"))
            .with_spec(manual()),
    );
    demo.annotate(
        "runwarden.io/discard",
        &*run_in(&demo, "awaiting-confirmation", ""),
    );
    demo.wait_stalled("RunFailed");
    let volume = world.node().claim(world.tenant.name(), "state");
    std::fs::write(volume.join("one"), "half of a sta").unwrap();

    demo.delete();

    assert_says(
        &demo.wait_stalled("StateUnreadable").message("Stalled"),
        "runwarden.io/abandon",
    );
    demo.annotate("runwarden.io/abandon", "true");
    leaves_nothing(&world, &demo);
}

#[test]
fn no_event_says_that_a_state_in_a_backend_of_ones_own_was_deleted() {
    let world = with_node(World::builder());
    let forced = json!({"deletionPolicy": "force"});
    let demo = world.apply(
        stack("demo")
            .with_spec(on_a_volume("one"))
            .with_spec(forced),
    );
    applied(&demo, "");

    demo.delete();

    demo.wait_event("ResourcesRetained");
    assert!(
        !demo
            .events()
            .iter()
            .any(|event| event.text("/reason").contains("Deleted"))
    );
}

#[test]
fn the_command_in_status_vouches_for_a_state_namespace_whose_claim_was_lost() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    applied(&demo, "");
    world
        .platform
        .object("ConfigMap", home(&world).name())
        .delete();
    world.operator.restart();

    let message = demo.wait_stalled("StateNamespaceTaken").message("Stalled");
    assert!(!message.contains("delete"), "{message}");
    let mut shell = isolated("sh");
    shell
        .env("KUBECONFIG", world.cluster.kubeconfig())
        .env("HOME", world.dir());
    run(shell.args(["-c", message.rsplit('`').nth(1).unwrap()])).success();
    demo.annotate("example.com/look", "now");

    assert_eq!(demo.wait_ready()["status"]["resources"], 1);
}

#[test]
fn outputs_that_are_lost_with_the_runs_are_published_again_and_no_run_starts() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    let run = applied(&demo, "");
    let outputs = world.object("ConfigMap", "demo-outputs");

    world.operator.kill();
    world.object("Run", &run).delete();
    outputs.delete();
    world.operator.restart();

    eventually("the outputs are back", || outputs.exists());
    assert_eq!(outputs.get().text("/data/o"), "a");
    assert_eq!(demo.wait_ready().text("/status/run/id"), run);
}

#[test]
fn history_gives_way_to_a_destroy_when_a_quota_on_secrets_is_full() {
    let world = with_node(World::builder());
    let [demo, neighbour] = ["demo", "neighbour"].map(|name| world.apply(stack(name)));
    applied(&demo, "");
    let first = applied(&neighbour, "");
    neighbour.patch_spec(v("b"));
    applied(&neighbour, &first);
    let secrets = eventually("no Job's order is left", || {
        let all = world.tenant.list("Secret");
        (!all.iter().any(|it| it.name().ends_with("-order"))).then(|| all.len().to_string())
    });
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}});
    let quota = world.apply(Json(quota).with_spec(json!({"hard": {"secrets": secrets}})));
    quota.wait_text("/status/used/secrets", &secrets);

    demo.delete();

    demo.wait_gone();
    assert_eq!(Thing::named(&world, "demo").content(), None);
    assert!(neighbour.get().is("Ready"));
}

//! How a Job ends: beside a sidecar, out of memory, under pressure, and with a broken engine.

use std::os::unix::fs::PermissionsExt;

use runwarden_tests::admission::Webhook;
use runwarden_tests::prelude::*;

use super::running;
use crate::common::assert_says;
use crate::stack_common::*;

/// As a service mesh does.
fn inject_sidecar(pod: &Json) -> Result<serde_json::Value, String> {
    let sidecar = json!({
        "name": "mesh",
        "image": "busybox",
        "command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"],
        "securityContext": pod["spec"]["containers"][0]["securityContext"],
    });
    Ok(json!([{"op": "add", "path": "/spec/containers/0", "value": sidecar}]))
}

/// What `explain` says of a Stack whose apply was killed, in one line.
fn explanation(world: &World, stack: &Object) -> String {
    stack.wait_stalled("StateSuspect");
    let text = world.runwarden(&["explain", stack.name()]).success();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_sidecar_keeps_neither_a_slot_nor_a_pod_nor_a_dead_runner() {
    let world = with_node(World::builder().flag("--max-jobs=1"));
    let _mesh = Webhook::start(&world, inject_sidecar);
    let no_pod_is_left = || eventually("no Pod is left", || world.tenant.list("Pod").is_empty());

    let (demo, thing) = applying(&world, stack("demo"));
    pod_of(&world, &demo);
    eventually("the runner's log can be read while it works", || {
        let log = world.runwarden(&["logs", "demo"]).success();
        log.contains("Initializing the backend") && log.contains("Creating...")
    });
    thing.allow("create");
    applied(&demo, "");
    no_pod_is_left();
    assert_says(
        &world.runwarden(&["logs", "demo"]).success(),
        "Apply complete",
    );

    let (killed, _) = applying(&world, stack("killed"));
    pod_of(&world, &killed).run_out_of_memory("runner", None);
    run_in(&killed, "vanished", "");
    no_pod_is_left();
}

#[test]
fn explain_names_a_lack_of_memory_or_disk_and_the_way_out() {
    let world = with_node(World::builder());
    for (name, victim) in [("container", None), ("engine", Some("tofu"))] {
        let (stack, _) = applying(&world, stack(name));

        pod_of(&world, &stack).run_out_of_memory("runner", victim);

        let said = explanation(&world, &stack);
        assert_says(&said, "OOMKilled");
        assert_says(
            &said,
            "Raise the memory request, and any limit, in spec.pod.resources",
        );
    }

    let (evicted, _) = applying(&world, stack("evicted"));
    pod_of(&world, &evicted).evict_under_pressure();
    let said = explanation(&world, &evicted);
    assert_says(&said, "The node was low on resource: ephemeral-storage");
    assert_says(&said, "spec.pod.resources");
}

#[test]
fn the_runner_reaps_what_a_provisioner_leaves_behind() {
    let world = with_node(World::builder());
    let script =
        "(sleep 0.1 & echo $! >orphan); while [ -e /proc/$(cat orphan) ]; do sleep 0.2; done";

    let demo = world.apply(stack("demo").with_spec(running(script)));

    applied(&demo, "");
}

#[test]
fn an_engine_whose_loader_is_missing_is_not_said_to_be_missing_itself() {
    let world = with_node(World::builder());
    let engine = world.node().cloud().join("tofu");
    std::fs::write(&engine, "#!/lib/absent-loader\n").unwrap();
    std::fs::set_permissions(&engine, PermissionsExt::from_mode(0o755)).unwrap();

    let path = json!({"env": [{"name": "PATH", "value": "/cloud"}]});
    let demo = world.apply(stack("demo").with_spec(path));

    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "/cloud/tofu exists, but the loader",
    );
}

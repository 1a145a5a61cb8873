//! Deleting the wrong thing loses no state, and a restored Stack never starts from nothing.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::common::{assert_says, kubectl};
use crate::stack_common::*;

const DELETE_ALL: &str = "delete secrets --all --wait=false";

#[test]
fn deleted_secrets_are_put_back_and_only_the_guides_commands_remove_them() {
    let world = with_node(World::builder());
    let manifest = stack("network").with_spec(retain());
    let network = world.apply(manifest.clone());
    applied(&network, "");

    kubectl(&home(&world), DELETE_ALL);

    let seen = network.wait_for("has noticed", |seen| {
        seen.is("Stalled") || !seen.text("/status/state/notice").is_empty()
    });
    assert!(!seen.is("Stalled"), "{}", seen.message("Stalled"));
    network.wait_event("StateRecreated");
    wait_until_protected(&world);
    assert_eq!(versions(&world, "network"), [1]);
    assert_eq!(plan(&world.tenant, "network"), "none");

    // With no Stack to watch over them, they last until the next one.
    network.delete();
    leaves_nothing(&world, &network);
    kubectl(&home(&world), DELETE_ALL);
    assert_eq!(pull(&world, "network")["outputs"]["o"]["value"], "a");
    assert_ready(&after_its_run(&world.apply(manifest)));
    wait_until_protected(&world);
    assert_eq!(Thing::named(&world, "network").log(), ["create a"]);

    network.delete();
    leaves_nothing(&world, &network);
    let script = block("state.md", "When something is deleted or damaged");
    let script = script.replace("team-a", world.tenant.name());
    shell(&world, world.dir(), &script);
    assert_eq!(home(&world).list("Secret"), []);
}

#[test]
fn a_deleted_state_namespace_keeps_its_states_until_the_guides_commands_put_it_back() {
    let builder = World::builder().all_namespaces();
    let world = with_node(builder.namespaces("team-a", "runwarden-system"));
    let demo = world.apply(stack("demo"));
    let first = applied(&demo, "");
    let namespace = home(&world).itself();

    namespace.delete();

    eventually("Kubernetes has deleted what it can", || {
        let seen = namespace.find().unwrap();
        seen.is_none_or(|seen| !seen.items("/status/conditions").is_empty())
    });
    assert!(!secrets_of(&world, "demo").is_empty(), "the state is gone");
    demo.wait_stalled("StateNamespaceTerminating");
    let before = pull(&world, "demo");

    let script = block("backup.md", "After the state namespace was deleted");
    shell(&world, world.dir(), &script);

    assert_eq!(demo.wait_ready()["status"]["resources"], 1);
    assert_eq!(pull(&world, "demo"), before);
    wait_until_protected(&world);
    demo.patch_spec(v("b"));
    applied(&demo, &first);
    assert_eq!(versions(&world, "demo"), [2, 1]);
    let log = Thing::named(&world, "demo").log();
    assert_eq!(log, ["create a", "destroy a", "create b"]);
}

#[test]
fn a_stack_that_is_restored_without_its_status_finds_its_state_or_waits_for_it() {
    let world = with_node(World::builder());
    let stacks = ["found", "lost"].map(|name| world.apply(stack(name)));
    let backups = stacks.each_ref().map(|stack| {
        applied(stack, "");
        as_restored(&stack.get())
    });
    let [found, lost] = &stacks;
    world.operator.kill();
    stacks.iter().for_each(erase);
    kubectl(&world.tenant, "delete runs --all --wait=false");
    let secrets = secrets_of(&world, "lost");
    for secret in &secrets {
        erase(&home(&world).object("Secret", secret.name()));
    }

    for backup in backups {
        world.apply(backup);
    }
    world.operator.restart();

    assert_ready(&after_its_run(found));
    let seen = after_its_run(lost);
    assert_eq!(Thing::named(&world, "lost").log(), ["create a"]);
    assert_eq!(seen.reason("Stalled"), "StateLost");
    assert_says(&seen.message("Stalled"), "runwarden.io/accept-state");

    for secret in &secrets {
        let kind = json!({"apiVersion": "v1", "kind": "Secret"});
        home(&world).apply(as_restored(secret).with(kind));
    }
    for stack in &stacks {
        applied(stack, "");
        assert_eq!(stack.get()["status"]["resources"], 1);
        assert_eq!(Thing::named(&world, stack.name()).log(), ["create a"]);
    }
}

/// Waits until each Secret in the state namespace has the finalizer, and none is being deleted.
#[track_caller]
fn wait_until_protected(world: &World) {
    eventually("the state's Secrets are protected again", || {
        let secrets = home(world).list("Secret");
        anyhow::ensure!(secrets.len() >= 2, "{secrets:?}");
        for secret in secrets {
            let is_deleted = !secret["metadata"]["deletionTimestamp"].is_null();
            let is_held = secret.finalizers() == ["runwarden.io/state"];
            anyhow::ensure!(is_held && !is_deleted, "{}", secret["metadata"]);
        }
        Ok(())
    });
}

#[test]
fn neither_a_mistyped_state_name_nor_an_old_backend_passes_for_the_stacks_state() {
    let world = with_node(World::builder());
    let other = world.apply(stack("other").with_spec(json!({"suspend": true})));
    for serial in [1, 2] {
        push(
            &world,
            "other --yes",
            state_file("another", serial).to_string(),
        )
        .success();
    }
    world.operator.kill();
    erase(&other);
    world.operator.restart();
    let old = on_a_volume("old");
    let volume = world.node().claim(world.tenant.name(), "state");
    std::fs::write(volume.join("old"), state_file("ours", 1).to_string()).unwrap();
    let moves_in = json!({"pod": old["pod"], "previousBackend": old["backend"]});
    let demo = world.apply(stack("demo").with_spec(moves_in));
    applied(&demo, "");
    let backup = as_restored(&demo.get());

    demo.patch_spec(json!({"stateName": "other", "previousBackend": null}));
    assert_says(
        &demo.wait_stalled("StateLost").message("Stalled"),
        "replaced by another",
    );

    world.operator.kill();
    erase(&demo);
    lose_state(&world, "demo");
    assert_says(
        &world
            .apply(backup)
            .wait_stalled("StateLost")
            .message("Stalled"),
        "is gone",
    );
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
}

//! The lifecycles of a state that takes two chunks, in a store that keeps two versions.

use base64::prelude::*;
use k8s_openapi::ByteString;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Route;
use serde_json::Value;

use super::case::Lifecycle;
use super::store::{RELEASED, Store};
use crate::stack_common::*;

/// The most that the store puts in one Secret.
const CHUNK: usize = 768 << 10;
/// The most that Terraform puts in one Secret.
const PART: usize = 1 << 20;

/// Puts the [`ballast`] in the state. It is known only after the apply, which keeps the plan small.
const LARGE: &str = r#"resource "terraform_data" "large" {
  triggers_replace = file("/cloud/ballast${substr(terraform_data.x.id, 0, 0)}")
}
"#;

pub const SAVE: Lifecycle = Lifecycle {
    name: "stack/save",
    given: |world| pushed(world, &["older", "old"], CHUNK),
    play: |world, demo| {
        std::fs::write(world.node().cloud().join("ballast"), ballast(CHUNK))?;
        let files = inline(&[("main.tf", &module("demo")), ("large.tf", LARGE)]);
        demo.patch_spec(Json(files).with(v("b")).0);
        Ok(())
    },
    ends: || ready_with(&[3, 4], 2, &["create a", "destroy a", "create b"]),
};

pub const RESTORE: Lifecycle = Lifecycle {
    name: "stack/restore",
    given: |world| pushed(world, &["older", "old"], CHUNK),
    play: |world, _| restore(world),
    ends: || ready_with(&[3, 4], 1, &["create a"]),
};

pub const MIGRATE: Lifecycle = Lifecycle {
    name: "stack/migrate",
    given: |world| pushed(world, &["old"], PART),
    play: |world, demo| {
        world.operator.kill();
        store_as_released(world, demo)?;
        world.operator.restart();
        Ok(())
    },
    ends: || ready_with(&[1], 1, &["create a"]),
};

fn ready_with(versions: &[u64], resources: usize, engine_did: &[&str]) -> Value {
    json!({
        "object": {"ready": true, "run": "succeeded", "resources": resources},
        "engineDid": engine_did,
        "state": {"versions": versions, "chunks": vec![2; versions.len()], "protected": true},
    })
}

/// Text that is still a little over this size when gzipped.
fn ballast(bytes: usize) -> String {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    BASE64_STANDARD.encode(noise)
}

/// Applies a small state, and then pushes a large version with each of these outputs. That costs
/// far less than to apply them. An engine ignores the key that makes them large.
fn pushed(world: &World, outputs: &[&str], bytes: usize) -> Result<()> {
    applied(&world.apply(stack("demo")), "");
    let mut state = Store::read(world)
        .current()?
        .with(json!({"ballast": ballast(bytes)}));
    let file = world.dir().join("edited.tfstate").display().to_string();
    for output in outputs {
        let serial = state["serial"].as_u64().map(|serial| serial + 1);
        state = state.with(json!({"serial": serial, "outputs": {"o": {"value": output}}}));
        std::fs::write(&file, state.0.to_string())?;
        (world.runwarden(&["state", "push", "demo", &file, "--yes"])).success();
    }
    Ok(())
}

/// Kills the command if it is left waiting, and then releases its lock as a person would.
fn restore(world: &World) -> Result<()> {
    let mut command = world.runwarden_command();
    command.args(["state", "restore", "demo", "--version", "2", "--yes"]);
    let process = world.scope().spawn("restore", &mut command);
    process.allow_exit();
    eventually("the command ends or is left waiting", || {
        process.exit_status().is_some() || world.proxy().left_waiting() == Some(Route::Cli)
    });
    if let Some(status) = process.exit_status() {
        anyhow::ensure!(status.success(), "{}", process.log());
    }
    let is_left_waiting = process.exit_status().is_none();
    process.kill();
    if is_left_waiting && Store::read(world).is_locked() {
        let demo = world.object("Stack", "demo");
        demo.wait_for("shows the lock", |seen| {
            !seen.items("/status/locks").is_empty()
        });
        world.runwarden(&["unlock", "demo", "--yes"]).success();
    }
    Ok(())
}

/// Leaves the state and the Stack as release `b7ce974` would have, with Terraform as its engine.
fn store_as_released(world: &World, demo: &Object) -> Result<()> {
    let (home, store) = (home(world), Store::read(world));
    store.delete(world);
    let object = |version: &str, kind: &str, name: &str| {
        let labels = json!({
            "app.kubernetes.io/managed-by": "terraform",
            "tfstate": "true",
            "tfstateSecretSuffix": "demo-state",
            "tfstateWorkspace": "default",
        });
        let metadata = json!({"name": name, "labels": labels});
        Json(json!({"apiVersion": version, "kind": kind, "metadata": metadata}))
    };
    // The operator made the first Secret and the Lease, and the engine made the other part.
    let ours = |object: Json| {
        let stack = format!("{}/demo", world.tenant.name());
        (object.with_label("runwarden.io/stack", "demo"))
            .with_annotation("runwarden.io/for", &stack)
    };
    let packed = store.packed()?;
    let part = |name, bytes: &[u8]| {
        object("v1", "Secret", name).with(json!({"data": {"tfstate": ByteString(bytes.into())}}))
    };
    let (first, second) = packed.split_at(PART);
    home.apply(ours(part(RELEASED[0], first)));
    home.apply(part(RELEASED[1], second));
    let lease = format!("lock-{}", RELEASED[0]);
    home.apply(ours(object("coordination.k8s.io/v1", "Lease", &lease)));

    let mut state = demo.annotate("runwarden.io/lineage", None)["status"]["state"].clone();
    for (key, value) in state.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "backend" | "lineage" | "resources" | "serial" => {}
            "secret" => *value = format!("{}/{}", home.name(), RELEASED[0]).into(),
            _ => *value = Value::Null,
        }
    }
    demo.patch_status(json!({"state": state}));
    Ok(())
}

//! The lifecycles of a state that takes two chunks, in a store that keeps two versions.

use k8s_openapi::ByteString;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Route;
use serde_json::Value;

use super::case::Lifecycle;
use super::store::{RELEASED, Store};
use crate::stack_common::*;

/// Adds a little over 1 MiB to a state, however it is compressed.
const BALLAST: &str = r#"resource "terraform_data" "ballast" {
  input = join("", flatten([for a in range(9) : [for b in range(1000) : base64sha512("${a} ${b}")]]))
}
"#;

pub const SAVE: Lifecycle = Lifecycle {
    name: "stack/save",
    given: two_versions,
    play: |_, demo| {
        demo.patch_spec(v("b"));
        Ok(())
    },
    ends: || ready_with(&[2, 3], &["create a", "destroy a", "create b"]),
};

pub const RESTORE: Lifecycle = Lifecycle {
    name: "stack/restore",
    given: two_versions,
    play: |world, _| restore(world),
    ends: || ready_with(&[2, 3], &["create a"]),
};

pub const MIGRATE: Lifecycle = Lifecycle {
    name: "stack/migrate",
    given: one_version,
    play: |world, demo| {
        world.operator.kill();
        store_as_released(world, demo)?;
        world.operator.restart();
        Ok(())
    },
    ends: || ready_with(&[1], &["create a"]),
};

fn ready_with(versions: &[u64], engine_did: &[&str]) -> Value {
    json!({
        "object": {"ready": true, "run": "succeeded", "resources": 2},
        "engineDid": engine_did,
        "state": {"versions": versions, "chunks": vec![2; versions.len()]},
    })
}

fn one_version(world: &World) -> Result<()> {
    let files = inline(&[("main.tf", &module("demo")), ("ballast.tf", BALLAST)]);
    applied(&world.apply(stack("demo").with_spec(files)), "");
    Ok(())
}

/// The second version is pushed, which costs less than an apply.
fn two_versions(world: &World) -> Result<()> {
    one_version(world)?;
    let state = Store::read(world).current()?;
    let serial = state["serial"].as_u64().map(|serial| serial + 1);
    let edited = state.with(json!({"serial": serial, "outputs": {"o": {"value": "pushed"}}}));
    let file = world.dir().join("edited.tfstate").display().to_string();
    std::fs::write(&file, edited.0.to_string())?;
    (world.runwarden(&["state", "push", "demo", &file, "--yes"])).success();
    Ok(())
}

/// Kills the command if it is left waiting, and then releases its lock as a person would.
fn restore(world: &World) -> Result<()> {
    let mut command = world.runwarden_command();
    command.args(["state", "restore", "demo", "--version", "1", "--yes"]);
    let process = world.scope().spawn("restore", &mut command);
    process.allow_exit();
    eventually("the command ends or is left waiting", || {
        process.exit_status().is_some() || world.proxy().left_waiting() == Some(Route::Cli)
    });
    if let Some(status) = process.exit_status() {
        anyhow::ensure!(status.success(), "{}", process.log());
        return Ok(());
    }
    process.kill();
    if Store::read(world).is_locked() {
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
    for secret in &store.0 {
        let secret = home.object("Secret", secret.name());
        secret.patch(json!({"metadata": {"finalizers": null}}));
        secret.delete();
    }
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
    let (first, second) = packed.split_at(1 << 20);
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

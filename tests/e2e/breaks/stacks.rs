//! The lifecycles of a Stack, with the real OpenTofu.

use runwarden_tests::prelude::*;
use serde_json::Value;

use super::case::Lifecycle;
use super::{delete, states};
use crate::common::eager_retry;
use crate::stack_common::*;

const APPROVE: &str = "runwarden.io/approve";

pub static LIFECYCLES: [Lifecycle; 11] = [
    Lifecycle {
        name: "stack/create",
        given: |_| Ok(()),
        play: |world, _| {
            world.apply(awaiting_approval());
            Ok(())
        },
        ends: || {
            json!({
                "object": {"run": "awaiting-confirmation"},
                "runs": ["apply: awaiting-confirmation"],
                "engineDid": [],
            })
        },
    },
    Lifecycle {
        name: "stack/run",
        given: |world| {
            run_in(
                &world.apply(awaiting_approval()),
                "awaiting-confirmation",
                "",
            );
            Ok(())
        },
        play: |_, demo| {
            demo.annotate(APPROVE, demo.get().text("/status/run/id"));
            Ok(())
        },
        ends: || applied(&["apply: succeeded"], &["create a"]),
    },
    Lifecycle {
        name: "stack/retry",
        given: |world| {
            let once = "${self.input} && { test -e /cloud/failed || ! echo >/cloud/failed; }";
            let code = module("demo").replacen("${self.input}", once, 1);
            let spec = json!({"source": {"inline": {"main.tf": code}}});
            let thing = Thing::named(world, "demo");
            thing.hold("create");
            world.apply(eager_retry());
            world.apply(stack("demo").with_spec(spec).with_policies("eager"));
            thing.wait_for("create a");
            Ok(())
        },
        play: |world, _| {
            Thing::named(world, "demo").allow("create");
            Ok(())
        },
        ends: || applied(&["apply: failed", "apply: succeeded"], &["create a"; 2]),
    },
    Lifecycle {
        name: "stack/reattach",
        given: |world| in_use(world, "destroy"),
        play: |world, demo| {
            world.apply(run_by_hand("mine", "demo"));
            demo.wait_text("/status/run/id", "mine");
            Ok(())
        },
        ends: || applied(&["apply: succeeded"; 2], &["create a"]),
    },
    Lifecycle {
        name: "stack/retain",
        given: |world| in_use(world, "retain"),
        play: delete,
        ends: || deleted(&["create a"], json!({"versions": [1], "protected": true})),
    },
    Lifecycle {
        name: "stack/soft",
        given: |world| in_use(world, "soft"),
        play: |world, demo| {
            demo.delete();
            world.apply(run_by_hand("mine", "demo").with_spec(json!({"operation": "destroy"})));
            demo.wait_reason("AwaitingApproval");
            demo.annotate(APPROVE, "mine");
            Ok(())
        },
        ends: || deleted(&["create a", "destroy a"], json!("gone")),
    },
    Lifecycle {
        name: "stack/destroy",
        given: |world| in_use(world, "destroy"),
        play: delete,
        ends: || deleted(&["create a", "destroy a"], json!("gone")),
    },
    Lifecycle {
        name: "stack/force",
        given: |world| in_use(world, "force"),
        play: delete,
        ends: || deleted(&["create a"], json!("gone")),
    },
    states::SAVE,
    states::RESTORE,
    states::MIGRATE,
];

fn awaiting_approval() -> Json {
    stack("demo").with_spec(json!({"applyMethod": "manual"}))
}

fn in_use(world: &World, deletion_policy: &str) -> Result<()> {
    let demo = world.apply(stack("demo").with_spec(json!({"deletionPolicy": deletion_policy})));
    run_in(&demo, "succeeded", "");
    Ok(())
}

fn applied(runs: &[&str], engine_did: &[&str]) -> Value {
    json!({
        "object": {"ready": true, "run": "succeeded", "resources": 1},
        "runs": runs,
        "engineDid": engine_did,
        "state": {"protected": true},
    })
}

fn deleted(engine_did: &[&str], state: Value) -> Value {
    json!({"object": "gone", "made": [], "runs": [], "engineDid": engine_did, "state": state})
}

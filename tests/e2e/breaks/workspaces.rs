//! The lifecycles of a Workspace.

use runwarden_tests::prelude::*;
use serde_json::Value;

use super::case::Lifecycle;
use super::delete;
use crate::common::*;

pub static LIFECYCLES: [Lifecycle; 8] = [
    Lifecycle {
        name: "workspace/create",
        given: |_| Ok(()),
        play: |world, _| {
            world.apply(automatic("demo", "destroy").with_spec(json!({
                "tags": ["blue"],
                "terraformVariables": [{"name": "size", "value": "1"}],
                "environmentVariables": [{"name": "KEY", "value": "k", "sensitive": true}],
            })));
            Ok(())
        },
        ends: || {
            let variables = json!({"terraform/size": {"value": "1"}, "env/KEY": {"value": "k"}});
            json!({
                "object": {"ready": true},
                "settings": {"tags": ["blue"], "variables": variables},
                "resourcesOfLiving": [0],
                "runs": [],
            })
        },
    },
    Lifecycle {
        name: "workspace/run",
        given: |world| configured(world, automatic("demo", "destroy")),
        play: run,
        ends: || applied(&["apply: applied"]),
    },
    Lifecycle {
        name: "workspace/retry",
        given: |world| {
            world.apply(eager_retry());
            let failure = Script::default().fail(Phase::Apply, "Rate exceeded");
            world.hcp.script("demo", [failure.leave(1)]);
            configured(world, automatic("demo", "destroy").with_policies("eager"))
        },
        play: run,
        ends: || applied(&["apply: errored", "apply: applied"]),
    },
    Lifecycle {
        name: "workspace/reattach",
        given: |world| {
            let demo = provisioned(world, automatic("demo", "destroy"));
            let held = Script::default().hold(Phase::Plan);
            world.hcp.script("demo", [held]);
            demo.delete();
            let destroy = nth_run(world, &demo, 1, RunStatus::Planning);
            shows_run(&demo, &destroy.id, "planning");
            Ok(())
        },
        play: |world, demo| {
            world.hcp.cancel(&runs_of(world, demo)[0].id)?;
            demo.wait_stalled("RunFailed");
            let destroy = NewRun::destroy().auto_apply(true);
            world.hcp.start_run("demo", destroy).map(drop)
        },
        ends: || deleted(0, &["destroy: canceled", "destroy by hand: applied"]),
    },
    Lifecycle {
        name: "workspace/retain",
        given: |world| in_use(world, "retain"),
        play: delete,
        ends: || json!({"object": "gone", "made": [], "resourcesOfLiving": [3], "runs": []}),
    },
    Lifecycle {
        name: "workspace/soft",
        given: |world| in_use(world, "soft"),
        play: |world, demo| {
            demo.delete();
            demo.wait_for("waits for its state to be emptied", |seen| {
                seen.message("Ready").contains("3 resources")
            });
            world.hcp.empty_state("demo")
        },
        ends: || deleted(0, &[]),
    },
    Lifecycle {
        name: "workspace/destroy",
        given: |world| in_use(world, "destroy"),
        play: delete,
        ends: || deleted(0, &["destroy: applied"]),
    },
    Lifecycle {
        name: "workspace/force",
        given: |world| in_use(world, "force"),
        play: delete,
        ends: || deleted(3, &[]),
    },
];

fn configured(world: &World, manifest: Json) -> Result<()> {
    ready(world, manifest);
    let configuration = Configuration::resources(3)
        .output("address", "a")
        .sensitive_output("password", "p");
    world.hcp.upload("demo", configuration)
}

fn in_use(world: &World, deletion_policy: &str) -> Result<()> {
    let demo = provisioned(world, automatic("demo", deletion_policy));
    demo.wait_for("has resources", |seen| seen["status"]["resources"] == 3);
    Ok(())
}

fn run(_: &World, demo: &Object) -> Result<()> {
    request_run(demo, "1");
    Ok(())
}

fn applied(runs: &[&str]) -> Value {
    json!({
        "object": {"ready": true, "run": "succeeded", "resources": 3},
        "outputs": [{"address": "a"}, {"password": "cA=="}],
        "runs": runs,
    })
}

fn deleted(resources: usize, runs: &[&str]) -> Value {
    json!({
        "object": "gone",
        "made": [],
        "resourcesOfLiving": [],
        "resourcesOfDeleted": [resources],
        "runs": runs,
    })
}

//! A workspace's own settings.

use runwarden_tests::prelude::*;
use serde_json::Value;

use crate::common::*;
use crate::upstream_common::assert_superset_of_upstreams;

/// Waits until the workspace has at least these settings, where an empty text and none are the same.
#[track_caller]
fn wait_settings(world: &World, demo: &Object, wanted: &Value) {
    fn has(found: &Value, wanted: &Value) -> bool {
        match wanted {
            Value::Object(members) => members.iter().all(|(key, wanted)| has(&found[key], wanted)),
            _ => found == wanted || wanted.is_null() && found == "",
        }
    }
    let id = demo.wait_ready().text("/status/workspaceID").to_owned();
    eventually(&format!("the workspace has {wanted}"), || {
        has(&world.hcp.workspace(&id).unwrap().settings, wanted)
    });
}

/// Each pair is fields of the spec and the settings that they mean.
fn follows_its_spec(created: [Value; 2], changed: [Value; 2], removed: [Value; 2]) -> Result<()> {
    let world = World::start();
    let demo = world.apply(workspace("demo").with_spec(created[0].clone()));
    wait_settings(&world, &demo, &created[1]);
    assert_eq!(world.hcp.writes().len(), 1, "one create is enough");

    demo.patch_spec(changed[0].clone());
    wait_settings(&world, &demo, &changed[1]);

    let id = demo.get().text("/status/workspaceID").to_owned();
    world.hcp.update_workspace(&id, created[1].clone())?;
    wait_settings(&world, &demo, &changed[1]);

    demo.patch_spec(removed[0].clone());
    wait_settings(&world, &demo, &removed[1]);
    assert_eq!(
        (world.hcp.workspace_count(), world.hcp.runs(&id).len()),
        (1, 0)
    );
    Ok(())
}

variants! {
    texts_follow_the_spec: follows_its_spec(
        [json!({"description": "a", "workingDirectory": "x"}), json!({"name": "demo", "description": "a", "working-directory": "x"})],
        [json!({"name": "renamed", "description": "b", "workingDirectory": "y"}), json!({"name": "renamed", "description": "b", "working-directory": "y"})],
        [json!({"description": null, "workingDirectory": null}), json!({"description": null, "working-directory": null})],
    );
    switches_that_are_on_follow_the_spec: follows_its_spec(
        [json!({}), json!({"auto-apply": false, "auto-apply-run-trigger": false, "allow-destroy-plan": true, "execution-mode": "remote", "global-remote-state": false})],
        [
            json!({"applyMethod": "auto", "applyRunTrigger": "auto", "allowDestroyPlan": false, "executionMode": "local", "remoteStateSharing": {"allWorkspaces": true}}),
            json!({"auto-apply": true, "auto-apply-run-trigger": true, "allow-destroy-plan": false, "execution-mode": "local", "global-remote-state": true}),
        ],
        [
            json!({"applyMethod": null, "applyRunTrigger": null, "allowDestroyPlan": null, "executionMode": null, "remoteStateSharing": null}),
            json!({"auto-apply": false, "auto-apply-run-trigger": false, "allow-destroy-plan": true, "execution-mode": "remote", "global-remote-state": false}),
        ],
    );
    the_terraform_version_follows_the_spec_and_then_stays: follows_its_spec(
        [json!({"terraformVersion": "1.8.0"}), json!({"terraform-version": "1.8.0"})],
        [json!({"terraformVersion": "1.9.1"}), json!({"terraform-version": "1.9.1"})],
        [json!({"terraformVersion": null}), json!({"terraform-version": "1.9.1"})],
    );
    version_control_follows_the_spec: follows_its_spec(
        [
            json!({"workingDirectory": "x", "versionControl": {"oAuthTokenID": "ot-1", "repository": "a/b", "branch": "dev", "enableFileTriggers": true, "triggerPatterns": ["x/**"]}}),
            json!({"vcs-repo": {"oauth-token-id": "ot-1", "identifier": "a/b", "branch": "dev"}, "speculative-enabled": true, "file-triggers-enabled": true, "trigger-patterns": ["x/**"], "trigger-prefixes": []}),
        ],
        [
            json!({"versionControl": {"oAuthTokenID": "ot-2", "repository": "a/c", "branch": null, "speculativePlans": false, "triggerPatterns": null, "triggerPrefixes": ["y"]}}),
            json!({"vcs-repo": {"oauth-token-id": "ot-2", "identifier": "a/c", "branch": null}, "speculative-enabled": false, "trigger-patterns": [], "trigger-prefixes": ["y"]}),
        ],
        [json!({"versionControl": null}), json!({"vcs-repo": null})],
    );
}

#[test]
fn an_unpinned_version_is_held_where_it_began() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let began = demo.get().text("/status/terraformVersion").to_owned();

    world
        .hcp
        .update_workspace("demo", json!({"terraform-version": "~> 1.2"}))?;

    wait_settings(&world, &demo, &json!({"terraform-version": began}));
    Ok(())
}

#[test]
fn a_refused_update_says_why_is_not_repeated_and_blocks_no_deletion() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));

    demo.patch_spec(json!({"name": "not a name"}));

    assert_says(
        &demo.wait_stalled("BackendRefused").message("Stalled"),
        "Name can only include",
    );
    world.settle();
    world.hcp.clear_requests();
    world.hcp.lock("demo").unwrap();
    demo.wait_for("has had another pass", |seen| {
        !seen.items("/status/locks").is_empty()
    });
    assert_eq!(world.hcp.traffic().writes, 0);
    world.hcp.unlock("demo").unwrap();
    demo.delete();
    ends_safely(&world, &demo);
}

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn the_crd_keeps_every_field_default_and_rule_of_upstreams() -> Result<()> {
    assert_superset_of_upstreams("workspaces")
}

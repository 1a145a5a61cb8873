//! A workspace's own settings, and the rules that a spec must keep.

use runwarden_tests::operator::crds;
use runwarden_tests::prelude::*;
use runwarden_tests::upstream;
use serde_json::Value;

use crate::common::*;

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

fn broken_specs() -> [(Value, &'static str); 11] {
    [
        (
            json!({"deletionPolicy": "destroy", "allowDestroyPlan": false}),
            "allowDestroyPlan must be true",
        ),
        (json!({"executionMode": "agent"}), "give agentPool"),
        (
            json!({"project": {"id": "prj-1", "name": "a"}}),
            "exactly one of id and name",
        ),
        (json!({"sshKey": {"id": "key"}}), "sshkey-"),
        (json!({"runTriggers": [{}]}), "exactly one of id and name"),
        (
            json!({"terraformVariables": [{"name": "a"}]}),
            "value and valueFrom",
        ),
        (
            json!({"environmentVariables": [{"name": "a", "valueFrom": {}}]}),
            "configMapKeyRef and secretKeyRef",
        ),
        (
            json!({"remoteStateSharing": {"allWorkspaces": true, "workspaces": [{"name": "a"}]}}),
            "not both",
        ),
        (
            json!({"versionControl": {"triggerPatterns": ["a"]}}),
            "enableFileTriggers must be true",
        ),
        (
            json!({"versionControl": {"enableFileTriggers": true, "triggerPrefixes": ["a"]}}),
            "workingDirectory is needed",
        ),
        (
            json!({"notifications": [{"name": "a", "type": "slack"}]}),
            "needs url",
        ),
    ]
}

#[test]
fn a_spec_that_could_never_work_is_refused_when_it_is_applied() {
    let world = World::builder().stopped().start();
    world.apply(workspace("existing"));
    for (fields, advice) in broken_specs() {
        for name in ["new", "existing"] {
            let refusal = world
                .tenant
                .try_apply(workspace(name).with_spec(fields.clone()))
                .err();
            assert_says(
                &format!(
                    "{:#}",
                    refusal.unwrap_or_else(|| panic!("{fields} was accepted"))
                ),
                advice,
            );
        }
    }
}

#[test]
fn a_name_that_is_listed_twice_stalls_until_it_is_corrected() {
    let world = World::start();
    let variable = json!({"name": "size", "value": "1"});
    let demo = world
        .apply(workspace("demo").with_spec(json!({"terraformVariables": [variable, variable]})));

    assert_says(
        &demo.wait_stalled("InvalidSpec").message("Stalled"),
        r#"spec.terraformVariables: "size" is listed twice"#,
    );
    assert_eq!(world.hcp.workspace_count(), 0);
    demo.patch_spec(json!({"terraformVariables": null}));
    demo.wait_ready();
}

#[test]
fn an_invalid_spec_that_was_already_stored_can_still_be_edited_and_deleted() {
    fn drop_rules(schema: &mut Value) {
        match schema {
            Value::Object(members) => {
                members.remove("x-kubernetes-validations");
                members.values_mut().for_each(drop_rules);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_rules),
            _ => {}
        }
    }
    let mut lax = crds();
    lax.iter_mut().for_each(|crd| drop_rules(&mut crd.0));
    let world = World::builder().private_with_crds(lax).start();
    let demo = provisioned(&world, automatic("demo", "soft"));
    let broken = json!({"executionMode": "agent", "project": {}, "runTriggers": [{}], "terraformVariables": [{"name": "a"}]});
    demo.patch_spec(broken.clone());
    world.cluster.install_crds(&crds());
    let mut probes = (0..).map(|n| workspace(&format!("probe-{n}")).with_spec(broken.clone()));
    eventually("the rules are in force", || {
        world.tenant.try_apply(probes.next().unwrap()).is_err()
    });

    demo.wait_stalled("InvalidSpec");
    demo.patch_spec(json!({"deletionPolicy": "destroy"}));
    demo.delete();

    ends_safely(&world, &demo);
}

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn the_crd_keeps_every_field_default_and_rule_of_upstreams() -> Result<()> {
    assert_superset_of_upstreams("workspaces")
}

/// Compares the CRD of this plural with that of HashiCorp's operator.
pub fn assert_superset_of_upstreams(plural: &str) -> Result<()> {
    fn compare(path: &str, theirs: &Value, ours: &Value) {
        let sorted = |list: &Value| {
            let mut list = list.as_array().cloned().unwrap_or_default();
            list.sort_by_key(Value::to_string);
            list
        };
        assert_eq!(theirs["type"], ours["type"], "{path}");
        // A field that keeps whatever it is given accepts all that theirs does.
        let is_open = ours["x-kubernetes-preserve-unknown-fields"] == true;
        let theirs = if is_open { ours } else { theirs };
        assert!(
            sorted(&ours["required"])
                .iter()
                .all(|name| sorted(&theirs["required"]).contains(name)),
            "{path}"
        );
        if path.starts_with(".spec") {
            for key in ["default", "pattern", "minLength", "minItems"] {
                assert_eq!(theirs[key], ours[key], "{key} of {path}");
            }
            for key in ["enum", "required"] {
                assert_eq!(sorted(&theirs[key]), sorted(&ours[key]), "{key} of {path}");
            }
        }
        for (name, property) in theirs["properties"].as_object().into_iter().flatten() {
            compare(
                &format!("{path}.{name}"),
                property,
                &ours["properties"][name],
            );
        }
        if theirs["items"].is_object() {
            compare(&format!("{path}[]"), &theirs["items"], &ours["items"]);
        }
    }
    let file = upstream::source(format!("config/crd/bases/app.terraform.io_{plural}.yaml"));
    let theirs = Json::from_yaml(&std::fs::read_to_string(file)?).remove(0);
    let ours = crds()
        .into_iter()
        .find(|crd| crd.name() == theirs.name())
        .unwrap();
    for part in ["spec", "status"] {
        let pointer = format!("/spec/versions/0/schema/openAPIV3Schema/properties/{part}");
        compare(
            &format!(".{part}"),
            theirs.pointer(&pointer).unwrap(),
            ours.pointer(&pointer).unwrap(),
        );
    }
    Ok(())
}

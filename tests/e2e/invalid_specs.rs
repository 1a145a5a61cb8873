//! The rules that a Workspace's spec must keep.

use runwarden_tests::operator::crds;
use runwarden_tests::prelude::*;
use serde_json::Value;

use crate::common::*;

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

//! Tests which fields are imported, and the notes about those that are not.

use serde_json::{Value, json};

use super::*;
use crate::files::yaml;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn object(api: &str, kind: &str, mut spec: Value, fields: &Value) -> Value {
    json_patch::merge(&mut spec, fields);
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": "net", "namespace": "a"}, "spec": spec})
}

fn terraform(fields: Value) -> Value {
    let spec = json!({
        "terraformVersion": "1.5.7",
        "terraformModule": {"inline": "# code"},
        "backend": "terraform {\n backend \"s3\" {}\n}",
    });
    object("tf.galleybytes.com/v1beta1", "Terraform", spec, &fields)
}

fn pulumi(fields: Value) -> Value {
    let spec = json!({"stack": "acme/net/prod", "projectRepo": "https://example.com/net", "refresh": true});
    object("pulumi.com/v1", "Stack", spec, &fields)
}

/// The new spec, or null, and the notes.
fn imported(objects: &[Value]) -> (Value, String) {
    let [imported] = &import(objects)[..] else {
        panic!("not one object")
    };
    let notes = imported.notes.iter().map(|note| format!("{note}\n"));
    (json!(imported.stack)["spec"].take(), notes.collect())
}

#[test]
fn a_flux_source_is_carried_over() {
    let named = json!({"kind": "OCIRepository", "name": "net"});
    let fields = json!({"projectRepo": null, "fluxSource": {"sourceRef": named, "dir": "prod"}});
    let (spec, _) = imported(&[pulumi(fields)]);
    assert_eq!(spec["source"], json!({"flux": named, "path": "prod"}));
}

fn powers(object: Value) -> String {
    let (spec, _) = imported(&[object]);
    format!("{} {}", spec["applyMethod"], spec["deletionPolicy"]).replace('"', "")
}

#[test]
fn a_stack_may_do_no_more_than_the_old_object_could() {
    let old = |mut flags: Value| {
        flags["terraformModule"] =
            json!({"inline": null, "address": format!("https://example.com/a?ref={COMMIT}")});
        terraform(flags)
    };
    for (object, expected) in [
        (terraform(json!({})), "auto destroy"),
        (terraform(json!({"ignoreDelete": true})), "auto retain"),
        (
            terraform(json!({"requireApproval": true})),
            "manual destroy",
        ),
        (terraform(json!({"ignoreDelet": true})), "manual destroy"),
        (
            terraform(json!({"setup": {"resourceDownloads": [{"useAsVar": true}]}})),
            "manual destroy",
        ),
        (
            terraform(json!({"terraformModule": {"inline": null, "source": "github.com/a/b"}})),
            "manual destroy",
        ),
        (old(json!({})), "manual destroy"),
        (
            old(json!({"applyOnCreate": true, "applyOnUpdate": true})),
            "manual destroy",
        ),
        (
            old(json!({"applyOnCreate": true, "applyOnUpdate": true, "applyOnDelete": true})),
            "auto destroy",
        ),
        (
            old(json!({"applyOnCreate": true, "applyOnUpdate": true, "ignoreDelete": true})),
            "auto retain",
        ),
        (
            old(json!({"applyOnDelete": true, "ignoreDelete": true})),
            "manual retain",
        ),
        (pulumi(json!({})), "auto retain"),
        (pulumi(json!({"destroyOnFinalize": true})), "auto destroy"),
        (
            pulumi(json!({"destroyOnFinalize": true, "preview": true})),
            "manual retain",
        ),
        (pulumi(json!({"refresh": null})), "manual retain"),
        (pulumi(json!({"targets": ["urn"]})), "manual retain"),
        (
            pulumi(json!({"expectNoRefreshChanges": true})),
            "manual retain",
        ),
    ] {
        assert_eq!(powers(object.clone()), expected, "{}", object["spec"]);
    }
}

#[test]
fn what_cannot_point_at_the_same_code_and_state_gives_no_stack() {
    for (object, expected) in [
        (
            terraform(json!({"backend": null})),
            "spec.backend: nothing says where",
        ),
        (
            terraform(json!({"backend": "terraform { backend  \"local\" {} }"})),
            "spec.backend: local",
        ),
        (
            terraform(json!({"terraformModule": {"inline": null, "source": "acme/vpc/aws"}})),
            "no git address",
        ),
        (
            terraform(json!({"ignoreDelete": "true"})),
            "spec.ignoreDelete: the value has the wrong type",
        ),
        (
            terraform(json!({"terraformVersion": 1.1})),
            "put it in quotes",
        ),
        (
            pulumi(json!({"fluxSource": {"dir": "a"}})),
            "spec.fluxSource",
        ),
        (
            pulumi(json!({"programRef": {"name": "p"}})),
            "the Program p is not in the input",
        ),
        (pulumi(json!({"commit": "abc1234"})), "full id"),
        (pulumi(json!({"stack": null})), "spec.stack: it is missing"),
    ] {
        let (spec, notes) = imported(&[object]);
        assert!(
            spec.is_null() && notes.starts_with("unsupported") && notes.contains(expected),
            "{notes}"
        );
    }
}

#[test]
fn a_field_that_nobody_knows_is_named_however_deep_it_lies() {
    let options =
        json!([{"for": ["*"], "env": [{"name": "A", "value": "canary", "new": "canary"}]}]);
    let (spec, notes) = imported(&[terraform(json!({"taskOptions": options, "setup": "text"}))]);
    assert_eq!(spec["env"], json!([{"name": "A", "value": "canary"}]));
    assert!(
        notes.contains("check: spec.taskOptions[0].env[0].new: not carried over"),
        "{notes}"
    );
    assert!(notes.contains("check: spec.setup: not carried over") && !notes.contains("canary"));
}

#[test]
fn an_address_is_split_into_repository_folder_and_reference() {
    let key = json!([{"host": "example.com", "git": {"ssh": {"sshKeySecretRef": {"name": "k"}}}}]);
    let source = |address: &str| {
        let fields = json!({"terraformModule": address, "scmAuthMethods": key});
        imported(&[terraform(fields)]).0["source"].take()
    };
    assert_eq!(
        source("git::https://example.com/a.git//envs/prod/?depth=1&ref=v1.2"),
        json!({"git": {"url": "https://example.com/a.git", "tag": "v1.2"}, "path": "envs/prod"})
    );
    assert_eq!(
        source("git@example.com:acme/a.git?ref=main")["git"],
        json!({
            "url": "git@example.com:acme/a.git",
            "branch": "main",
            "sshKey": {"secretKeyRef": {"name": "k", "key": "id_rsa"}},
            "knownHosts": {"configMapKeyRef": {"name": "net-known-hosts", "key": "known_hosts"}},
        })
    );
}

#[test]
fn a_pulumi_stack_keeps_its_state_configuration_and_credentials() {
    let secret = |key| json!({"type": "Secret", "secret": {"name": "s", "key": key}});
    let (spec, notes) = imported(&[pulumi(json!({
        "backend": "s3://states", "secretsProvider": "passphrase",
        "branch": "refs/heads/main", "repoDir": "net", "resyncFrequencySeconds": 5,
        "gitAuth": {"accessToken": secret("git")},
        "envRefs": {"PULUMI_CONFIG_PASSPHRASE": secret("phrase")},
        "config": {"aws:region": "eu-west-1", "zones": ["a"]},
        "secretsRef": {"password": secret("db")},
        "prerequisites": [{"name": "base"}],
        "workspaceTemplate": {"spec": {"image": "pulumi/pulumi-go:3"}},
    }))]);
    let from = |key| json!({"secretKeyRef": {"name": "s", "key": key}});
    assert_eq!(notes, "");
    assert_eq!(
        spec,
        json!({
            "engine": "pulumi", "image": "pulumi/pulumi-go:3",
            "pulumi": {"stack": "acme/net/prod", "secretsProvider": "passphrase"},
            "backend": {"url": "s3://states"},
            "source": {"path": "net", "git": {
                "url": "https://example.com/net", "branch": "main", "interval": "60s", "token": from("git"),
            }},
            "env": [{"name": "PULUMI_CONFIG_PASSPHRASE", "valueFrom": from("phrase")}],
            "variables": [
                {"name": "aws:region", "value": "eu-west-1"},
                {"name": "zones", "value": ["a"]},
                {"name": "password", "valueFrom": from("db"), "sensitive": true},
            ],
            "dependsOn": [{"name": "base"}],
            "applyMethod": "auto", "deletionPolicy": "retain",
        })
    );
}

#[test]
fn a_program_of_the_same_namespace_becomes_a_project_of_its_name() {
    let program = |namespace, output| {
        json!({"apiVersion": "pulumi.com/v1", "kind": "Program",
            "metadata": {"name": "p", "namespace": namespace}, "program": {"outputs": {"o": output}}})
    };
    let stack = pulumi(json!({"projectRepo": null, "programRef": {"name": "p"}}));
    let list =
        json!({"kind": "List", "items": [program("b", "other"), program("a", "010"), stack]});
    let text = imported(&[list]).0["source"]["inline"]["Pulumi.yaml"].take();
    assert_eq!(
        yaml::one::<Value>("Pulumi.yaml", text.as_str().unwrap()).unwrap(),
        json!({"name": "p", "runtime": "yaml", "outputs": {"o": "010"}})
    );
}

#[test]
fn marks_that_protect_an_object_stay_and_those_that_would_have_it_pruned_go() {
    let mut object = terraform(json!({}));
    object["metadata"]["finalizers"] = json!(["theirs"]);
    object["metadata"]["annotations"] =
        json!({"argocd.argoproj.io/tracking-id": "x", "helm.sh/resource-policy": "keep"});
    assert_eq!(
        json!(import(&[object])[0].stack)["metadata"],
        json!({"name": "net", "namespace": "a", "annotations": {"helm.sh/resource-policy": "keep"}})
    );
}

#[test]
fn a_commit_that_is_a_name_becomes_a_branch_or_a_tag() {
    for (commit, field, name) in [
        ("main", "branch", "main"),
        ("refs/heads/2027", "branch", "2027"),
        ("v1.2.0", "tag", "v1.2.0"),
        ("refs/tags/stable", "tag", "stable"),
        (COMMIT, "commit", COMMIT),
    ] {
        let (spec, notes) = imported(&[pulumi(json!({"commit": commit}))]);
        let git = json!({"url": "https://example.com/net", field: name});
        assert_eq!(spec["source"]["git"], git, "{notes}");
        assert_eq!(notes.contains("follows a branch"), field == "branch");
    }
}

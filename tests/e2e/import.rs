//! `runwarden import`, and what becomes of the Stacks that it prints.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::{
    Output, isolated, repo_path, run, run_with_input, runwarden_bin, tool,
};

use crate::common::assert_says;
use crate::stack_common::with_node;

fn import(manifests: &str) -> Output {
    run_with_input(isolated(runwarden_bin()).args(["import", "-"]), manifests)
}

fn example(name: &str) -> String {
    fs::read_to_string(repo_path("examples/import").join(name)).unwrap()
}

#[test]
fn an_imported_terraform_stack_plans_no_changes_against_the_state_it_inherited() -> Result<()> {
    let world = with_node(World::builder());
    let namespace = format!("{:?}", world.tenant.name());
    let old = example("terraform.yaml").replace("\"default\"", &namespace);

    // The old operator's part: its module and its backend, applied by Terraform.
    let (folder, object) = (Scope::new(), Json::from_yaml(&old).remove(0));
    let from_outside = format!("config_path = {:?}", world.cluster.kubeconfig());
    let backend = object
        .text("/spec/backend")
        .replace("in_cluster_config = true", &from_outside);
    fs::write(folder.dir().join("backend_override.tf"), backend)?;
    fs::write(
        folder.dir().join("main.tf"),
        object.text("/spec/terraformModule/inline"),
    )?;
    let terraform = |args: &[&str]| {
        let mut terraform = tool("terraform");
        terraform
            .env("HOME", folder.dir())
            .env("TF_VAR_cidr", "10.0.0.0/16");
        run(terraform.current_dir(folder.dir()).args(args)).success()
    };
    terraform(&["init"]);
    terraform(&["apply", "-auto-approve"]);
    let id = terraform(&["output", "-raw", "id"]);

    for manifest in Json::from_file("examples/import/state-access.yaml") {
        world.apply(manifest);
    }
    let network = world.apply(Json::from_yaml(&import(&old).success()).remove(0));

    network.wait_text("/status/run/phase", "succeeded");
    assert_eq!(network.wait_ready()["status"]["resources"], 1);
    let [only] = &world.tenant.list("Run")[..] else {
        panic!("not one Run")
    };
    assert_eq!(only.text("/status/changes"), "none");
    world
        .tenant
        .object("ConfigMap", "network-outputs")
        .wait_text("/data/id", &id);
    Ok(())
}

#[test]
fn the_api_server_accepts_the_imported_examples_and_their_notes_travel_with_them() {
    let world = World::builder().stopped().start();
    let output = import(&format!(
        "{}---\n{}",
        example("pulumi.yaml"),
        example("terraform.yaml")
    ));
    let note = "note: spec.retryMaxBackoffDurationSeconds: policies decide on retries";
    assert_says(&output.stderr, note);
    assert_says(&output.stdout, &format!("#   {note}"));

    let stacks = Json::from_yaml(&output.success()).into_iter();
    let engines = stacks.map(|stack| world.apply(stack).get().text("/spec/engine").to_owned());
    assert_eq!(Vec::from_iter(engines), ["pulumi", "terraform"]);
}

#[test]
fn values_mean_what_they_meant_to_kubectl() {
    let config = "  config: {a: yes, b: 'yes', c: 0400, d: '0400', e: off}\n";
    let old = format!(
        "{}{config}---\n{}  ignoreDelete: yes\n",
        example("pulumi.yaml"),
        example("terraform.yaml")
    );

    let stacks = Json::from_yaml(&import(&old).success());

    let variables = stacks[0].items("/spec/variables");
    let values = variables.iter().map(|variable| &variable["value"]);
    assert_eq!(
        json!(Vec::from_iter(values)),
        json!([true, "yes", 256, "0400", false])
    );
    let powers = ["applyMethod", "deletionPolicy"].map(|key| &stacks[1]["spec"][key]);
    assert_eq!(powers, ["auto", "retain"]);
}

#[test]
fn a_password_in_a_git_url_is_pointed_out_and_not_repeated() {
    let old = example("pulumi.yaml").replace(
        "programRef:\n    name: greeting",
        "projectRepo: https://me:canary@example.com/a",
    );
    let notes = import(&old).stderr;
    assert_says(&notes, "to do: spec: move the password");
    assert!(!notes.contains("canary"));
}

#[test]
fn nothing_is_printed_unless_every_object_imports() {
    let unsupported = example("pulumi.yaml").replace("programRef:", "fluxSource:");
    for (input, words) in [
        (
            format!("{}---\n{unsupported}", example("terraform.yaml")),
            "unsupported: spec.fluxSource",
        ),
        (example("state-access.yaml"), "found no pulumi.com Stack"),
        (
            example("state-access.yaml"),
            "other kinds: Role, RoleBinding, ServiceAccount",
        ),
        ("kind: [".to_owned(), "standard input:1"),
    ] {
        let output = import(&input);
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""));
        assert_says(&output.stderr, words);
    }
}

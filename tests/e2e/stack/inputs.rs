//! A plan is applied with the values and the identity that it was made with, and Ready means all of it.

use runwarden_tests::prelude::*;

use crate::common::{assert_says, decisions};
use crate::stack_common::*;

#[test]
fn another_secret_supersedes_a_plan_and_a_rotated_credential_or_ephemeral_value_does_not() {
    let world = with_node(World::builder());
    let credentials = |name, key| world.apply(secret(name, &[("KEY", key), ("token", key)]));
    credentials("staging", "staging-1");
    credentials("prod", "prod-1");
    let code = r#"
        variable "token" { ephemeral = true }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "printf '%s %s' $KEY ${var.token} > /cloud/demo" }
        }"#;
    let using = |name| json!({"envFrom": [{"secretRef": {"name": name}}]});
    let token = json!({"variables": [from_secret("token", "prod", "token")]});
    let manifest = stack("demo")
        .with_spec(inline(&[("main.tf", code)]))
        .with_spec(manual());
    let demo = world.apply(manifest.with_spec(using("staging")).with_spec(token));
    let staging = run_in(&demo, "awaiting-confirmation", "");

    demo.patch_spec(using("prod"));
    let prod = run_in(&demo, "awaiting-confirmation", &staging);
    credentials("prod", "prod-2");
    demo.annotate("runwarden.io/approve", &*prod);

    assert_eq!(applied(&demo, ""), prod);
    assert_eq!(
        Thing::named(&world, "demo").content().unwrap(),
        "prod-2 prod-2"
    );
}

#[test]
fn an_approved_plan_that_waits_for_a_slot_is_superseded_when_its_change_is_reverted() {
    let world = with_node(World::builder().flag("--max-jobs=1"));
    let demo = world.apply(stack("demo").with_spec(manual()).with_spec(v("wrong")));
    let wrong = world.object("Run", &run_in(&demo, "awaiting-confirmation", ""));
    let slow = Thing::named(&world, "slow");
    slow.hold("create");
    world.apply(stack("slow"));
    slow.wait_for("create a");
    demo.annotate("runwarden.io/approve", wrong.name());
    wrong.wait_for("waits for a slot", |run| {
        run.text("/status/message").contains("at once")
    });

    let edited = demo.patch_spec(v("a"));
    demo.wait_for("has seen the edit", |seen| {
        seen["status"]["observedGeneration"] == edited["metadata"]["generation"]
    });
    slow.allow("create");

    run_in(&demo, "awaiting-confirmation", wrong.name());
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
}

#[test]
fn an_output_reaches_another_stack_with_its_type_and_is_never_evaluated() {
    let world = with_node(World::builder());
    let outputs = r#"
        output "subnets" { value = ["s-1", "$${upper(\"s\")}"] }
        output "text" { value = "[1]" }"#;
    world.apply(stack("net").with_spec(inline(&[("main.tf", outputs)])));
    let code = r#"
        variable "list" {}
        variable "as_hcl" {}
        variable "as_text" { type = string }
        variable "text" {}
        output "got" { value = [length(var.list), var.as_hcl[1], jsondecode(var.as_text)[0], var.text] }"#;
    let from = |name, key, hcl| json!({"name": name, "hcl": hcl, "valueFrom": {"stackOutput": {"name": "net", "key": key}}});
    let variables = json!({"variables": [
        from("list", "subnets", false),
        from("as_hcl", "subnets", true),
        from("as_text", "subnets", false),
        from("text", "text", false),
    ]});
    let app = world.apply(
        stack("app")
            .with_spec(inline(&[("main.tf", code)]))
            .with_spec(variables),
    );

    applied(&app, "");

    let got = world.object("ConfigMap", "app-outputs").get();
    assert_eq!(
        got.text("/data/got"),
        r#"[2,"${upper(\"s\")}","s-1","[1]"]"#
    );
}

#[test]
fn a_targeted_run_does_not_make_a_stack_ready_whose_full_plan_was_discarded() {
    let world = with_node(World::builder());
    let code = "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}";
    let demo = world.apply(
        stack("demo")
            .with_spec(inline(&[("main.tf", code)]))
            .with_spec(manual()),
    );
    let full = run_in(&demo, "awaiting-confirmation", "");
    demo.annotate("runwarden.io/discard", &*full);
    demo.wait_stalled("RunFailed");

    world.apply(run_by_hand("part", "demo").with_spec(json!({"targets": ["terraform_data.a"]})));
    run_in(&demo, "awaiting-confirmation", &full);
    demo.annotate("runwarden.io/approve", "part");

    assert_says(&demo.wait_stalled("NotApplied").message("Stalled"), &full);
    demo.annotate("runwarden.io/run", "1");
    demo.annotate(
        "runwarden.io/approve",
        &*run_in(&demo, "awaiting-confirmation", "part"),
    );
    assert_eq!(demo.wait_ready()["status"]["resources"], 2);
}

#[test]
fn a_backend_of_the_sources_type_keeps_the_sources_other_arguments() {
    let world = with_node(World::builder());
    let code = r#"
        terraform {
          backend "local" { workspace_dir = "/state/workspaces" }
        }
        output "ran" { value = true }"#;
    let in_blue = json!({"workspace": "blue"});
    let merged = stack("merged").with_spec(inline(&[("main.tf", code)]));
    let merged = world.apply(merged.with_spec(on_a_volume("default")).with_spec(in_blue));

    applied(&merged, "");

    let volume = world.node().claim(world.tenant.name(), "state");
    assert!(volume.join("workspaces/blue/terraform.tfstate").exists());
}

#[test]
fn a_variable_of_the_spec_wins_over_every_var_file() {
    let world = with_node(World::builder());
    let source = inline(&[
        (
            "main.tf",
            "variable \"size\" {}\nvariable \"v\" {}\noutput \"both\" { value = \"${var.size} ${var.v}\" }",
        ),
        ("prod.tfvars", "size = \"large\"\nv = \"from-file\""),
        ("zzzz.auto.tfvars", "v = \"from-last\""),
    ]);
    let env = json!({"env": [{"name": "TF_CLI_ARGS_plan", "value": "-var-file=prod.tfvars"}]});
    let demo = world.apply(
        stack("demo")
            .with_spec(source)
            .with_spec(env)
            .with_spec(v("from-spec")),
    );

    applied(&demo, "");

    let outputs = world.object("ConfigMap", "demo-outputs").get();
    assert_eq!(outputs.text("/data/both"), "large from-spec");
}

#[test]
fn a_reviewer_sees_a_failed_check_a_misspelled_variable_and_an_import() {
    let world = with_node(World::builder());
    let code = r#"
        variable "size" { default = 1 }
        check "large" {
          assert {
            condition     = var.size > 1
            error_message = "It is too small."
          }
        }
        import {
          to = terraform_data.x
          id = "x"
        }
        resource "terraform_data" "x" {}"#;
    let typo = json!({"variables": [{"name": "szie", "value": 2}], "applyMethod": "manual"});
    let demo = world.apply(
        stack("demo")
            .with_spec(inline(&[("main.tf", code)]))
            .with_spec(typo),
    );

    assert_says(
        &demo.wait_reason("AwaitingApproval").message("Ready"),
        "import 1",
    );
    for command in ["plan", "explain"] {
        let shown = world.runwarden(&[command, "demo"]).stdout;
        let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
        assert_says(&shown, "It is too small.");
        assert_says(&shown, "szie");
    }
}

#[test]
fn a_secret_that_is_not_text_is_refused_by_name() {
    let world = World::builder().stacks().start();
    world.apply(secret("keys", &[]).with(json!({"data": {"KEYSTORE": "/v8B"}})));

    let demo =
        world.apply(stack("demo").with_spec(json!({"envFrom": [{"secretRef": {"name": "keys"}}]})));

    let stalled = demo.wait_stalled("VariableMissing");
    assert_says(
        &stalled.message("Stalled"),
        "The key KEYSTORE of the Secret keys",
    );
}

#[test]
fn a_retry_of_a_persons_run_waits_for_the_approval_that_their_run_needed() {
    let world = with_node(World::builder());
    world.apply(Policy::answering("eager", json!({"action": "retry"})).steps(&["retry"]));
    let code = r#"resource "terraform_data" "x" { triggers_replace = file("/cloud/input") }"#;
    let input = world.node().cloud().join("input");
    std::fs::write(&input, "a").unwrap();
    let demo = stack("demo").with_spec(inline(&[("main.tf", code)]));
    let demo = world.apply(demo.with_policies("eager"));
    applied(&demo, "");

    std::fs::remove_file(&input).unwrap();
    world
        .apply(run_by_hand("theirs", "demo"))
        .wait_text("/status/phase", "failed");
    std::fs::write(&input, "b").unwrap();

    let waiting = demo.wait_reason("AwaitingApproval");
    assert_eq!(waiting.text("/status/run/trigger"), "retry");
}

#[test]
fn a_state_has_not_been_applied_just_because_a_plan_has_created_it() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo").with_spec(manual()));
    let ever_applied = |run: &str| {
        eventually("the review is recorded", || {
            let review = decisions(&world, &demo).into_iter().find(|it| {
                it["input"]["step"] == "review" && it["input"]["runs"]["head"]["id"] == run
            })?;
            Some(review["input"]["state"]["everApplied"].clone())
        })
    };
    let first = run_in(&demo, "awaiting-confirmation", "");
    assert_eq!(ever_applied(&first), false);

    demo.annotate("runwarden.io/approve", &*first);
    applied(&demo, "");
    demo.patch_spec(v("b"));

    assert_eq!(
        ever_applied(&run_in(&demo, "awaiting-confirmation", &first)),
        true
    );
}

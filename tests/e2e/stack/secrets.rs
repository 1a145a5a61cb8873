//! A Secret's value, and what is derived from it, stays in Secrets.

use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::stack_common::*;

/// A Stack of this code, whose variable `s` is this value from a Secret.
fn given(world: &World, value: &str, code: &str) -> Object {
    world.apply(secret("given", &[("s", value)]));
    let code = format!("variable \"s\" {{}}\n{code}");
    let variables = json!({"variables": [from_secret("s", "given", "s")]});
    world.apply(
        stack("demo")
            .with_spec(inline(&[("main.tf", &code)]))
            .with_spec(variables),
    )
}

/// Searches all that is not a Secret, once the Stack's decisions have been recorded.
#[track_caller]
fn assert_nowhere(world: &World, values: &[&str]) {
    let demo = world.object("Stack", "demo");
    let last = demo.get().text("/status/lastDecision/time").to_owned();
    (world.object("ConfigMap", "demo-stack-decisions"))
        .wait_for("has the last decision", |it| it.to_string().contains(&last));
    let kinds = ["Stack", "Run", "Event", "ConfigMap", "Job"].into_iter();
    let objects = kinds
        .flat_map(|kind| world.tenant.list(kind))
        .map(|object| object.to_string());
    let logs = world.node().pods().into_iter().map(|pod| pod.logs());
    for text in objects.chain(logs).chain([world.operator.log()]) {
        for value in values {
            assert!(!text.contains(value), "{value} is in: {text}");
        }
    }
}

#[test]
fn a_value_that_the_engine_would_wrap_shows_nowhere() {
    let world = with_node(World::builder());
    let code = r#"
        variable "auth" {
          validation {
            condition     = startswith(var.auth, "Token ")
            error_message = "The authorization header must begin with Token, but it is ${nonsensitive(sensitive(var.auth))}"
          }
        }"#;
    world.apply(secret(
        "auth",
        &[(
            "header",
            "Bearer wrapCANARY6666aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        )],
    ));
    let variables = json!({"variables": [from_secret("auth", "auth", "header")]});
    let demo = world.apply(
        stack("demo")
            .with_spec(inline(&[("main.tf", code)]))
            .with_spec(variables),
    );

    run_in(&demo, "failed", "");

    assert_says(&demo.get().message("Ready"), "must begin with Token");
    assert_nowhere(&world, &["wrapCANARY"]);
}

#[test]
fn a_field_or_an_encoding_of_a_value_shows_nowhere() {
    let world = with_node(World::builder());
    let code = r#"
        locals { password = jsondecode(var.s).password }
        resource "terraform_data" "copy" { input = strrev(local.password) }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo ${terraform_data.copy.output}; exit 1" }
        }
        resource "terraform_data" "y" {
          provisioner "local-exec" { command = "echo ${local.password} ${md5(local.password)}; exit 1" }
        }"#;
    let demo = given(
        &world,
        r#"{"user": "app", "password": "fieldCANARY"}"#,
        code,
    );

    run_in(&demo, "failed", "");

    assert_nowhere(
        &world,
        &[
            "fieldCANARY",
            "YRANACdleif",
            "ea898b05402afbabe3e9413d227273fd",
        ],
    );
}

#[test]
fn a_value_that_is_an_instance_key_still_works_and_reaches_no_policy() {
    let world = with_node(World::builder());
    let code = r#"
        locals { keys = toset([var.s, strrev(var.s), "plain"]) }
        resource "terraform_data" "x" { for_each = local.keys }"#;
    let demo = given(&world, "keyCANARY", code);

    let first = applied(&demo, "");
    assert_eq!(demo.get()["status"]["resources"], 3);
    let without = "variable \"s\" {}\nresource \"terraform_data\" \"plain\" {}";
    demo.patch_spec(inline(&[("main.tf", without)]));
    applied(&demo, &first);

    assert_nowhere(&world, &["keyCANARY", "YRANACyek"]);
    assert_says(
        &world
            .object("ConfigMap", "demo-stack-decisions")
            .get()
            .to_string(),
        r#"[\\\"plain"#,
    );
}

#[test]
fn an_output_that_holds_a_value_or_is_derived_from_it_goes_to_the_secret() {
    let world = with_node(World::builder());
    let code = r#"
        resource "terraform_data" "copy" { input = strrev(var.s) }
        output "url" { value = "db://app:${var.s}@host" }
        output "derived" { value = substr(var.s, 3, 6) }
        output "copied" { value = terraform_data.copy.output }
        output "id" { value = terraform_data.copy.id }"#;
    let demo = given(&world, "outCANARY", code);

    applied(&demo, "");

    let secret = world.object("Secret", "demo-outputs").get();
    let values = ["url", "derived", "copied"].map(|key| secret.secret(key).unwrap_or_default());
    assert_eq!(values, ["db://app:outCANARY@host", "CANARY", "YRANACtuo"]);
    assert_ne!(
        world
            .object("ConfigMap", "demo-outputs")
            .get()
            .text("/data/id"),
        ""
    );
    assert_nowhere(&world, &["CANARY", "YRANAC"]);
}

#[test]
fn a_password_that_an_apply_makes_and_prints_is_in_no_log() {
    let world = with_node(World::builder());
    let code = r#"
        resource "random_password" "db" {
          length  = 20
          special = false
        }
        resource "local_sensitive_file" "db" {
          filename = "/cloud/password"
          content  = random_password.db.result
        }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo it is $(cat ${local_sensitive_file.db.filename})" }
        }"#;
    let demo = world.apply(stack("demo").with_spec(inline(&[("main.tf", code)])));

    let run = applied(&demo, "");

    assert_nowhere(
        &world,
        &[&Thing::named(&world, "password").content().unwrap()],
    );
    assert_says(&report(&world, &run, "apply", "log"), "it is [redacted]");
}

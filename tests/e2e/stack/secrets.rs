//! A Secret's value, and what is derived from it, stays in Secrets.

use runwarden_tests::prelude::*;

use crate::common::{assert_says, never_retry, request_run};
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

#[test]
fn secrets_stay_in_secrets_and_an_idle_stack_writes_nothing() {
    let world = with_node(World::builder());
    world.apply(secret(
        "keys",
        &[("password", "canary-1"), ("TOKEN", "canary-2")],
    ));
    let code = r#"variable "password" { sensitive = true }
variable "tags" { type = map(list(number)) }
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "echo the token is $TOKEN" }
}
output "nested" {
  value     = { inner = var.password }
  sensitive = true
}
output "tags" { value = var.tags }
"#;
    let demo = world.apply(stack("demo").with_spec(json!({
        "source": {"inline": {"main.tf": code}},
        "envFrom": [{"secretRef": {"name": "keys"}}],
        "variables": [
            {"name": "password", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "password"}}},
            {"name": "tags", "value": {"${a}": [1, 2], "b$${c}%%{d}": []}},
        ],
    })));
    let run = run_in(&demo, "succeeded", "");
    demo.wait_ready();

    let tags = r#"{"${a}":[1,2],"b$${c}%%{d}":[]}"#;
    let (public, private) = (
        world.object("ConfigMap", "demo-outputs"),
        world.object("Secret", "demo-outputs"),
    );
    assert_eq!(
        private.get().secret("nested").unwrap(),
        r#"{"inner":"canary-1"}"#
    );
    assert_eq!(public.get().text("/data/tags"), tags);
    assert_says(
        &report(&world, &run, "apply", "log"),
        "the token is [redacted]",
    );
    let mut shown = world
        .kubectl(&[
            "get",
            "stacks,runs,jobs,pods,events,configmaps",
            "-o",
            "yaml",
        ])
        .success();
    shown.extend(world.node().pods().iter().map(|pod| pod.logs()));
    assert!(!(shown + &world.operator.log()).contains("canary"));

    let kept = demo.get().text("/status/kept/Secret~1keys").to_owned();
    world.apply(secret(
        "keys",
        &[("password", "canary-1"), ("TOKEN", "rotated")],
    ));
    demo.wait_for("keeps the new credentials", |seen| {
        seen.text("/status/kept/Secret~1keys") != kept
    });
    world.object("Secret", &kept).wait_gone();
    let writes = || {
        let mut writes = world.operator_writes();
        writes.retain(|write| !write.contains(world.platform.name()));
        writes
    };
    world.operator.terminate();
    let before = writes().len();
    world.operator.restart();
    public.delete();
    public.wait_text("/data/tags", tags);
    eventually("that write is in the audit log", || writes().len() > before);
    world.operator.terminate();

    let writes = &writes()[before..];
    assert!(
        writes.len() == 1 && writes[0].contains("/configmaps"),
        "{writes:?}"
    );
    assert_eq!(world.tenant.list("Run").len(), 1);
}

#[test]
fn a_secret_that_only_the_state_holds_is_kept_out_of_an_applys_error_and_the_next_log() {
    let world = with_node(World::builder());
    let code = r#"resource "terraform_data" "seed" {}
locals { password = "canary-${terraform_data.seed.id}" }
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "echo refused ${local.password}; exit 1" }
}
output "password" {
  value     = local.password
  sensitive = true
}
"#;
    world.apply(never_retry());
    let source = json!({"source": {"inline": {"main.tf": code}}});
    let demo = world.apply(stack("demo").with_policies("never").with_spec(source));

    let first = run_in(&demo, "failed", "");
    request_run(&demo, "again");
    let second = world.object("Run", &run_in(&demo, "failed", &first)).get();

    let pod = second.text("/status/apply/pod/name");
    let mut pods = world.node().pods().into_iter();
    let log = pods.find(|it| it.manifest().name() == pod).unwrap().logs();
    let first = world.object("Run", &first).get();
    let shown = [first.text("/status/message"), &log];
    assert_eq!(shown.map(|text| text.contains("canary")), [false; 2]);
    assert_says(&log, "refused [redacted]");
}

//! Secret variables are marked sensitive, and modules that were not written for that still work.

use runwarden_sdk::Engine;
use runwarden_sdk::Operation::Apply;
use runwarden_tests::block_on;
use runwarden_tests::tools::provider_mirror;

use super::local;
use crate::bench::{fails, listed, read};

both!(
    a_replacement_that_a_new_mark_may_have_caused_needs_a_person,
    only_the_variable_that_cannot_be_marked_loses_its_mark,
    a_modules_own_message_shows_nothing_that_is_derived_from_a_secret,
    a_secret_that_a_failing_apply_has_made_is_in_neither_log_nor_error,
);

fn only_the_variable_that_cannot_be_marked_loses_its_mark(engine: Engine) {
    let module = r#"
        variable "names" {}
        variable "password" {}
        module "users" {
          source = "./users"
          names  = split(",", strrev(var.names))
        }
        output "hash" { value = md5(var.password) }
        output "plain" { value = "text" }"#;
    let mut bench = local(engine, module);
    let users =
        "variable \"names\" {}\nresource \"terraform_data\" \"x\" { for_each = toset(var.names) }";
    bench.file("users/main.tf", users);
    bench.file(
        "more.tf.json",
        r#"{"output": {"length": {"value": "${sha1(var.password)}"}}}"#,
    );
    bench.set("names", "yranac").sensitive = true;
    bench.set("undeclared", "unused").sensitive = true;
    bench.env.insert("TF_VAR_password", "hunter2".into());
    bench.setup.secrets = vec!["hunter2".into()];

    let plan = bench.changes(Apply);
    let step = bench.step(Some(&plan)).unwrap();
    block_on(step.engine.apply()).unwrap();

    assert_eq!(
        listed(&plan),
        [r#"create module.users.terraform_data.x["[redacted]"]"#]
    );
    assert!(!(plan.text + &step.console.tail()).contains("canary"));
    let outputs = step.state().outputs;
    assert_eq!(
        ["hash", "length", "plain"].map(|name| outputs[name].sensitive),
        [true, true, false]
    );
}

fn a_modules_own_message_shows_nothing_that_is_derived_from_a_secret(engine: Engine) {
    let module = r#"
        variable "key" {
          validation {
            condition     = var.key == "right"
            error_message = "It is ${strrev(var.key)}."
          }
        }"#;
    let mut bench = local(engine, module);
    bench.set("key", "yranac").sensitive = true;

    let error = fails(bench.plan(Apply), "Invalid value for variable");

    assert!(!error.to_string().contains("canary"), "{error}");
}

fn a_secret_that_a_failing_apply_has_made_is_in_neither_log_nor_error(engine: Engine) {
    let module = r#"
        resource "random_password" "db" {
          length  = 20
          special = false
        }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo ${nonsensitive(random_password.db.result)} | tee VOLUME/made; exit 1" }
        }"#;
    let mut bench = local(engine, module);
    bench.env.insert(
        "TF_CLI_CONFIG_FILE",
        provider_mirror().display().to_string(),
    );
    let step = bench.step(Some(&bench.changes(Apply))).unwrap();

    let error = fails(block_on(step.engine.apply()), "[redacted]");

    let password = read(bench.volume("made"));
    assert!(!(error.to_string() + &step.console.tail()).contains(password.trim()));
}

fn a_replacement_that_a_new_mark_may_have_caused_needs_a_person(engine: Engine) {
    let module = r#"
        variable "password" {}
        resource "terraform_data" "setting" { input = var.password }
        resource "terraform_data" "server" {
          lifecycle { replace_triggered_by = [terraform_data.setting] }
        }"#;
    let mut bench = local(engine, module);
    bench.set("password", "hunter2");
    bench.run(Apply);

    bench.set("password", "hunter2").sensitive = true;
    assert!(bench.changes(Apply).summary.needs_person.is_some());
    bench.set("password", "rotated").sensitive = true;
    assert_eq!(bench.changes(Apply).summary.needs_person, None);
}

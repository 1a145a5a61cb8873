//! How the real engines' errors are classified.

use runwarden::runner::engine::Backend;
use runwarden_sdk::Engine::{self, OpenTofu, Terraform};
use runwarden_sdk::ErrorClass::{self, Configuration, Network, Unknown};
use runwarden_sdk::Operation::Apply;
use serde_json::json;

use crate::bench::Bench;

/// Modules that fail. Each holds words that would suggest another class.
const MISTAKES: &[(ErrorClass, &str)] = &[
    (
        Configuration,
        "resource \"terraform_data\" \"quota\" {\n input = \"throttled\n}",
    ),
    (
        Configuration,
        r#"resource "terraform_data" "quota" { hrad = "connection refused" }"#,
    ),
    (
        Configuration,
        r#"resource "terraform_data" "quota" { input = terraform_data.throttled.id }
        resource "terraform_data" "throttled" { input = terraform_data.quota.id }"#,
    ),
    (
        Configuration,
        r#"variable "quota" {
          default = "too many requests"
          validation {
            condition     = var.quota == "x"
            error_message = "The quota exceeded what the team may have."
          }
        }"#,
    ),
    (
        Configuration,
        r#"resource "terraform_data" "a" {
          lifecycle {
            precondition {
              condition     = path.module == "x"
              error_message = "Access denied outside x."
            }
          }
        }"#,
    ),
    (Configuration, r#"variable "rate_limit" {}"#),
    (Configuration, r#"module "a" { source = "./forbidden" }"#),
    (
        Configuration,
        r#"output "a" { value = file("quota exceeded.txt") }"#,
    ),
    (
        Network,
        r#"resource "terraform_data" "deletion_protection" {
          provisioner "local-exec" {
            command = "true 'rate exceeded'; echo 'Warning: slow'; echo; echo 'Error: connection refused'; exit 1"
          }
        }"#,
    ),
    (
        Unknown,
        r#"resource "terraform_data" "quota" {
          provisioner "local-exec" { command = "true connection refused; exit 1" }
        }"#,
    ),
];

#[test]
fn opentofus_errors_are_classed_by_what_went_wrong() {
    errors_are_classed_by_what_went_wrong(OpenTofu);
}

#[test]
fn terraforms_errors_are_classed_by_what_went_wrong() {
    errors_are_classed_by_what_went_wrong(Terraform);
}

fn errors_are_classed_by_what_went_wrong(engine: Engine) {
    for (class, module) in MISTAKES {
        let mut bench = Bench::new(engine);
        bench.file("main.tf", module);
        bench.setup.backend = Backend::Terraform {
            kind: "local".into(),
            config: [("path".into(), json!(bench.volume("state")))].into(),
        };
        let applied = (bench.plan(Apply)).and_then(|planned| bench.apply(&planned.unwrap()));
        let error = applied.err().expect(module);
        assert_eq!(error.fact.class, *class, "{error}");
    }
}

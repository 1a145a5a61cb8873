//! Names and values at the edges of what Kubernetes stores.

use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::stack_common::*;

fn reading(name: &str, producer: &str, key: &str) -> Json {
    let from = json!({"stackOutput": {"name": producer, "key": key}});
    stack(name).with_spec(json!({"variables": [{"name": "v", "valueFrom": from}]}))
}

/// Waits for the end of the first run, or for a stall, and returns the Stack if it is ready.
#[track_caller]
fn ready_at_last(stack: &Object) -> Json {
    let seen = at_rest(stack);
    assert_ready(&seen);
    seen
}

#[test]
fn a_stack_with_the_longest_name_publishes_outputs_that_another_reads() {
    let world = with_node(World::builder());
    let name = "n".repeat(253);
    let code = inline(&[("main.tf", r#"output "o" { value = "far" }"#)]);

    ready_at_last(&world.apply(stack(&name).with_spec(code)));
    applied(&world.apply(reading("reader", &name, "o")), "");

    assert_eq!(Thing::named(&world, "reader").content().unwrap(), "far");
}

#[test]
fn outputs_that_are_too_large_are_named_and_the_rest_are_published() {
    let world = with_node(World::builder());
    let code = r#"variable "v" { default = 5000000 }
output "small" { value = "s" }
output "large" { value = format("%${var.v}s", "l") }
output "key" {
  value     = "canary"
  sensitive = true
}
output "bundle" { value = format("%${var.v / 4}s", "b") }"#;
    let demo = world.apply(stack("demo").with_spec(inline(&[("main.tf", code)])));
    let outputs = |kind| world.object(kind, "demo-outputs").get();

    let seen = ready_at_last(&demo);

    assert_eq!(outputs("ConfigMap")["data"], json!({"small": "s"}));
    assert_eq!(outputs("Secret").secret("key").unwrap(), "canary");
    assert_eq!(seen.reason("OutputsComplete"), "OutputsTooLarge");
    assert_says(&seen.message("OutputsComplete"), "large, bundle");
    let story = world.runwarden(&["explain", "demo"]).success();
    assert_says(&story, "bundle");
    let reader = world.apply(reading("reader", "demo", "large"));
    let waiting = reader.wait_reason("OutputMissing");
    assert_says(&waiting.message("Ready"), "too large");

    demo.patch_spec(v("4"));
    applied(&reader, "");
    demo.wait_for("has all its outputs", |it| {
        it.reason("OutputsComplete").is_empty()
    });
    assert_eq!(outputs("ConfigMap")["data"]["bundle"], "b");
}

#[test]
fn a_variable_can_be_null() {
    let world = with_node(World::builder());
    let code = "variable \"v\" { default = \"a\" }\nvariable \"w\" {}\n\
        output \"o\" { value = var.v == null && var.w == \"w\" }";
    let mut manifest = stack("demo").with_spec(inline(&[("main.tf", code)]));
    world.apply(config_map("values", &[("w", "w")]));
    let from = json!({"configMapKeyRef": {"name": "values", "key": "w"}});
    manifest.0["spec"]["variables"] = json!([
        {"name": "v", "value": null},
        {"name": "w", "value": null, "valueFrom": from},
    ]);

    ready_at_last(&world.apply(manifest));

    let outputs = world.object("ConfigMap", "demo-outputs").get();
    assert_eq!(outputs["data"]["o"], "true");
}

//! What a policy is told of a failed run, from the engine's output to the decision record.

use runwarden_tests::prelude::*;

use crate::common::*;
use crate::stack_common::{stack, with_node};

/// Long enough that an engine wraps it, wherever on the line it begins.
const SENTENCE: &str = "The Service Looked At This Request For A Good While, And Then Found That It \
    Had No Wish To Carry It Out, For Reasons That It Keeps To Itself";

variants! {
    twelve_errors_arrive_from_a_structured_log: twelve_errors_arrive_from_hcp(true);
    twelve_errors_arrive_from_a_plain_log: twelve_errors_arrive_from_hcp(false);
}

fn twelve_errors_arrive_from_hcp(structured: bool) -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    let settings = json!({"structured-run-output-enabled": structured});
    world.hcp.update_workspace("demo", settings)?;
    let errors = (0..12).map(|number| format!("It failed\n{}", message(number)));
    let errors = Vec::from_iter(errors).join("\n\nError: ");
    world
        .hcp
        .script("demo", [Script::default().fail(Phase::Apply, &errors)]);

    request_run(&demo, "1");

    assert_all_arrived(&error_told(&world, &demo), 12);
    demo.wait_stalled("RunFailed");
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}

#[test]
fn twelve_errors_arrive_from_a_stack() {
    let world = with_node(World::builder());
    let demo = world.apply(failing(12));

    let error = error_told(&world, &demo);

    assert_all_arrived(&error, 12);
    assert_says(
        error.text("/diagnostics/0/address"),
        "terraform_data.quota[",
    );
    demo.wait_stalled("RunFailed");
    assert_eq!(world.tenant.list("Run").len(), 1);
}

#[test]
fn a_flood_of_errors_is_cut_and_says_so() {
    let world = with_node(World::builder());
    let demo = world.apply(failing(60));

    let error = error_told(&world, &demo);

    assert_eq!(error["truncated"], true);
    assert_eq!(error["diagnostics"].as_array().map(Vec::len), Some(40));
    assert!(demo.get()["status"].to_string().len() < 32 << 10);
}

fn message(number: impl std::fmt::Display) -> String {
    format!("api error AccessDenied: {SENTENCE}. {SENTENCE} (number {number}).")
}

/// A Stack with so many resources, each of which fails.
fn failing(count: usize) -> Json {
    let module = format!(
        r#"resource "terraform_data" "quota" {{
          count = {count}
          provisioner "local-exec" {{
            command     = "echo \"$SAID\"; exit 1"
            environment = {{ SAID = "{}" }}
          }}
        }}"#,
        message("${count.index}")
    );
    stack("demo").with_spec(json!({"source": {"inline": {"main.tf": module}}}))
}

/// The error in the input of the `retry` step.
#[track_caller]
fn error_told(world: &World, object: &Object) -> Json {
    object.wait_for("has a failed run", |seen| {
        seen.text("/status/run/phase") == "failed"
    });
    let decision = eventually("the retry step is on record", || {
        let mut all = decisions(world, object).into_iter();
        all.find(|decision| decision["input"]["step"] == "retry")
    });
    Json(decision["input"]["runs"]["tracked"]["error"].clone())
}

#[track_caller]
fn assert_all_arrived(error: &Json, count: usize) {
    let diagnostics = error["diagnostics"].as_array().cloned().unwrap_or_default();
    for message in (0..count).map(message) {
        assert_says(error.text("/text"), &message);
        let has_it = |it: &&serde_json::Value| it["detail"].to_string().contains(&message);
        assert_eq!(diagnostics.iter().filter(has_it).count(), 1, "{message}");
    }
    assert_eq!(diagnostics.len(), count);
    assert_eq!(
        (error.text("/class"), &error["truncated"]),
        ("auth", &json!(false))
    );
}

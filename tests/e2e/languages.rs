//! The example policy in each language, held to one set of test files.

use std::fs;
use std::path::Path;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{guest_builder, repo_path, require, run};

use crate::authoring::policy;
use crate::common::PATIENT_RETRY;

#[test]
fn the_rust_example_passes_the_tests() -> Result<()> {
    behaves_as_patient_retry(&repo_path(PATIENT_RETRY))
}

#[test]
fn the_go_twin_passes_the_same_tests() -> Result<()> {
    require(&["go"]);
    behaves_as_patient_retry(&repo_path("examples/policies/patient-retry-go"))
}

#[test]
fn the_assemblyscript_twin_passes_the_same_tests() -> Result<()> {
    require(&["npm"]);
    let project = repo_path("examples/policies/patient-retry-assemblyscript");
    let mut npm = guest_builder("npm");
    npm.args(["ci", "--no-audit", "--no-fund", "--no-update-notifier"]);
    run(npm.current_dir(&project)).success();
    behaves_as_patient_retry(&project)
}

/// Everything goes through the packed ConfigMap, so the module is also shown to fit one.
fn behaves_as_patient_retry(project: &Path) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let packed = policy(project, &["pack"], "").success();
    fs::write(dir.path().join("packed.yaml"), packed)?;

    let tests = repo_path(PATIENT_RETRY).join("tests");
    let args = ["test", tests.to_str().unwrap(), "--policy", "packed.yaml"];
    policy(dir.path(), &args, "").success();

    let wrong_settings = [
        json!({"limit": 1}),
        json!({"limit": -1, "delay": "1m"}),
        json!({"limit": 1, "delay": "soon"}),
        json!({"limit": 1, "delay": "1m", "jitter": true}),
    ];
    let inputs = wrong_settings.map(|settings| json!({"step": "validate", "settings": settings}));
    let lines = inputs.iter().cloned().chain([large_plan()]);
    let lines: String = lines.map(|input| format!("{input}\n")).collect();
    let every_step = dir.path().join("every-step.yaml");
    fs::write(&every_step, "settings: {limit: 1, delay: 1m}")?;
    let packed = policy(
        project,
        &["pack", "--config", every_step.to_str().unwrap()],
        "",
    )
    .success();
    fs::write(dir.path().join("packed.yaml"), packed)?;
    let answers = policy(dir.path(), &["eval", "--lines", "packed.yaml"], &lines).success();
    let action = |line| {
        Json(serde_json::from_str(line).unwrap())
            .text("/action")
            .to_owned()
    };
    let actions: Vec<_> = answers.lines().map(action).collect();
    assert_eq!(actions, ["reject", "reject", "reject", "reject", "pass"]);
    Ok(())
}

/// The largest plan that a policy is shown, which it must get through within the default limits.
fn large_plan() -> serde_json::Value {
    let change = |number| {
        json!({
            "address": format!("module.network.aws_security_group_rule.rule[\"r{number}\"]"),
            "type": "aws_security_group_rule",
            "action": "update",
            "attributes": ["cidr_blocks", "tags.Name"],
        })
    };
    json!({"step": "review", "plan": {"changes": (0..10_000).map(change).collect::<Vec<_>>()}})
}

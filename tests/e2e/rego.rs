//! Policies in Rego: in a cluster, offline, and beside OPA.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, repo_path, run, tool};
use tempfile::tempdir;

use crate::common::*;

const COOKBOOK: &str = "examples/cookbook";

fn policy(folder: impl AsRef<std::path::Path>, args: &str) -> Output {
    offline_policy(folder, &Vec::from_iter(args.split(' ')), "")
}

/// A recipe of the cookbook, as `policy pack` prints it.
pub fn recipe(name: &str) -> Json {
    let packed = policy(repo_path(COOKBOOK), &format!("pack {name}")).success();
    Json::from_yaml(&packed).remove(0)
}

#[test]
fn each_recipe_passes_its_tests_and_is_in_the_manual() -> Result<()> {
    let manual = fs::read_to_string(repo_path("docs/guides/cookbook.md"))?;
    let recipes = Vec::from_iter(fs::read_dir(repo_path(COOKBOOK))?.flatten());
    assert_eq!(recipes.len(), 15);
    let tested = policy(repo_path(COOKBOOK), "test . -o json").success();
    for recipe in recipes {
        let name = recipe.file_name().display().to_string();
        assert_says(&tested, &format!("{name}/tests/"));
        assert_says(&manual, &format!("{COOKBOOK}/{name})"));
    }
    let first = fs::read_to_string(repo_path(COOKBOOK).join("retry-by-count/policy.rego"))?;
    assert_says(&fs::read_to_string(repo_path("README.md"))?, &first);
    Ok(())
}

#[test]
fn a_config_map_retries_by_class_until_its_budget_is_spent_as_its_offline_test_does() -> Result<()>
{
    let world = World::start();
    let quick = json!({"data": {"policy.yaml": "{steps: [retry], settings: {delay: 1s}}"}});
    world.apply(recipe("retry-by-count").with(quick));
    let manifest = automatic("demo", "retain").with_policies("retry-by-count");
    let demo = ready(&world, manifest);
    let (network, throttled) = ("connection refused", "Rate exceeded");
    let errors = [network, throttled, network, network, network];
    let scripts = errors.map(|error| Script::default().fail(Phase::Plan, error));
    world.hcp.script("demo", scripts);

    request_run(&demo, "1");
    let stalled = demo.wait_stalled("RunFailed");
    world.settle();

    let offline = policy(repo_path(COOKBOOK), "test retry-by-count -o json").success();
    let offline = Json(serde_json::from_str(&offline)?);
    let end = Json(offline.items("/tests").last().unwrap()["end"].clone());
    assert_eq!(end.items("/runs").len(), 4);
    assert_eq!(runs_of(&world, &demo).len(), 4);
    for message in [&stalled.message("Stalled"), end.text("/message")] {
        assert_says(message, "no retry is left for network errors");
    }
    Ok(())
}

#[test]
fn a_new_project_is_tested_searched_and_packed_with_no_compiler() -> Result<()> {
    let dir = tempdir()?;
    policy(&dir, "new --rego mine").success();
    let project = dir.path().join("mine");
    policy(&project, "test").success();
    policy(&project, "simulate --lifecycles=30").success();
    let packed = policy(&project, "pack").success();
    let manifest = Json::from_yaml(&packed).remove(0);
    let rego = fs::read_to_string(project.join("policy.rego"))?;
    assert_eq!(manifest.text("/data/policy.rego"), rego);

    let line = rego.lines().count() + 1;
    fs::write(project.join("policy.rego"), rego + "x := http.send({})\n")?;
    let refused = policy(&project, "pack");
    assert_eq!(refused.stdout, "");
    assert_says(
        &refused.stderr,
        &format!("policy.rego:{line}:6: the built-in"),
    );
    Ok(())
}

#[test]
fn a_plan_file_is_reviewed_by_eval_and_by_a_case() -> Result<()> {
    let dir = tempdir()?;
    let rego = r#"package main
        deny contains input.variables.v.value if input.resource_changes[0].change.after.open"#;
    let plan = json!({
        "format_version": "1.2",
        "variables": {"v": {"value": "it is open"}},
        "resource_changes": [
            {"address": "a.b", "type": "a", "change": {"actions": ["create"], "after": {"open": true}}},
        ],
    });
    let case = "cases: [{name: a, step: review, planFile: ../plan.json, expect: hold}]";
    fs::create_dir(dir.path().join("tests"))?;
    for (file, text) in [
        ("policy.rego", rego),
        ("plan.json", &plan.to_string()),
        ("state.json", r#"{"version": 4}"#),
        ("shown.json", r#"{"format_version": "1.0", "values": {}}"#),
        ("tests/plan.yaml", case),
    ] {
        fs::write(dir.path().join(file), text)?;
    }

    let answer = policy(&dir, "eval --plan plan.json").success();
    assert_says(&answer, r#"{"action":"hold","reason":"it is open""#);
    policy(&dir, "test").success();
    let refused = exits(2, policy(&dir, "eval --plan state.json"));
    assert_says(&refused, "state.json: this is not a plan's JSON");
    let refused = exits(2, policy(&dir, "eval --plan shown.json"));
    assert_says(&refused, "shown.json: this is a state's JSON");

    fs::write(dir.path().join("policy.yaml"), "mode: shadow")?;
    assert_says(
        &policy(&dir, "pack policy.rego --name a").success(),
        "mode: shadow",
    );
    Ok(())
}

/// A unit test shows that each of these expressions is true in our engine.
#[test]
fn opa_agrees_with_the_table_of_expressions() -> Result<()> {
    let table = fs::read_to_string(repo_path("host/src/policy/rego/testdata/true_in_opa.txt"))?;
    let rules = table.lines();
    let rules = rules.map(|it| format!("wrong contains {} if count([1 | {it}]) == 0\n", json!(it)));
    let dir = tempdir()?;
    let module = format!("package table\n{}", String::from_iter(rules));
    fs::write(dir.path().join("table.rego"), module)?;
    // Only `opa run` and `opa version --check` look for updates.
    let query = ["eval", "-f", "raw", "-d", "table.rego", "data.table.wrong"];
    let wrong = run(tool("opa").args(query).current_dir(&dir)).success();
    assert_eq!(wrong.trim(), "[]");
    Ok(())
}

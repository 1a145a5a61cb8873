//! The stock policies: built in and as WebAssembly.

mod inputs;

use std::collections::BTreeSet;

use runwarden_tests::tools::{repo_path, stock_module};
use serde_json::Value;

use crate::common::offline_policy;

const INPUTS: u64 = 1000;

fn policy(arguments: &[&str], input: &str) -> String {
    offline_policy(repo_path(""), arguments, input).success()
}

fn lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}

fn stock() -> Vec<(String, Value)> {
    let listed = lines(&policy(&["list", "-o", "json"], ""));
    assert_eq!(listed.len(), 14);
    let named = |it: Value| (it["name"].as_str().unwrap().to_owned(), it["steps"].clone());
    listed.into_iter().map(named).collect()
}

fn module(name: &str) -> String {
    stock_module(name).display().to_string()
}

/// Unlike its twin, a module gets only the details of a plan that its `policy.yaml` asks for.
fn project(name: &str) -> tempfile::TempDir {
    let include = match name {
        "allowed-modules" => "configuration",
        "cost-limit" => "{reports: [cost]}",
        "required-tags" => "values",
        _ => "",
    };
    let dir = tempfile::tempdir().unwrap();
    std::fs::copy(module(name), dir.path().join("policy.wasm")).unwrap();
    let config = format!("include: [{include}]");
    std::fs::write(dir.path().join("policy.yaml"), config).unwrap();
    dir
}

#[test]
fn each_module_answers_as_its_built_in_twin_does() {
    for (name, steps) in stock() {
        let inputs: Vec<_> = (0..INPUTS)
            .map(|seed| inputs::random(&name, &steps, seed))
            .collect();
        let text: String = inputs.iter().map(|input| format!("{input}\n")).collect();
        let ask = |code: &str| lines(&policy(&["eval", "--lines", code], &text));
        let project = project(&name);
        let native = ask(&format!("builtin:{name}"));
        let wasm = ask(&project.path().display().to_string());

        assert_eq!([native.len(), wasm.len()], [inputs.len(); 2]);
        let mut actions = BTreeSet::new();
        for ((input, native), wasm) in inputs.iter().zip(&native).zip(&wasm) {
            // Only the built-in twin is known to need no details of a destroy or a refresh.
            let is_unread = ["needs the plan's details", "it blocks the deletion"]
                .iter()
                .any(|why| wasm["reason"].to_string().contains(why));
            let operation = input["runs"]["head"]["operation"].as_str();
            let is_exempt = is_unread && native["action"] == "pass";
            if !(is_exempt && matches!(operation, Some("destroy" | "refresh"))) {
                assert_eq!(native, wasm, "{name} on {input}");
            }
            let listed = steps.as_array().unwrap().contains(&input["step"]);
            assert!(listed || native["action"] == "pass", "{name} on {input}");
            actions.insert(native["action"].as_str().unwrap());
        }
        let actions = actions.into_iter().collect::<Vec<_>>().join(" ");
        assert_eq!(actions, inputs::every_action(&name), "{name}");
    }
}

#[test]
fn the_scenario_files_pass_and_cover_each() {
    for (name, _) in stock() {
        assert!(repo_path(format!("policies/tests/{name}.yaml")).is_file());
    }
    policy(&["test", "policies/tests"], "");
}

#[test]
fn each_module_fits_a_config_map() {
    for (name, _) in stock() {
        let size = std::fs::metadata(module(&name)).unwrap().len();
        assert!(size < 1024 * 1024, "{name} has {size} bytes");
    }
}

#[test]
fn the_manual_has_a_section_for_each() {
    let manual = std::fs::read_to_string(repo_path("docs/reference/stock-policies.md")).unwrap();
    for (name, _) in stock() {
        assert!(manual.contains(&format!("\n## `{name}`\n")), "{name}");
    }
}

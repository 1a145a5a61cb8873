//! `runwarden policy test`, `simulate` and `replay`, as a policy's author uses them.

mod fidelity;

use std::fs;
use std::path::Path;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{self, Output, build_guest, repo_path};
use tempfile::{TempDir, tempdir};

use crate::common::*;

const PLANTED: &str = "tests/fixtures/planted";

const TESTS: &str = "\
cases:
  - name: throttling is retried
    step: retry
    given: {runs: {tracked: {error: {class: throttled}}}}
    expect: {action: retry, after: 1m}
scenarios:
  - name: a <throttled> destroy is retried
    outcomes: [{fail: throttled}]
    timeline: [delete]
    expect: {runs: [{}, {after: 1m}], status: Gone}
";

/// A project with the module that `source` builds, and these files.
fn project(source: &str, files: &[(&str, &str)]) -> Result<TempDir> {
    let dir = tempdir()?;
    fs::create_dir(dir.path().join("tests"))?;
    fs::write(dir.path().join("policy.wasm"), build_guest(source))?;
    fs::copy(
        repo_path(source).join("policy.yaml"),
        dir.path().join("policy.yaml"),
    )?;
    for (name, text) in files {
        fs::write(dir.path().join(name), text)?;
    }
    Ok(dir)
}

fn policy(dir: impl AsRef<Path>, args: &[&str]) -> Output {
    offline_policy(dir, args, "")
}

#[test]
fn standard_does_what_its_scenarios_say() {
    policy(repo_path(""), &["test", "tests/scenarios/standard"]).success();
}

#[test]
fn with_no_arguments_it_tests_the_project_and_prints_what_the_module_cost() -> Result<()> {
    let dir = project(PATIENT_RETRY, &[("tests/retry.yaml", TESTS)])?;
    let text = policy(&dir, &["test"]).success();
    for part in [
        "tests/retry.yaml\n  ok",
        "at most fuel ",
        "memory ",
        "2 passed, 0 failed",
    ] {
        assert_says(&text, part);
    }
    assert_says(
        &policy(&dir, &["test", "--filter=destroy"]).success(),
        "1 passed",
    );
    Ok(())
}

#[test]
fn a_failure_shows_expected_beside_actual_and_the_timeline() -> Result<()> {
    let wrong = TESTS.replace("{after: 1m}]", "{after: 5m}]");
    let dir = project(PATIENT_RETRY, &[("tests/retry.yaml", &wrong)])?;

    let text = exits(1, policy(&dir, &["test", "--junit=results.xml"]));

    assert_says(&text, "FAIL tests/retry.yaml:7: a <throttled> destroy");
    assert_says(&text, "expected  actual\n  run 2 after  5m        1m\n");
    assert_says(&text, "41s  run-1 failed: throttled");
    let junit = fs::read_to_string(dir.path().join("results.xml"))?;
    assert_says(&junit, r#"<testsuites tests="2" failures="1">"#);
    assert_says(&junit, r#"name="a &lt;throttled&gt; destroy is retried""#);
    Ok(())
}

#[test]
fn no_tests_or_an_unknown_key_is_bad_input() -> Result<()> {
    let dir = project(PATIENT_RETRY, &[])?;
    assert_says(&exits(2, policy(&dir, &["test"])), "found no tests");
    for (text, complaint) in [
        ("cases: []".to_owned(), "tests/a.yaml has no tests"),
        (
            TESTS.replace("runs: {t", "run: {t"),
            "tests/a.yaml:4:13: unknown key `run`",
        ),
        (
            format!("chain: [builtin:standard]\n{TESTS}"),
            "tests/a.yaml:3: `chain` must name `self`",
        ),
        ("[".repeat(100_000), "limit"),
        ("#".repeat(5 << 20), "larger than the limit of 4 MiB"),
    ] {
        fs::write(dir.path().join("tests/a.yaml"), text)?;
        assert_says(&exits(2, policy(&dir, &["test"])), complaint);
    }
    fs::write(dir.path().join("tests/a.yaml"), TESTS)?;
    exits(2, policy(&dir, &["test", "--filter=nothing"]));
    Ok(())
}

#[test]
fn a_module_on_the_command_line_takes_the_projects_place_and_its_settings() -> Result<()> {
    let dir = project(PATIENT_RETRY, &[("tests/retry.yaml", TESTS)])?;
    fs::rename(dir.path().join("policy.wasm"), dir.path().join("twin.wasm"))?;
    policy(&dir, &["test", "twin.wasm"]).success();
    assert_says(
        &exits(1, policy(&dir, &["test", "builtin:standard"])),
        "rejects its settings",
    );
    Ok(())
}

#[test]
fn a_chain_is_asked_as_the_operator_asks_it() -> Result<()> {
    let tests = "\
cases:
  - name: a hold beats a retry
    chain: [builtin:standard, self]
    step: retry
    expect: {action: hold, reason: only throttling}
  - name: but not in shadow
    chain: [builtin:standard, {policy: self, mode: shadow}]
    step: retry
    expect: {action: retry, policy: standard}
";
    let dir = project(PATIENT_RETRY, &[("tests/chain.yaml", tests)])?;
    assert_says(&policy(&dir, &["test"]).success(), "2 passed");
    Ok(())
}

variants! {
    simulate_finds_a_retry_without_end: finds("unbounded", "endless-runs");
    simulate_finds_a_trap: finds("unwrap", "fault");
    simulate_finds_an_escalation: finds("escalation", "refusal");
    simulate_finds_a_wait_that_never_ends: finds("waiting", "stuck-deletion");
    simulate_finds_a_destroy_that_is_always_discarded: finds("discarding", "stuck-deletion");
}

/// The scenario that is written is short, fails with the bug, and passes without it.
fn finds(bug: &str, flaw: &str) -> Result<()> {
    let dir = project(
        PLANTED,
        &[("policy.yaml", &format!("settings: {{bug: {bug}}}"))],
    )?;

    let text = exits(1, policy(&dir, &["simulate", "--patience=12h"]));

    let path = format!("tests/{flaw}.yaml");
    assert_says(&text, &format!("Saved as {path}"));
    let scenario = fs::read_to_string(dir.path().join(path))?;
    assert!(scenario.matches("\n      - ").count() <= 5, "{scenario}");
    exits(1, policy(&dir, &["test"]));
    fs::write(dir.path().join("policy.yaml"), "settings: {bug: none}")?;
    policy(&dir, &["test"]).success();
    Ok(())
}

#[test]
fn simulate_repeats_exactly_from_its_seed() -> Result<()> {
    let dir = project(PLANTED, &[("policy.yaml", "settings: {bug: unwrap}")])?;
    let search = |seed| {
        let text = exits(
            1,
            policy(&dir, &["simulate", "--save=found.yaml", "--seed", seed]),
        );
        let found = fs::read_to_string(dir.path().join("found.yaml")).unwrap();
        (text + &found).replace(&format!("seed {seed}"), "")
    };
    let first = search("7");
    assert_eq!(search("7"), first);
    assert_ne!(search("8"), first);
    Ok(())
}

#[test]
fn simulate_finds_no_flaw_in_any_stock_policy() -> Result<()> {
    let dir = tempdir()?;
    let modules = fs::read_dir(repo_path("policies/modules"))?;
    for module in modules {
        let file = module?.file_name().to_string_lossy().replace('_', "-");
        let builtin = format!("builtin:{}", file.trim_end_matches(".rs"));
        let mut args = vec!["simulate", &builtin, "--lifecycles=200", "--output=json"];
        args.extend(match &builtin["builtin:".len()..] {
            "allowed-modules" => Some("--settings={sources: [acme/*]}"),
            "change-window" => {
                Some(r#"--settings={windows: [{days: [sat], from: "02:00", until: "04:00"}]}"#)
            }
            "cost-limit" => Some("--settings={monthlyIncrease: 100}"),
            "require-approvals" => Some("--settings={count: 2}"),
            "required-tags" => Some("--settings={tags: [owner]}"),
            _ => None,
        });
        let result: Json = serde_json::from_str(&policy(&dir, &args).success())?;
        assert_eq!(result["lifecycles"], 200);
        assert!(result["lifecyclesPerSecond"].is_number());
    }
    Ok(())
}

#[test]
fn a_recorded_decision_is_replayed_and_becomes_a_test() -> Result<()> {
    let world = World::start();
    let settings = json!({"limit": 5, "delay": "1h"});
    let patient = Policy::rust("patient", PATIENT_RETRY).steps(&["retry"]);
    world.apply(patient.settings(settings));
    let demo = ready(&world, automatic("demo", "retain").with_policies("patient"));
    (world.hcp).script(
        "demo",
        [Script::default().fail(Phase::Plan, "Rate exceeded")],
    );
    request_run(&demo, "1");
    let record = decision_record(&world, &demo);
    record.wait_for("holds the retry", |seen| {
        seen.to_string().contains(r#"after\":\"1h"#)
    });

    let dir = project(PATIENT_RETRY, &[])?;
    let replay = |args: &[&str]| {
        let mut command = world.runwarden_command();
        command
            .current_dir(&dir)
            .args(["policy", "replay", "--as=patient"]);
        tools::run(command.args(args))
    };
    // The bare module gets the recorded settings, and the project has a shorter delay.
    assert_says(
        &replay(&["--cluster", "--check", "policy.wasm"]).success(),
        "0 of ",
    );
    let changes = exits(1, replay(&["--cluster", "--check"]));
    assert_says(&changes, "was  patient: retry after 1h (throttled)");
    assert_says(
        &changes,
        "now  patient: retry after 1m (throttled)\n\n1 of ",
    );

    for what in [&["configmaps"][..], &["configmap", record.name()]] {
        for format in ["json", "yaml"] {
            let printed = world.kubectl(&[&["get", "-o", format], what].concat());
            fs::write(dir.path().join("saved"), printed.success())?;
            assert_eq!(exits(1, replay(&["saved", "--check"])), changes);
        }
    }
    let stored = record.get();
    let bare = stored["data"].as_object().into_iter().flatten();
    let bare: String = bare.filter_map(|(_, json)| json.as_str()).collect();
    let mut piped = world.runwarden_command();
    piped
        .current_dir(&dir)
        .args(["policy", "replay", "--as=patient"]);
    assert_says(
        &tools::run_with_input(&mut piped, &bare).success(),
        "\n1 of ",
    );

    let id = changes.split(':').next().unwrap_or_default();
    let case = replay(&["--cluster", "--case", id]).success();
    assert_says(
        &case,
        "expect: {action: retry, after: 1h, reason: throttled}",
    );
    fs::write(dir.path().join("tests/recorded.yaml"), case)?;
    assert_says(&policy(&dir, &["test"]).success(), "1 passed");
    Ok(())
}

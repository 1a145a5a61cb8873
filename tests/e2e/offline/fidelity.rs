//! An offline answer is the cluster's answer, or says that it is none.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::Output;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use super::{PLANTED, policy, project};
use crate::common::*;

const PROTECTED: &str = "\
policy: ./guard.yaml
scenarios:
  - name: a protected object stays
    given: {labels: {env: prod, runwarden.io/protected: 'true'}, namespaceLabels: {tier: gold}}
    timeline: [delete]
    expect: {status: Stalled, resources: 3}
";

/// A folder with each policy's ConfigMap in `NAME.yaml`.
fn folder(policies: impl IntoIterator<Item = Policy>) -> Result<TempDir> {
    let dir = tempdir()?;
    for manifest in policies.into_iter().map(Json::from) {
        let file = dir.path().join(format!("{}.yaml", manifest.name()));
        fs::write(file, manifest.0.to_string())?;
    }
    Ok(dir)
}

fn guard(selectors: Value) -> Policy {
    let policy = Policy::builtin("guard", "deletion-protection");
    policy.steps(&["delete"]).with(selectors)
}

/// The record of a decision about a protected object, in which `by` gave the answer.
fn record(step: &str, by: &str, answer: Value) -> Json {
    let labels = json!({"env": "prod", "runwarden.io/protected": "true"});
    let vote = json!({"policy": by, "digest": "sha256:0", "answer": answer});
    Json(json!({
        "input": {
            "abi": 1, "step": step, "state": {"resources": 3},
            "object": {"name": "db", "labels": labels, "deletionPolicy": "destroy"},
        },
        "votes": [vote], "policy": by, "answer": answer, "guard": {"verdict": "allowed"},
    }))
}

fn replay(dir: &TempDir, args: &[&str], record: &Json) -> Output {
    let args = [&["replay", "--check"], args].concat();
    offline_policy(dir, &args, &record.0.to_string())
}

#[test]
fn a_scenario_binds_by_the_selectors() -> Result<()> {
    for (key, labels, code) in [
        ("selector", json!({"env": "prod"}), 0),
        ("selector", json!({"env": "prd"}), 1),
        ("namespaceSelector", json!({"tier": "gold"}), 0),
        (
            "namespaceSelector",
            json!({"kubernetes.io/metadata.name": "default"}),
            0,
        ),
        ("namespaceSelector", json!({"teir": "gold"}), 1),
    ] {
        let dir = folder([guard(json!({key: {"matchLabels": labels}}))])?;
        fs::write(dir.path().join("test.yaml"), PROTECTED)?;
        let text = exits(code, policy(&dir, &["test", "test.yaml"]));
        assert_eq!(text.contains("guard was not asked"), code == 1, "{text}");
    }
    Ok(())
}

#[test]
fn a_replay_binds_by_the_selectors() -> Result<()> {
    let dir = folder([guard(json!({"selector": {"matchLabels": {"env": "prd"}}}))])?;
    let held = record("delete", "guard", json!({"action": "hold"}));
    let text = exits(1, replay(&dir, &["--policy=guard.yaml"], &held));
    assert_says(&text, "now  standard: destroy");
    Ok(())
}

#[test]
fn a_search_tries_objects_that_the_selectors_choose() -> Result<()> {
    let never = Policy::answering("never", json!({"action": "hold"})).steps(&["delete"]);
    let dir = folder([never.with(json!({"selector": {"matchLabels": {"env": "prod"}}}))])?;
    let search = ["simulate", "never.yaml", "--patience=1h"];
    let other = [&search[..], &["--given={labels: {env: dev}}"]].concat();
    assert_says(&exits(2, policy(&dir, &other)), "would never be asked");
    assert_says(&exits(1, policy(&dir, &search)), "never finishes");
    let saved = ["test", "stuck-deletion.yaml", "--policy=never.yaml"];
    exits(1, policy(&dir, &saved));
    Ok(())
}

#[test]
fn what_a_replay_cannot_judge_is_no_pass() -> Result<()> {
    let two = Policy::answering("two", json!({"action": "pass"})).steps(&["review", "delete"]);
    let dir = folder([two])?;
    let held = record("review", "other", json!({"action": "hold"}));

    let text = exits(1, replay(&dir, &["builtin:cancel-hung"], &held));
    assert_says(&text, "Could not judge the progress step");
    let text = exits(1, replay(&dir, &["--policy=two.yaml"], &held));
    assert_says(&text, "Could not judge the delete step");

    let review = ["--policy=two.yaml", "--steps=review"];
    replay(&dir, &review, &held).success();
    let plan = json!({"truncated": true, "counts": {"create": 900}, "changes": [{}]});
    let cut = held.with(json!({"input": {"plan": plan}}));
    assert_says(&exits(1, replay(&dir, &review, &cut)), "judge 1 plan");
    Ok(())
}

#[test]
fn a_replay_shows_the_answer_that_loses_and_how_to_compare() -> Result<()> {
    let sooner = json!({"action": "retry", "after": "1m"});
    let dir = folder([Policy::answering("v2", sooner).steps(&["retry"])])?;
    let later = record("retry", "v1", json!({"action": "retry", "after": "1h"}));
    let replay = |args: &[&str]| replay(&dir, &[&["--policy=v2.yaml"], args].concat(), &later);

    let text = replay(&[]).success();
    assert_says(&text, "new  v2: retry after 1m; loses to v1");
    assert_says(&text, "--as v1");
    assert_says(&exits(1, replay(&["--as=v1"])), "1 of 1 decision would");
    assert_says(&exits(2, replay(&["--as=v11"])), "did you mean `v1`?");
    Ok(())
}

#[test]
fn eval_and_a_case_read_the_same_facts_alike() -> Result<()> {
    let standard = Policy::builtin("standard", "standard");
    let selector = json!({"selector": {"matchLabels": {"env": "prod"}}});
    let dir = folder([standard
        .steps(&["review", "delete", "retry"])
        .with(selector)])?;
    let prod = "labels: {env: prod}";
    for (step, facts, action) in [
        ("retry", format!("object: {{{prod}}}"), Ok("retry")),
        ("delete", format!("object: {{{prod}}}"), Ok("destroy")),
        ("delete", "object: {labels: {env: dev}}".into(), Ok("pass")),
        (
            "delete",
            format!("object: {{{prod}, annotations: {{runwarden.io/abandon: 'true'}}}}"),
            Ok("release"),
        ),
        (
            "review",
            format!("now: 2027-01-04T22:00:00+01:00, object: {{{prod}}}"),
            Ok("approve"),
        ),
        (
            "retry",
            format!("object: {{{prod}}}, runs: {{attempts: 4, tracked: {{phaseSeconds: 2h}}}}"),
            Ok("hold"),
        ),
        ("start", "runs: {}".into(), Err("is asked the start step")),
        (
            "retry",
            "runs: {attemps: 2}".into(),
            Err("mean `attempts`?"),
        ),
        (
            "retry",
            "runs: {head: {phase: faled}}".into(),
            Err("`failed`?"),
        ),
    ] {
        let question = format!("{{step: {step}, {facts}}}");
        let eval = offline_policy(&dir, &["eval", "standard.yaml"], &question);
        let expect = action.unwrap_or("pass");
        let case =
            format!("cases: [{{name: a, step: {step}, given: {{{facts}}}, expect: {expect}}}]");
        fs::write(dir.path().join("test.yaml"), case)?;
        let case = policy(&dir, &["test", "test.yaml", "--policy=standard.yaml"]);
        match action {
            Ok(action) => {
                assert_says(&eval.success(), &format!(r#""action":"{action}""#));
                case.success();
            }
            Err(complaint) => {
                assert_says(&exits(2, eval), complaint);
                assert_ne!(case.code, Some(0));
                assert_says(&(case.stdout + &case.stderr), complaint);
            }
        }
    }
    Ok(())
}

#[test]
fn every_seed_finds_the_retry_of_a_persons_destroy() -> Result<()> {
    let config = "{steps: [retry], settings: {bug: meddling}}";
    let dir = project(PLANTED, &[("policy.yaml", config)])?;
    for seed in ["0", "1", "2", "3", "4"] {
        let text = exits(1, policy(&dir, &["simulate", "--seed", seed]));
        assert_says(&text, "the guard refuses");
    }
    Ok(())
}

#[test]
fn a_stock_policy_misses_nothing_at_steps_that_it_always_passes() -> Result<()> {
    let arguments = ["simulate", "builtin:approve-harmless", "--lifecycles=1"];
    let text = policy(tempdir()?.path(), &arguments).success();
    assert_says(&text, " of 9 combinations");
    Ok(())
}

#[test]
fn the_default_search_reaches_every_situation_and_a_lesser_one_says_what_it_missed() -> Result<()> {
    let dir = tempdir()?;
    let search = |args: &[&str]| policy(&dir, &[&["simulate", "builtin:standard"], args].concat());
    assert_says(&search(&[]).success(), "It reached all ");
    let text = search(&["--lifecycles=20", "--given={kind: Stack}"]).success();
    assert_says(&text, "It did not reach ");
    assert_says(
        &text,
        "reattach: apply started by backend, failed in any way",
    );
    Ok(())
}

//! What `policy status` says, from ConfigMaps, objects and decisions.

use k8s_openapi::api::core::v1::ConfigMap;
use runwarden_sdk::testing::given;
use runwarden_sdk::{Action, Answer, Input, Step};
use serde_json::{Value, json};

use super::*;
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::{Decision, Verdict, Vote};
use crate::policy::report::STATUS;
use crate::policy::{LABEL, ROLLOUT, Source, short};

/// A ConfigMap, with the operator's word that it is loaded.
fn config_map(name: &str, label: &str, config: &str, rollout: &str) -> ConfigMap {
    let mut config_map: ConfigMap = serde_json::from_value(json!({
        "metadata": {"namespace": "default", "name": name, "uid": "u", "labels": {LABEL: label}},
        "data": {"policy.yaml": config},
    }))
    .unwrap();
    let version = Source::from(&config_map).version();
    let report = json!({"uid": "u", "version": short(&version), "state": "Loaded"});
    let annotations = [(STATUS, report.to_string()), (ROLLOUT, rollout.into())];
    config_map.metadata.annotations = Some(annotations.map(|(k, v)| (k.into(), v)).into());
    config_map
}

fn input(name: &str, policies: &str) -> Input {
    let mut input = Input::clone(&given(Step::Retry).annotation(POLICIES, policies));
    input.object.name = name.into();
    input
}

fn vote(policy: &str, of: &ConfigMap, action: Action, shadow: bool) -> Vote {
    let stored = Stored::new(of);
    Vote {
        digest: Some("d".into()),
        version: Some(short(&stored.version).into()),
        candidate: Some(stored.name).filter(|name| name != policy),
        shadow,
        ..Vote::new(policy, Ok(Answer::new(action)))
    }
}

fn decision(input: Input, votes: Vec<Vote>) -> Decision {
    let counted = votes.iter().find(|vote| !vote.shadow).unwrap().clone();
    let decision = json!({
        "input": input,
        "votes": votes,
        "policy": counted.policy,
        "answer": counted.answer,
        "guard": Verdict::Allowed,
    });
    serde_json::from_value(decision).unwrap()
}

fn status(config_maps: &[&ConfigMap], inputs: &[&Input], decisions: Vec<Decision>) -> Value {
    let inventory = Inventory {
        namespace: Some("default".into()),
        stored: Some(config_maps.iter().map(|it| Stored::new(it)).collect()),
        objects: Some(inputs.iter().map(|it| it.object.clone()).collect()),
        decisions: Some(decisions),
        ..Inventory::default()
    };
    json!(inventory.summaries())
}

#[test]
fn a_report_counts_only_for_the_version_and_the_config_map_that_it_is_about() {
    let loaded = config_map("p", "true", "builtin: standard", "");
    let (mut edited, mut copied) = (loaded.clone(), loaded.clone());
    edited.data = Some([("policy.yaml".into(), "builtin: cancel-hung".into())].into());
    copied.metadata.uid = Some("other".into());
    let states = [loaded, edited, copied].map(|it| status(&[&it], &[], vec![])[0]["state"].clone());
    assert_eq!(states, ["Loaded", "Unknown", "Unknown"]);
}

#[test]
fn a_canary_shows_its_objects_and_where_it_differs_from_the_stable_version() {
    let rollout = "{candidate: next, stage: canary, objects: [a]}";
    let stable = config_map("p", "true", "steps: [retry]", rollout);
    let next = config_map("next", "candidate", "steps: [retry, start]", "");
    let (a, b) = (input("a", "p"), input("b", "p"));
    let both = |input: &Input, action, is_canary: bool| {
        let old = vote("p", &stable, Action::Retry, is_canary);
        decision(
            input.clone(),
            vec![old, vote("p", &next, action, !is_canary)],
        )
    };
    let decisions = vec![both(&a, Action::Hold, true), both(&b, Action::Retry, false)];

    let shown = status(&[&stable, &next], &[&a, &b], decisions);

    assert_eq!(shown.as_array().unwrap().len(), 1);
    assert_eq!(shown[0]["objects"].as_array().unwrap().len(), 2);
    assert_eq!(shown[0]["answers"]["actions"], json!({"retry": 2}));
    let rollout = &shown[0]["rollout"];
    assert_eq!(rollout["objects"], json!(["default/workspace/a"]));
    assert_eq!(rollout["confirmed"], false);
    let differences = rollout["answers"]["disagreements"].as_array().unwrap();
    assert_eq!(differences.len(), 1);
    assert_eq!(differences[0]["answer"]["action"], "hold");
    assert_eq!(differences[0]["other"]["action"], "retry");
}

#[test]
fn a_candidate_that_drops_a_step_disagrees_where_the_stable_version_answered_it() {
    let stable = config_map("p", "true", "steps: [retry]", "candidate: next");
    let next = config_map("next", "candidate", "steps: [start]", "");
    let decide = |action| decision(input("a", "p"), vec![vote("p", &stable, action, false)]);

    let shown = status(
        &[&stable, &next],
        &[],
        [Action::Pass, Action::Hold].map(decide).into(),
    );

    let differences = shown[0]["rollout"]["answers"]["disagreements"]
        .as_array()
        .unwrap();
    assert_eq!(differences.len(), 1);
    assert_eq!(differences[0]["other"]["action"], "hold");
}

#[test]
fn a_shadow_policy_disagrees_where_it_would_have_changed_the_decision() {
    let shadow = config_map("p", "true", "mode: shadow-fallback", "");
    let platform = config_map("freeze", "true", "", "");
    let decide = |action| {
        let counted = vote("freeze", &platform, Action::Retry, false);
        let mut trial = vote("p", &shadow, action, true);
        trial.would_decide = (action == Action::Hold).then(|| trial.answer.clone());
        decision(input("a", "p"), vec![counted, trial])
    };
    let decisions = [Action::Pass, Action::Retry, Action::Hold].map(decide);

    let shown = status(&[&shadow], &[], decisions.into());

    assert_eq!(
        shown[0]["answers"]["disagreements"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        [&shown[1]["name"], &shown[1]["type"]],
        ["freeze", "platform"]
    );
    assert_eq!(shown[1]["answers"]["actions"], json!({"retry": 3}));
}

#[test]
fn each_mistyped_name_is_shown_with_what_was_likely_meant() {
    let stable = config_map("retry", "true", "", "candidate: retry-v3");
    let next = config_map("retry-v2", "candidate", "", "");
    let shown = status(&[&stable, &next], &[&input("a", "retyr")], vec![]);

    let reason = |value: &Value| value["reason"].as_str().unwrap().to_owned();
    assert_eq!(shown[0]["rollout"]["state"], "Missing");
    assert!(reason(&shown[0]["rollout"]).ends_with("did you mean `retry-v2`?"));
    assert!(reason(&shown[1]).contains("no policy's rollout names it"));
    assert_eq!(
        [&shown[2]["name"], &shown[2]["state"]],
        ["retyr", "Missing"]
    );
    assert!(reason(&shown[2]).ends_with("did you mean `retry`?"));
}

#[test]
fn what_cannot_be_read_is_unknown_and_never_missing_or_empty() {
    let blind = Inventory {
        objects: Some(vec![input("a", "p").object]),
        ..Inventory::default()
    };
    assert_eq!(blind.summaries()[0].state, "Unknown");

    let only_policies = Inventory {
        stored: Some(vec![Stored::new(&config_map("p", "true", "", ""))]),
        ..Inventory::default()
    };
    let shown = only_policies.summaries().remove(0);
    assert!(shown.objects.is_none() && shown.answers.is_none());
}

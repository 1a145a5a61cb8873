//! Compares the facts in the operator's decision records with those in the simulator's decisions.
//!
//! Names, ids, digests and times cannot be equal. Each is reduced to what a policy can rely on:
//! which ids and digests are the same, and whether a time is known.

use std::collections::BTreeMap;

use anyhow::ensure;
use runwarden_tests::prelude::*;
use serde_json::Value;

/// Keeps the record readable after its object has gone.
pub const FINALIZER: &str = "example.com/compared";

/// The facts of the first decision of each sort, by JSON pointer.
type Facts = BTreeMap<String, BTreeMap<String, Value>>;

/// Creates the ConfigMap in which the operator will record the object's decisions.
pub fn keep_record(world: &World, kind: &str, name: &str) -> Object {
    world.apply(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": format!("{name}-{}-decisions", kind.to_lowercase()),
            "labels": {"runwarden.io/decisions": "1"},
            "finalizers": [FINALIZER],
        },
    }))
}

pub fn compare(real: &[Json], simulated: &[Json]) -> Result<()> {
    ensure!(!simulated.is_empty(), "the scenario has no decision");
    let (real, simulated) = (settled(real), settled(simulated));
    ensure!(
        real.keys().eq(simulated.keys()),
        "simulated {:#?}\nreal {:#?}",
        simulated.keys(),
        real.keys()
    );
    let mut differences = Vec::new();
    for ((decision, real), simulated) in real.iter().zip(simulated.values()) {
        let only_real = real.keys().filter(|fact| !simulated.contains_key(*fact));
        for fact in simulated.keys().chain(only_real) {
            let [real, simulated] = [real, simulated].map(|facts| facts.get(fact));
            if real != simulated && !depends_on_timing(decision, fact, [real, simulated]) {
                differences.push(format!(
                    "{decision}: {fact}: simulated {simulated:?}, real {real:?}"
                ));
            }
        }
    }
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// Whether this difference could come from when the runs and the state were polled.
fn depends_on_timing(decision: &str, fact: &str, values: [Option<&Value>; 2]) -> bool {
    // HCP counts a new state some time after the run that wrote it has ended.
    let uncounted = fact == "/state/resources"
        && decision.starts_with("Workspace")
        && values.contains(&Some(&Value::Null));
    // Someone else's run may have come any distance when it is first seen.
    let under_way = decision.contains(" reattach ")
        && (fact.starts_with("/runs/head")
            || fact.starts_with("/runs/newer") && fact.ends_with("/phase"));
    uncounted || under_way
}

/// The decisions that every pace of polling brings: a passing state may go unseen.
fn settled(decisions: &[Json]) -> Facts {
    let (mut all, mut tokens) = (Facts::new(), Vec::new());
    for decision in decisions {
        let (step, action) = (
            decision.text("/input/step"),
            decision.text("/answer/action"),
        );
        let passing = match action {
            "wait" => !["lock", "delete"].contains(&step),
            // The `start` that follows a `destroy` has its facts, and a release ends the record.
            "destroy" => decision.text("/guard/verdict") == "allowed",
            "pass" | "release" => true,
            _ => decision.text("/guard/verdict") == "deferred",
        };
        if passing {
            continue;
        }
        let mut facts = BTreeMap::new();
        flatten(String::new(), &decision["input"], &mut facts, &mut tokens);
        let run = match step {
            "review" | "progress" => facts.get("/runs/head/id"),
            "reattach" | "retry" | "start" => facts.get("/runs/tracked/id"),
            _ => None,
        };
        let (kind, verdict) = (
            decision.text("/input/object/kind"),
            decision.text("/guard/verdict"),
        );
        let run = run.map_or(String::new(), |run| format!(" for {run}"));
        (all.entry(format!("{kind} {step} {action} {verdict}{run}"))).or_insert(facts);
    }
    all
}

fn flatten(
    path: String,
    value: &Value,
    facts: &mut BTreeMap<String, Value>,
    tokens: &mut Vec<(bool, Value)>,
) {
    let key = path.rsplit('/').next().unwrap_or_default();
    match value {
        // The operator writes annotations of its own, and the two sides ask for a run differently.
        _ if key == "annotations" => {}
        // How much the history must cut depends on the words that the engine printed.
        _ if path.starts_with("/runs/history/") && key == "truncated" => {}
        // The stand-in makes up resources of its own.
        _ if path.starts_with("/plan/changes/")
            && path.matches('/').count() == 4
            && key != "action" => {}
        // A scenario gives only the gist of what an engine prints.
        _ if path.contains("/diagnostics/") && ["summary", "detail", "address"].contains(&key) => {}
        Value::Object(entries) if !entries.is_empty() => {
            let mut each = |(key, value)| flatten(format!("{path}/{key}"), value, facts, tokens);
            entries.iter().for_each(&mut each);
        }
        Value::Array(items) if !items.is_empty() => {
            let mut each = |(index, item)| flatten(format!("{path}/{index}"), item, facts, tokens);
            items.iter().enumerate().for_each(&mut each);
        }
        _ => drop(facts.insert(path.clone(), comparable(key, &path, value, tokens))),
    }
}

/// A fact without what differs from one run of a scenario to the next.
fn comparable(key: &str, path: &str, value: &Value, tokens: &mut Vec<(bool, Value)>) -> Value {
    match value {
        Value::Null => Value::Null,
        _ if ["desired", "applied", "inputDigest"].contains(&key) => number(tokens, false, value),
        _ if key == "id" && path.starts_with("/runs") => number(tokens, true, value),
        _ if [
            "now",
            "seed",
            "since",
            "namespace",
            "name",
            "metadata.name",
            "id",
            "holder",
            "digest",
            "text",
        ]
        .contains(&key) =>
        {
            "known".into()
        }
        _ if key.ends_with("Seconds") || key.ends_with("At") => "known".into(),
        _ => value.clone(),
    }
}

/// The place of a run's id, or of a digest, among those of its sort that have come up.
fn number(tokens: &mut Vec<(bool, Value)>, is_run: bool, value: &Value) -> Value {
    let token = (is_run, value.clone());
    if !tokens.contains(&token) {
        tokens.push(token.clone());
    }
    let earlier = tokens.iter().take_while(|it| **it != token);
    (earlier.filter(|it| it.0 == is_run).count() + 1).into()
}

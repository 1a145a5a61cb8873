//! Each scenario in tests/scenarios/both-ways gives policies the same facts, and has the same runs
//! and end state, in the simulator as on a real control plane with the real operator. A Workspace's
//! runs are the HCP stand-in's, and a Stack's are real OpenTofu's on the node stand-in.

mod facts;
mod stack;
mod workspace;

use anyhow::{bail, ensure};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{self, guest_builder, repo_path, runwarden_bin};
use serde_json::Value;

use self::stack::Stack;
use self::workspace::Workspace;
use crate::common::*;

const FOLDER: &str = "tests/scenarios/both-ways";
const NAME: &str = "demo";

macro_rules! scenarios {
    ($($name:ident),+ $(,)?) => {
        const NAMES: &[&str] = &[$(stringify!($name)),+];
        variants! { $($name: ends_the_same_both_ways(stringify!($name));)+ }
    };
}

scenarios! {
    abandon, approval, blocking_plan, cancelled_destroy, discarded_plan, emptied_by_hand, force,
    leftovers, locked, lost_reply, plan_only_destroy, removed_policy, rename, retain, retry_limit,
    selector, selector_typo, stack_first_apply, stack_locked, stack_throttled_destroy,
    superseded_plan, throttled_destroy,
}

/// What differs between the kinds.
trait Backend {
    /// Creates the object from these fields, with its state and its scripted runs.
    fn create(&self, fields: Value, scenario: &Json) -> Result<Object>;

    /// Does what a person does directly to the runs or the state, or to a part of the spec that
    /// only this kind has.
    fn perform(&self, object: &Object, name: &str, value: &Value, token: &str) -> Result<()>;

    /// The id of a run that awaits confirmation.
    fn waiting_run(&self, object: &Object) -> String;

    /// Whether the run with this number, counted from 1, exists and has been in this phase.
    fn has_reached(&self, object: &Object, number: usize, phase: Option<&str>) -> bool;

    /// The state and the runs, under the keys of a scenario's end.
    fn end(&self, object: &Object) -> Result<Value>;
}

#[test]
fn every_file_is_run() -> Result<()> {
    let entries = std::fs::read_dir(repo_path(FOLDER))?.flatten();
    let files = entries.filter(|entry| entry.path().is_file());
    assert_eq!(files.count(), NAMES.len());
    Ok(())
}

fn ends_the_same_both_ways(name: &str) -> Result<()> {
    let path = format!("{FOLDER}/{}.yaml", name.replace('_', "-"));
    let file = Json::from_file(&path).remove(0);
    let (scenario, simulated) = (file.items("/scenarios").remove(0), simulate(&path)?);
    let kind = scenario["given"]["kind"].as_str().unwrap_or("Workspace");

    let world = match kind {
        "Stack" => World::builder().node().start(),
        _ => World::start(),
    };
    let backend: &dyn Backend = match kind {
        "Stack" => &Stack(&world),
        _ => &Workspace(&world),
    };
    let record = facts::keep_record(&world, kind, NAME);
    let (policy, fields) = (bind(&world, &file), fields(&scenario, &file)?);
    let object = backend.create(fields, &scenario)?;
    for (index, event) in scenario.items("/timeline").iter().enumerate() {
        let (name, value) = match event.as_object().and_then(|event| event.iter().next()) {
            Some((name, value)) => (name.as_str(), value),
            None => (event.text(""), &Value::Null),
        };
        match name {
            "until" => wait_until(backend, &object, value),
            "delete" => object.delete(),
            "request" if value == "apply" => request_run(&object, &index.to_string()),
            "approve" => {
                drop(object.annotate("runwarden.io/approve", &*backend.waiting_run(&object)))
            }
            "abandon" => drop(object.annotate("runwarden.io/abandon", "true")),
            "edit" => drop(object.patch(json!({"metadata": value}))),
            "remove-policy" => policy.delete(),
            "copy" => copy(&world, &object),
            "restart" => world.operator.restart(),
            _ => backend.perform(&object, name, value, &index.to_string())?,
        }
    }

    let agree = || {
        compare_ends(backend, &object, &simulated["end"])?;
        facts::compare(&decisions(&world, &object), &simulated.items("/decisions"))
    };
    eventually("it ends as simulated", agree);
    // A Stack is not polled, so only a Workspace can be seen to stay as it is.
    if kind == "Workspace" && object.exists() {
        world.settle();
    }
    agree()?;
    record.remove_finalizer(facts::FINALIZER);
    Ok(())
}

/// The report of the file's one scenario.
fn simulate(path: &str) -> Result<Json> {
    let mut command = guest_builder(runwarden_bin());
    command
        .args(["policy", "test", "--verbose", "-o", "json"])
        .arg(repo_path(path));
    let report: Json = serde_json::from_str(&tools::run(&mut command).success())?;
    assert_eq!(report["passed"], 1);
    Ok(report.items("/tests").remove(0))
}

fn compare_ends(backend: &dyn Backend, object: &Object, simulated: &Value) -> Result<()> {
    let (found, mut real) = (object.find()?, backend.end(object)?);
    let conditions = ["Ready", "Reconciling", "Stalled"].into_iter();
    let status = (found.as_ref()).map_or(Some("Gone"), |it| conditions.clone().find(|c| it.is(c)));
    real["status"] = json!(status);
    real["reason"] = json!(found.zip(status).map(|(it, status)| it.reason(status)));

    let only =
        |of: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|k| (*k, of[k].clone())));
    let keys = Vec::from_iter(
        real.as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.as_str()),
    );
    let mut simulated = only(simulated, &keys);
    for run in (simulated
        .get_mut("runs")
        .and_then(Value::as_array_mut)
        .into_iter())
    .flatten()
    {
        *run = only(run, &["operation", "planOnly", "startedBy", "phase"]);
    }
    ensure!(real == simulated, "simulated {simulated}\nreal      {real}");
    Ok(())
}

/// The `policy.yaml` of the file's policy, and its project unless it is built in.
fn config(file: &Json) -> (Json, Option<String>) {
    if let Some(builtin) = file.text("/policy").strip_prefix("builtin:") {
        return (Json(json!({"builtin": builtin})), None);
    }
    let project = format!("{FOLDER}/{}", file.text("/policy"));
    let config = Json::from_file(&format!("{project}/policy.yaml")).remove(0);
    let project = config.get("builtin").is_none().then_some(project);
    (config, project)
}

fn is_platform(config: &Json) -> bool {
    config.get("selector").is_some()
}

fn bind(world: &World, file: &Json) -> Object {
    let (config, project) = config(file);
    let policy = match project {
        Some(project) => Policy::rust("tested", &project),
        None => Policy::builtin("tested", config.text("/builtin")),
    };
    let settings = file.get("settings").unwrap_or(&config["settings"]);
    let policy = policy.with(config.0.clone()).settings(settings.clone());
    if is_platform(&config) {
        world.platform.apply(policy)
    } else {
        world.apply(policy)
    }
}

/// The part of the manifest that both kinds have.
fn fields(scenario: &Json, file: &Json) -> Result<Value> {
    let mut spec = json!({"applyMethod": "auto", "deletionPolicy": "destroy"});
    let mut metadata = json!({});
    if !is_platform(&config(file).0) {
        metadata["annotations"] = json!({"runwarden.io/policies": "tested"});
    }
    for (key, value) in scenario["given"].as_object().into_iter().flatten() {
        match key.as_str() {
            "applyMethod" | "deletionPolicy" => spec[key] = value.clone(),
            "labels" => metadata[key] = value.clone(),
            "kind" | "resources" => {}
            _ => bail!("`{key}` cannot be given here"),
        }
    }
    Ok(json!({"metadata": metadata, "spec": spec}))
}

/// Applies a Workspace's spec again under another name.
fn copy(world: &World, object: &Object) {
    let copy = workspace(&format!("{NAME}-copy")).with_spec(object.get()["spec"].clone());
    world
        .apply(copy)
        .wait_for("stalls", |seen| seen.is("Stalled"));
}

fn wait_until(backend: &dyn Backend, object: &Object, condition: &Value) {
    if let Some(number) = condition.get("run") {
        eventually(&format!("{condition} holds"), || {
            backend.has_reached(object, count(number), condition["phase"].as_str())
        });
    }
    if let Some(reason) = condition["reason"].as_str() {
        object.wait_reason(reason);
    }
}

fn count(value: &Value) -> usize {
    value.as_u64().expect("a count") as usize
}

//! Each scenario in tests/scenarios/both-ways gives the same runs and end state in the simulator
//! as on a real control plane, with the real operator and the HCP stand-in.

use anyhow::{bail, ensure};
use runwarden_tests::hcp::{Lock, Run};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{self, guest_builder, repo_path, runwarden_bin};
use serde_json::Value;

use crate::common::*;

const FOLDER: &str = "tests/scenarios/both-ways";

macro_rules! scenarios {
    ($($name:ident),+ $(,)?) => {
        const NAMES: &[&str] = &[$(stringify!($name)),+];
        variants! { $($name: ends_the_same_both_ways(stringify!($name));)+ }
    };
}

scenarios! {
    abandon, approval, blocking_plan, cancelled_destroy, discarded_plan, emptied_by_hand, force,
    leftovers, locked, lost_reply, plan_only_destroy, retain, retry_limit, superseded_plan,
    throttled_destroy,
}

#[test]
fn every_file_is_run() -> Result<()> {
    assert_eq!(std::fs::read_dir(repo_path(FOLDER))?.count(), NAMES.len());
    Ok(())
}

fn ends_the_same_both_ways(name: &str) -> Result<()> {
    let path = format!("{FOLDER}/{}.yaml", name.replace('_', "-"));
    let simulated = simulate(&path)?;

    let file = Json::from_file(&path).remove(0);
    let world = World::start();
    let demo = set_up(&world, &file)?;
    for (index, event) in file.items("/scenarios/0/timeline").iter().enumerate() {
        perform(&world, &demo, event, &index.to_string())?;
    }

    eventually(&format!("it ends as simulated: {simulated}"), || {
        let real = end(&world, &demo)?;
        ensure!(real == simulated, "{real}");
        Ok(())
    });
    if demo.exists() {
        world.settle();
    }
    assert_eq!(end(&world, &demo)?, simulated);
    Ok(())
}

/// The end of the file's one scenario, as far as it can be seen from outside the operator.
fn simulate(path: &str) -> Result<Value> {
    let mut command = guest_builder(runwarden_bin());
    command
        .args(["policy", "test", "-o", "json"])
        .arg(repo_path(path));
    let report: Json = serde_json::from_str(&tools::run(&mut command).success())?;
    assert_eq!(report["passed"], 1);
    let only =
        |of: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|k| (*k, of[k].clone())));
    let runs = report.items("/tests/0/end/runs").into_iter();
    let mut end = only(
        &report["tests"][0]["end"],
        &["status", "reason", "state", "resources", "locked"],
    );
    end["runs"] =
        (runs.map(|run| only(&run, &["operation", "planOnly", "startedBy", "phase"]))).collect();
    Ok(end)
}

fn end(world: &World, demo: &Object) -> Result<Value> {
    let live = world.hcp.workspace(demo.name());
    let state = if live.is_some() { "kept" } else { "deleted" };
    let Some(workspace) = live.or_else(|| Some(world.hcp.erased().pop()?.0)) else {
        bail!("there has been no workspace");
    };
    let object = demo.find()?;
    let conditions = ["Ready", "Reconciling", "Stalled"].into_iter();
    let status = (object.as_ref()).map_or(Some("Gone"), |it| conditions.clone().find(|c| it.is(c)));
    let describe = |run: &Run| {
        let asked = &run.asked;
        json!({
            "operation": match (asked.is_destroy, asked.refresh_only) {
                (true, _) => "destroy",
                (_, true) => "refresh",
                _ => "apply",
            },
            "planOnly": asked.plan_only,
            "startedBy": if run.by_hand { "person" } else { "operator" },
            "phase": phase(run.status),
        })
    };
    Ok(json!({
        "runs": Value::from_iter(runs_of(world, demo).iter().map(describe)),
        "status": status,
        "reason": object.zip(status).map(|(object, status)| object.reason(status)),
        "state": state,
        "resources": workspace.resources,
        "locked": workspace.lock.is_some_and(|lock| !matches!(lock, Lock::Run(_))),
    }))
}

fn phase(status: RunStatus) -> &'static str {
    use RunStatus::*;
    match status {
        Pending | PlanQueued => "queued",
        Planning => "planning",
        Planned | PlannedAndSaved => "awaiting-confirmation",
        PolicyOverride => "awaiting-override",
        Confirmed | ApplyQueued | Applying => "applying",
        Applied | PlannedAndFinished => "succeeded",
        Errored | PolicySoftFailed => "failed",
        Canceled => "cancelled",
        Discarded => "discarded",
    }
}

fn set_up(world: &World, file: &Json) -> Result<Object> {
    world.apply(match file.text("/policy").strip_prefix("builtin:") {
        Some(builtin) => Policy::builtin("tested", builtin),
        None => {
            let project = format!("{FOLDER}/{}", file.text("/policy"));
            let config = Json::from_file(&format!("{project}/policy.yaml")).remove(0);
            let settings = file.get("settings").unwrap_or(&config["settings"]).clone();
            Policy::rust("tested", &project)
                .with(config.0)
                .settings(settings)
        }
    });
    let mut given = json!({"applyMethod": "auto", "deletionPolicy": "destroy", "resources": 3});
    for (key, value) in file["scenarios"][0]["given"]
        .as_object()
        .into_iter()
        .flatten()
    {
        ensure!(given.get(key).is_some(), "`{key}` cannot be given here");
        given[key] = value.clone();
    }
    let spec =
        json!({"applyMethod": given["applyMethod"], "deletionPolicy": given["deletionPolicy"]});
    let demo = ready(
        world,
        workspace("demo").with_spec(spec).with_policies("tested"),
    );
    if let resources @ 1.. = count(&given["resources"]) {
        world
            .hcp
            .set_state("demo", Configuration::resources(resources))?;
        demo.wait_for("counts its resources", |seen| {
            seen["status"]["resources"] == resources
        });
    }
    for outcome in file.items("/scenarios/0/outcomes") {
        let script = script(&outcome)?;
        match &outcome["times"] {
            Value::Null => world.hcp.script("demo", [script]),
            times if times == "always" => world.hcp.script_always("demo", script),
            times => world.hcp.script("demo", vec![script; count(times)]),
        }
    }
    Ok(demo)
}

fn script(outcome: &Json) -> Result<Script> {
    let stage = |key: &str| match outcome[key].as_str() {
        Some("queued") => Phase::Queue,
        Some("planning") => Phase::Plan,
        _ => Phase::Apply,
    };
    let mut keys = outcome.as_object().into_iter().flatten();
    keys.try_fold(Script::default(), |script, (key, value)| {
        Ok(match key.as_str() {
            "error" => script.fail(stage("during"), outcome.text("/error")),
            "hang" => script.hold(stage("hang")),
            "leave" => script.leave(count(value)),
            "during" | "times" => script,
            _ => bail!("the outcome `{key}` cannot be scripted here"),
        })
    })
}

fn perform(world: &World, demo: &Object, event: &Json, token: &str) -> Result<()> {
    let hcp = &world.hcp;
    let (name, value) = match event.as_object().and_then(|event| event.iter().next()) {
        Some((name, value)) => (name.as_str(), value),
        None => (event.text(""), &Value::Null),
    };
    let run_that_is = |phases: &[&str]| {
        let is = |run: &Run| phases.contains(&phase(run.status));
        eventually(&format!("a run is {phases:?}"), || {
            hcp.runs("demo").into_iter().find(is)
        })
        .id
    };
    match (name, value.as_str()) {
        ("until", _) => wait_until(world, demo, value),
        ("delete", _) => demo.delete(),
        ("request", Some("apply")) => request_run(demo, token),
        ("change", Some("variable/size")) => {
            demo.patch_spec(json!({"terraformVariables": [{"name": "size", "value": token}]}));
        }
        ("approve", _) => {
            let run = run_that_is(&["awaiting-confirmation"]);
            demo.annotate("runwarden.io/approve", run.as_str());
        }
        ("abandon", _) => drop(demo.annotate("runwarden.io/abandon", "true")),
        ("start", _) => drop(hcp.start_run("demo", new_run(value))?),
        ("discard", _) => hcp.discard(&run_that_is(&["awaiting-confirmation"]))?,
        ("cancel", _) => hcp.cancel(&run_that_is(&["planning", "applying"]))?,
        ("lock", Some("user")) => hcp.lock("demo")?,
        ("unlock", _) => hcp.unlock("demo")?,
        ("resources", _) => hcp.set_state("demo", Configuration::resources(count(value)))?,
        ("restart", _) => world.operator.restart(),
        ("fault", Some("lost-reply")) => drop(hcp.inject(Fault::on("POST", "/runs").drop_reply())),
        _ => bail!("the event {event} cannot be performed here"),
    }
    Ok(())
}

fn wait_until(world: &World, demo: &Object, condition: &Value) {
    if let Some(number) = condition.get("run") {
        // A run that is only confirmed cannot be cancelled yet.
        let working = |status| !matches!(status, RunStatus::Confirmed | RunStatus::ApplyQueued);
        let is = |status| condition.get("phase").is_none_or(|it| it == phase(status));
        eventually(&format!("{condition} holds"), || {
            let run = runs_of(world, demo).into_iter().nth(count(number) - 1);
            run.is_some_and(|run| run.history.iter().any(|&(at, _)| working(at) && is(at)))
        });
    }
    if let Some(reason) = condition["reason"].as_str() {
        demo.wait_reason(reason);
    }
}

fn new_run(run: &Value) -> NewRun {
    let operation = run.get("operation").unwrap_or(run);
    NewRun {
        is_destroy: operation == "destroy",
        refresh_only: operation == "refresh",
        plan_only: run["planOnly"] == true,
        auto_apply: run["autoApply"].as_bool(),
        ..NewRun::default()
    }
}

fn count(value: &Value) -> usize {
    value.as_u64().expect("a count") as usize
}

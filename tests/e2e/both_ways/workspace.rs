//! A scenario's Workspace, on the HCP stand-in.

use anyhow::bail;
use runwarden_tests::hcp::{Lock, Run};
use runwarden_tests::prelude::*;
use serde_json::Value;

use super::{Backend, NAME, count};
use crate::common::*;

pub struct Workspace<'a>(pub &'a World);

impl Backend for Workspace<'_> {
    fn create(&self, fields: Value, scenario: &Json) -> Result<Object> {
        let hcp = &self.0.hcp;
        let object = ready(self.0, workspace(NAME).with(fields));
        if let resources @ 1.. = scenario["given"].get("resources").map_or(3, count) {
            hcp.set_state(NAME, Configuration::resources(resources))?;
            object.wait_for("counts its resources", |seen| {
                seen["status"]["resources"] == resources
            });
        }
        for outcome in scenario.items("/outcomes") {
            let script = script(&outcome)?;
            match &outcome["times"] {
                Value::Null => hcp.script(NAME, [script]),
                times if times == "always" => hcp.script_always(NAME, script),
                times => hcp.script(NAME, vec![script; count(times)]),
            }
        }
        Ok(object)
    }

    fn perform(&self, object: &Object, name: &str, value: &Value, token: &str) -> Result<()> {
        let hcp = &self.0.hcp;
        match (name, value.as_str()) {
            ("change", Some("variable/size")) => {
                object
                    .patch_spec(json!({"terraformVariables": [{"name": "size", "value": token}]}));
            }
            ("start", _) => drop(hcp.start_run(NAME, new_run(value))?),
            ("discard", _) => hcp.discard(&self.waiting_run(object))?,
            ("cancel", _) => hcp.cancel(&self.run_that_is(&["planning", "applying"]))?,
            ("lock", Some("user")) => hcp.lock(NAME)?,
            ("unlock", _) => hcp.unlock(NAME)?,
            ("resources", _) => hcp.set_state(NAME, Configuration::resources(count(value)))?,
            ("fault", Some("lost-reply")) => {
                drop(hcp.inject(Fault::on("POST", "/runs").drop_reply()))
            }
            _ => bail!("the event `{name}` cannot be performed on a Workspace here"),
        }
        Ok(())
    }

    fn waiting_run(&self, _: &Object) -> String {
        self.run_that_is(&["awaiting-confirmation"])
    }

    fn has_reached(&self, object: &Object, number: usize, wanted: Option<&str>) -> bool {
        // A run that is only confirmed cannot be cancelled yet.
        let working = |status| !matches!(status, RunStatus::Confirmed | RunStatus::ApplyQueued);
        let is = |status| wanted.is_none_or(|it| it == phase(status));
        let run = runs_of(self.0, object).into_iter().nth(number - 1);
        run.is_some_and(|run| run.history.iter().any(|&(at, _)| working(at) && is(at)))
    }

    fn end(&self, object: &Object) -> Result<Value> {
        let live = self.0.hcp.workspace(NAME);
        let state = if live.is_some() { "kept" } else { "deleted" };
        let Some(workspace) = live.or_else(|| Some(self.0.hcp.erased().pop()?.0)) else {
            bail!("there has been no workspace");
        };
        Ok(json!({
            "runs": Value::from_iter(runs_of(self.0, object).iter().map(describe)),
            "state": state,
            "resources": workspace.resources,
            "locked": workspace.lock.is_some_and(|lock| !matches!(lock, Lock::Run(_))),
        }))
    }
}

impl Workspace<'_> {
    fn run_that_is(&self, phases: &[&str]) -> String {
        let is = |run: &Run| phases.contains(&phase(run.status));
        let find = || self.0.hcp.runs(NAME).into_iter().find(is);
        eventually(&format!("a run is {phases:?}"), find).id
    }
}

fn describe(run: &Run) -> Value {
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

//! The offline commands, on a usual input and on one of ten times the size.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{self, isolated, runwarden_bin};
use runwarden_tests::usage::cpu_of_children;
use serde_json::{Map, Value};

use super::Trial;
use super::report::{Cost, Figures, Ratios};
use super::state::cost_of;

/// A command is repeated until it has used this much CPU time, which Linux counts in ticks.
const ENOUGH: Duration = Duration::from_secs(1);
/// As many decisions as one record holds.
const RECORDED: usize = 40;
const INPUT: &str = "input.json";
const REGO: &str = "package main

deny contains resource.address if {
\tsome resource in input.resource_changes
\tresource.change.after.size > 100
}
";

/// Writes an input of this size into a folder, and returns the command that reads it.
type Job = fn(&Path, usize) -> Result<Command>;

pub fn run(trial: Trial) -> Result<Figures> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    // The first use of Rego compiles its interpreter into the cache.
    tools::run(&mut plan(folder, 1)?).success();
    trial.line_up()?;

    let grow = |name: &str, job: Job, usual: usize| {
        let measure = |size: usize| {
            let cost = cost(&mut job(folder, size)?)?;
            let Cost { seconds, megabytes } = cost;
            trial.say(&format!("{size} {name}: {seconds:.3} s, {megabytes:.0} MB"));
            anyhow::Ok(cost)
        };
        let usual = trial.scaled(usual);
        let (small, large) = (measure(usual)?, measure(10 * usual)?);
        anyhow::Ok(Ratios {
            time: large.seconds / small.seconds,
            memory: large.megabytes / small.megabytes,
        })
    };
    Ok(Figures {
        growth: [
            grow("cases", cases, 500)?,
            grow("runs", scenario, 300)?,
            grow("lifecycles", search, 200)?,
            grow("records", records, 50)?,
            grow("changes", plan, 1_000)?,
            grow("Stacks", stacks, 300)?,
        ],
        ..Figures::default()
    })
}

/// The mean CPU time of a command, and its highest peak of memory.
fn cost(command: &mut Command) -> Result<Cost> {
    let (before, mut runs, mut megabytes) = (cpu_of_children(), 0.0, 0.0_f64);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    while cpu_of_children() - before < ENOUGH {
        let mut child = command.stdin(Stdio::null()).spawn()?;
        let cost = cost_of(|| Ok(child.try_wait()?.is_none().then(|| vec![child.id()])))?;
        ensure!(child.wait()?.success(), "{command:?} has failed");
        (runs, megabytes) = (runs + 1.0, megabytes.max(cost.megabytes));
    }
    let seconds = (cpu_of_children() - before).as_secs_f64() / runs;
    Ok(Cost { seconds, megabytes })
}

fn command(folder: &Path, args: &[&str], input: &Value) -> Result<Command> {
    fs::write(folder.join(INPUT), input.to_string())?;
    let mut command = isolated(runwarden_bin());
    command.current_dir(folder).args(args);
    Ok(command)
}

fn cases(folder: &Path, count: usize) -> Result<Command> {
    let case = |number| json!({"name": format!("c{number}"), "step": "retry", "expect": "retry"});
    let file = json!({"cases": Vec::from_iter((0..count).map(case))});
    command(
        folder,
        &["policy", "test", "builtin:standard", INPUT],
        &file,
    )
}

fn scenario(folder: &Path, runs: usize) -> Result<Command> {
    let events = (0..runs).flat_map(|_| [json!({"request": "apply"}), json!({"wait": "10m"})]);
    let (timeline, expect) = (Vec::from_iter(events), json!({"status": "Ready"}));
    let file = json!({"scenarios": [{"name": "runs", "timeline": timeline, "expect": expect}]});
    command(
        folder,
        &["policy", "test", "builtin:standard", INPUT],
        &file,
    )
}

fn search(folder: &Path, lifecycles: usize) -> Result<Command> {
    let flag = format!("--lifecycles={lifecycles}");
    let args = ["policy", "simulate", "builtin:standard", &flag];
    command(folder, &args, &Value::Null)
}

/// Full records, each with the first decisions of a scenario.
fn records(folder: &Path, count: usize) -> Result<Command> {
    let played = tools::run(scenario(folder, RECORDED)?.args(["--verbose", "--output=json"]));
    let played: Value = serde_json::from_str(&played.success())?;
    let decisions = played["tests"][0]["decisions"].as_array();
    let decisions = decisions.context("a scenario's decisions")?.iter();
    let entry = |(key, it): (usize, &Value)| (format!("{key:06}.json"), json!(it.to_string()));
    let data = Map::from_iter((1..=RECORDED).zip(decisions).map(entry));
    let record = |number| {
        let (name, labels) = (format!("r{number}"), json!({"runwarden.io/decisions": "1"}));
        json!({"kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": data})
    };
    let list = json!({"kind": "List", "items": Vec::from_iter((0..count).map(record))});
    command(
        folder,
        &["policy", "replay", "builtin:standard", INPUT],
        &list,
    )
}

/// Each change has two secrets to mask.
fn plan(folder: &Path, changes: usize) -> Result<Command> {
    let change = |number| {
        json!({
            "address": format!("aws_db_instance.db[{number}]"),
            "type": "aws_db_instance",
            "change": {
                "actions": ["update"],
                "before": {"password": format!("old-secret-{number}"), "size": 20},
                "after": {"password": format!("new-secret-{number}"), "size": 40},
                "before_sensitive": {"password": true},
                "after_sensitive": {"password": true},
            },
        })
    };
    let changes = Vec::from_iter((0..changes).map(change));
    let plan = json!({"format_version": "1.2", "resource_changes": changes});
    fs::write(folder.join("size.rego"), REGO)?;
    command(
        folder,
        &["policy", "eval", "size.rego", "--plan", INPUT],
        &plan,
    )
}

/// Stacks of the Pulumi operator, each with a Program of its own.
fn stacks(folder: &Path, count: usize) -> Result<Command> {
    let objects = (0..count).flat_map(|number| {
        let (version, named) = ("pulumi.com/v1", json!({"name": format!("p{number}")}));
        let program = json!({"outputs": {"greeting": "Hello"}});
        let spec = json!({"stack": "dev", "backend": "s3://states", "programRef": named});
        [
            json!({"apiVersion": version, "kind": "Program", "metadata": named, "program": program}),
            json!({"apiVersion": version, "kind": "Stack", "metadata": named, "spec": spec}),
        ]
    });
    let list = json!({"kind": "List", "items": Vec::from_iter(objects)});
    command(folder, &["import", INPUT], &list)
}

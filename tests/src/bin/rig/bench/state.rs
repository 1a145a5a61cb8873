//! One Stack with a large state: what it costs to save it, load it, and run on it.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::ensure;
use k8s_openapi::ByteString;
use runwarden_tests::prelude::*;
use runwarden_tests::usage::peak_memory;
use serde::Deserialize;
use serde_json::Value;

use super::report::{Cost, Figures, StateFigures};
use super::tally::{Fold, Tally};
use super::workspaces::megabytes;
use super::{PATIENCE, Trial};

/// How often a process's peak memory is read, and so the precision of each time.
const SAMPLING: Duration = Duration::from_millis(5);
/// The resources in one block. OpenTofu's time to plan a block grows with the square of this.
const COUNT: usize = 10;

pub fn run(trial: Trial, sizes: [usize; 2]) -> Result<Figures> {
    trial.line_up()?;
    let [small, large] = sizes.map(|bytes| measure(trial, trial.scaled(bytes)));
    Ok(Figures {
        states: [small?, large?],
        ..Figures::default()
    })
}

fn measure(trial: Trial, bytes: usize) -> Result<StateFigures> {
    let world = World::builder().node().start();
    // A first run brings the operator's code into memory, so that only the state's cost is left.
    let first = world.apply(stack("first", 0));
    first.wait_text("/status/run/phase", "succeeded");
    let operator = world.operator.process();
    // This sets the peak back to the present size.
    fs::write(format!("/proc/{}/clear_refs", operator.id()), "5")?;
    let before = operator.memory();

    let (state, blocks) = state_of(bytes);
    let [pushed, pulled] = ["pushed", "pulled"].map(|name| world.dir().join(name));
    fs::write(&pushed, state.to_string())?;
    let large = world.apply(stack("large", blocks).with_spec(json!({"suspend": true})));
    large.wait_for("has been seen", |seen| !seen["status"].is_null());

    let file = pushed.display().to_string();
    let push = command(&world, &["push", "large", &file, "--yes"], &pulled)?;
    let stored = stored_bytes(&world)?;
    let pull = command(&world, &["pull", "large"], &pulled)?;
    let is_same = serde_json::from_slice::<Value>(&fs::read(&pulled)?)? == state;
    ensure!(is_same, "the pulled state is not the pushed one");
    trial.say(&format!("pushed and pulled {} resources", blocks * COUNT));

    let run = plan_and_apply(&world, &large)?;
    large.wait_for("has counted the new resource", |seen| {
        seen["status"]["resources"] == blocks * COUNT + 1
    });
    Ok(StateFigures {
        push,
        pull,
        run,
        stored_megabytes: megabytes(stored),
        operator_megabytes: megabytes(operator.peak_memory().saturating_sub(before)),
    })
}

/// Runs `runwarden state`, with its output in a file.
fn command(world: &World, args: &[&str], output: &Path) -> Result<Cost> {
    let mut command = world.runwarden_command();
    command.arg("state").args(args);
    command.stdin(Stdio::null()).stdout(File::create(output)?);
    let mut child = world.scope().enrol(&mut command).spawn()?;
    let cost = cost_of(|| Ok(child.try_wait()?.is_none().then(|| vec![child.id()])))?;
    ensure!(child.wait()?.success(), "`state {}` has failed", args[0]);
    Ok(cost)
}

/// The memory is the runner's own, without the engine that it starts.
fn plan_and_apply(world: &World, stack: &Object) -> Result<Cost> {
    let large = Tally::<Large>::start(world);
    stack.patch_spec(json!({"suspend": false}));
    cost_of(|| {
        large.with(|Large(seen)| {
            let phase = seen.text("/status/run/phase");
            ensure!(phase != "failed" && !seen.is("Stalled"), "{seen}");
            let pods = world.node().pods();
            let runners = pods.iter().filter_map(|pod| pod.process_id("runner"));
            Ok((phase != "succeeded").then(|| runners.collect()))
        })
    })
}

/// The data in the Secrets of the state `large`.
fn stored_bytes(world: &World) -> Result<u64> {
    let home = format!("runwarden-state-{}", world.tenant.name());
    let mut secrets = world.cluster.namespace(&home).list("Secret");
    secrets.retain(|secret| secret["metadata"]["labels"]["runwarden.io/state"] == "large");
    let data = secrets.iter().filter_map(|it| it["data"].as_object());
    let size = |(_, value)| Ok(ByteString::deserialize(value)?.0.len() as u64);
    data.flatten().map(size).sum()
}

#[derive(Default)]
struct Large(Json);

impl Fold for Large {
    const OF: [&str; 3] = ["runwarden.io", "v1alpha1", "Stack"];

    fn notice(&mut self, name: String, stack: Option<Json>) {
        if name == "large" {
            self.0 = stack.unwrap_or_default();
        }
    }
}

/// Times some work, and finds the highest peak of its processes. `working` gives their ids, until
/// the work is over.
pub fn cost_of(mut working: impl FnMut() -> Result<Option<Vec<u32>>>) -> Result<Cost> {
    let (began, mut peak) = (Instant::now(), 0);
    while let Some(processes) = working()? {
        ensure!(began.elapsed() < PATIENCE, "the work does not end");
        peak = (processes.into_iter().filter_map(peak_memory)).fold(peak, u64::max);
        std::thread::sleep(SAMPLING);
    }
    Ok(Cost {
        seconds: began.elapsed().as_secs_f64(),
        megabytes: megabytes(peak),
    })
}

/// A Stack that has the resources of [`state_of`], and one more to create.
fn stack(name: &str, blocks: usize) -> Json {
    let block = |number| {
        format!(
            r#"resource "terraform_data" "policy{number}" {{
  count = {COUNT}
  lifecycle {{ ignore_changes = [input] }}
}}
"#
        )
    };
    let code = String::from_iter((0..blocks).map(block)) + r#"resource "terraform_data" "new" {}"#;
    let source = json!({"inline": {"main.tf": code}});
    runwarden_tests::stack(name, json!({"source": source, "applyMethod": "auto"}))
}

/// A state of at least this size, and the number of its resource blocks.
fn state_of(bytes: usize) -> (Value, usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut blocks, mut size) = (Vec::new(), 0);
    while size < bytes {
        let block = json!({
            "mode": "managed",
            "type": "terraform_data",
            "name": format!("policy{}", blocks.len()),
            "provider": r#"provider["terraform.io/builtin/terraform"]"#,
            "instances": Vec::from_iter((0..COUNT).map(|index| instance(index, &mut rng))),
        });
        size += block.to_string().len();
        blocks.push(block);
    }
    let state = json!({
        "version": 4,
        "terraform_version": "1.11.5",
        "serial": 1,
        "lineage": "5d1f0c52-7a0e-4b7e-9c55-0e6f3a8b2d14",
        "outputs": {},
        "resources": blocks,
    });
    (state, blocks.len())
}

/// A resource of 10 kB that holds an access policy: fixed words around random ids.
fn instance(index: usize, rng: &mut fastrand::Rng) -> Value {
    let mut id = || String::from_iter((0..32).map(|_| rng.alphanumeric()));
    let statement = |_| {
        let keys = [(); 4].map(|()| format!("arn:aws:kms:eu-west-1:111122223333:key/{}", id()));
        json!({"Sid": id(), "Effect": "Allow", "Action": "kms:Decrypt", "Resource": keys})
    };
    let policy = json!({"Statement": Vec::from_iter((0..12).map(statement))});
    let value = json!({"type": "string", "value": policy.to_string()});
    json!({
        "index_key": index,
        "schema_version": 0,
        "attributes": {"id": id(), "input": value, "output": value, "triggers_replace": null},
        "sensitive_attributes": [],
    })
}

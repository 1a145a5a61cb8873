//! Stacks that apply by themselves, against the engine alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{provider_mirror, run, tool};
use runwarden_tests::{eventually_within, stack};

use super::report::Figures;
use super::tally::{Fold, Tally};
use super::workspaces::megabytes;
use super::{Trial, for_each, on_threads};

/// The default of `--max-jobs`.
pub const MAX_JOBS: usize = 20;
const ROUNDS: usize = 9;
/// Less than a Pod waits for an operator that says nothing.
const DISMISSAL: Duration = Duration::from_secs(10);

const MODULE: &str = r#"
resource "random_pet" "name" {}
resource "tls_private_key" "key" { algorithm = "ED25519" }
resource "local_file" "key" {
  filename = "${random_pet.name.id}.pub"
  content  = tls_private_key.key.public_key_openssh
}
output "name" { value = random_pet.name.id }
"#;

/// The engine and a new Stack take turns. Each figure is the median of its rounds.
pub fn one(trial: Trial) -> Result<Figures> {
    let world = World::builder().all_namespaces().node().start();
    let (stacks, pods) = (Tally::<Stacks>::start(&world), Tally::<Pods>::start(&world));
    trial.line_up()?;
    let (mut alone, mut ours) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let began = Instant::now();
        engine_alone()?;
        alone.push(began.elapsed());
        ours.push(until_ready(&world, &stacks, &[format!("s{round}")])?);
        pods.wait("the Pod has ended", |pods| pods.running.len());
    }
    let median = |mut times: Vec<Duration>| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64();
    Ok(Figures {
        engine_seconds: median(alone),
        seconds: median(ours),
        ..Figures::default()
    })
}

/// All the Stacks at once, and then the engine as often, with as many at a time as there were Pods.
pub fn many(trial: Trial, size: usize) -> Result<Figures> {
    let world = World::builder().all_namespaces().node().start();
    let (stacks, pods) = (Tally::<Stacks>::start(&world), Tally::<Pods>::start(&world));
    let names = Vec::from_iter((0..trial.scaled(size)).map(|number| format!("s{number:03}")));
    trial.line_up()?;
    let seconds = until_ready(&world, &stacks, &names)?.as_secs_f64();
    let (most_pods, ever) = pods.with(|pods| (pods.most, pods.ever.len()));
    trial.say("applied");

    let manual = applying("manual").with_spec(json!({"applyMethod": "manual"}));
    world.apply(manual).wait_reason("AwaitingApproval");
    eventually_within(DISMISSAL, "no Pod waits for a person", || {
        pods.with(|pods| pods.running.is_empty())
    });

    let began = Instant::now();
    on_threads(most_pods, &names, |_| engine_alone())?;
    Ok(Figures {
        objects: names.len(),
        engine_seconds: began.elapsed().as_secs_f64(),
        seconds,
        most_pods,
        pods: ever,
        peak_megabytes: megabytes(world.operator.process().peak_memory()),
        ..Figures::default()
    })
}

/// Creates the Stacks, and returns how long it takes until the last has applied and is ready.
fn until_ready(world: &World, stacks: &Tally<Stacks>, names: &[String]) -> Result<Duration> {
    let began = Instant::now();
    for_each(names, |name| {
        world.tenant.try_apply(applying(name)).map(drop)
    })?;
    stacks.wait("every Stack is ready", |Stacks(ready)| {
        names.iter().filter(|it| !ready.contains_key(*it)).count()
    });
    let last = stacks.with(|Stacks(ready)| ready.values().max().copied());
    Ok(last.unwrap_or(began) - began)
}

fn engine_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("main.tf"), MODULE)?;
    for arguments in [&["init"][..], &["plan", "-out=plan"], &["apply", "plan"]] {
        let mut tofu = tool("tofu");
        tofu.env("TF_CLI_CONFIG_FILE", provider_mirror());
        run(tofu.args(arguments).current_dir(&folder)).success();
    }
    Ok(())
}

/// When each Stack was first ready after an apply.
#[derive(Default)]
struct Stacks(BTreeMap<String, Instant>);

#[derive(Default)]
pub struct Pods {
    pub ever: BTreeSet<String>,
    running: BTreeSet<String>,
    most: usize,
}

impl Fold for Stacks {
    const OF: [&str; 3] = ["runwarden.io", "v1alpha1", "Stack"];

    fn notice(&mut self, name: String, stack: Option<Json>) {
        let stack = stack.unwrap_or_default();
        if stack.condition("Ready")["status"] == "True"
            && stack.text("/status/run/phase") == "succeeded"
        {
            self.0.entry(name).or_insert_with(Instant::now);
        }
    }
}

impl Fold for Pods {
    const OF: [&str; 3] = ["", "v1", "Pod"];

    fn notice(&mut self, name: String, pod: Option<Json>) {
        self.ever.insert(name.clone());
        match pod.as_ref().map(|pod| pod.text("/status/phase")) {
            None | Some("Succeeded" | "Failed") => self.running.remove(&name),
            Some(_) => self.running.insert(name),
        };
        self.most = self.most.max(self.running.len());
    }
}

fn applying(name: &str) -> Json {
    let source = json!({"inline": {"main.tf": MODULE}});
    stack(name, json!({"source": source, "applyMethod": "auto"}))
}

//! `./dev bench`: the operator under load, beside HashiCorp's. docs/reference/performance.md has the method.
//!
//! Each trial is a process with a control plane, a stand-in and a network namespace of its own.
//! All set up together, and only then does any measure.

mod fleet;
mod growth;
mod idle_stacks;
mod modules;
mod monorepo;
mod report;
mod stacks;
mod state;
mod tally;
mod workspaces;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use runwarden_tests::{World, eventually_within, upstream};
use serde::{Deserialize, Serialize};

use self::fleet::Contender;
use self::report::Figures;

/// No step of a trial should take nearly this long.
const PATIENCE: Duration = Duration::from_mins(45);
/// What a trial prints when it has set up. It then waits for a line.
const READY: &str = "ready";

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: all]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// Shrink every fleet and state to this share of its size, for a quick look. The targets are for 100
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
enum Scenario {
    /// 1,000 Workspaces: idle cost, and how soon a run started by hand shows
    Fleet,
    /// 1,000 Workspaces and two replicas: how soon a webhook makes a run show
    Webhooks,
    /// 100 runs at once: the requests that it takes to follow them
    Follow,
    /// 10,000 and then 30,000 Workspaces on one token: a restart, and how soon a run shows
    Large,
    /// 1,000 Workspaces, without and with 10,000 unrelated Secrets
    Secrets,
    /// 100 large policy modules that no object names
    Modules,
    /// 1,000 Workspaces destroyed and deleted at once
    Delete,
    /// One Stack with real providers, against OpenTofu alone
    Stack,
    /// 200 such Stacks at once, against OpenTofu alone
    Stacks,
    /// 5,000 Stacks with nothing to do
    IdleStacks,
    /// States of 5 MB and 50 MB: a push, a pull, and a run with real OpenTofu
    State,
    /// 50 Stacks in one repository of 200 MB: the runs that a commit starts, and what is stored
    Monorepo,
    /// The offline commands: what an input of ten times the usual size costs
    Growth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Trial {
    scenario: Scenario,
    contender: Contender,
    percent: u8,
}

pub fn run(options: &Options) -> Result<()> {
    let with_peer = std::env::var_os(upstream::BINARY).is_some_and(|path| !path.is_empty());
    if !with_peer {
        eprintln!("{} is not set, so nothing is compared.", upstream::BINARY);
    }
    let mut results = Vec::new();
    for round in Scenario::ROUNDS {
        let chosen = |scenario: &&Scenario| {
            options.scenarios.is_empty() || options.scenarios.contains(scenario)
        };
        let trials = round.iter().filter(chosen).flat_map(|&scenario| {
            let contenders = match scenario {
                Scenario::Fleet | Scenario::Follow if with_peer => &Contender::ALL[..],
                _ => &[Contender::Runwarden],
            };
            contenders.iter().map(move |&contender| Trial {
                scenario,
                contender,
                percent: options.percent,
            })
        });
        results.extend(side_by_side(trials)?);
    }
    let (table, missed) = report::table(&results);
    println!("{table}");
    ensure!(missed == 0, "{missed} of the targets were missed");
    Ok(())
}

/// Runs the trial that [`side_by_side`] has described, and prints its figures.
pub fn run_trial(trial: &str) -> Result<()> {
    let trial: Trial = serde_json::from_str(trial)?;
    let figures = match trial.scenario {
        Scenario::Fleet => workspaces::watch(trial, 1_000)?,
        Scenario::Webhooks => workspaces::hear(trial, 1_000)?,
        Scenario::Follow => workspaces::follow(trial, 100)?,
        Scenario::Large => workspaces::large(trial, [10_000, 30_000])?,
        Scenario::Secrets => workspaces::among_secrets(trial, 1_000, 10_000)?,
        Scenario::Modules => modules::run(trial, 100)?,
        Scenario::Delete => workspaces::delete(trial, 1_000)?,
        Scenario::Stack => stacks::one(trial)?,
        Scenario::Stacks => stacks::many(trial, 200)?,
        Scenario::IdleStacks => idle_stacks::run(trial, 5_000)?,
        Scenario::State => state::run(trial, [5_000_000, 50_000_000])?,
        Scenario::Monorepo => monorepo::run(trial, 50, 200)?,
        Scenario::Growth => growth::run(trial)?,
    };
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

impl Scenario {
    /// The scenarios that run together. Those that mostly wait share a round, and those that keep
    /// the machine busy run alone.
    const ROUNDS: [&[Self]; 11] = [
        &[Self::Fleet, Self::Follow],
        &[Self::Large],
        &[Self::Webhooks],
        &[Self::Secrets, Self::Modules],
        &[Self::Delete],
        &[Self::Stack],
        &[Self::Stacks],
        &[Self::IdleStacks],
        &[Self::State],
        &[Self::Monorepo],
        &[Self::Growth],
    ];
}

impl Trial {
    fn scaled(self, count: usize) -> usize {
        (count * usize::from(self.percent)).div_ceil(100)
    }

    fn say(self, what: &str) {
        let now = jiff::Zoned::now().strftime("%T");
        eprintln!("{now} {:?}, {}: {what}", self.scenario, self.contender);
    }

    /// Waits until every trial of the round has set up.
    fn line_up(self) -> Result<()> {
        self.say("set up");
        println!("{READY}");
        let told = std::io::stdin().read_line(&mut String::new())?;
        ensure!(told > 0, "another trial has failed");
        Ok(())
    }
}

fn side_by_side(trials: impl Iterator<Item = Trial>) -> Result<Vec<(Trial, Figures)>> {
    let mut running = trials.map(Running::start).collect::<Result<Vec<_>>>()?;
    for one in &mut running {
        ensure!(one.hear()? == READY, "{:?} did not set up", one.trial);
    }
    for one in &mut running {
        writeln!(one.child.stdin.take().context("a pipe to the trial")?)?;
    }
    let finish = |mut one: Running| {
        let figures = one.hear()?;
        one.trial.say(&figures);
        one.child.wait()?;
        Ok((one.trial, serde_json::from_str(&figures)?))
    };
    running.into_iter().map(finish).collect()
}

struct Running {
    trial: Trial,
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(trial: Trial) -> Result<Self> {
        let mut command = runwarden_tests::confined::this_program();
        command.args(["trial", &serde_json::to_string(&trial)?]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().context("a pipe from the trial")?;
        Ok(Self {
            trial,
            child,
            lines: BufReader::new(output).lines(),
        })
    }

    fn hear(&mut self) -> Result<String> {
        let line = self.lines.next();
        Ok(line.with_context(|| format!("{:?} has failed", self.trial))??)
    }
}

/// Waits until Runwarden has reconciled this many objects and found them ready since it started.
fn wait_ready(world: &World, count: usize) {
    eventually_within(PATIENCE, "every object is ready", || {
        let metrics = world.operator.http_get("/metrics");
        let ready = metrics.lines().filter(|line| {
            line.starts_with("runwarden_objects{") && line.contains("health=\"Ready\"")
        });
        let counts = ready.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok());
        counts.sum::<usize>() == count
    });
}

/// Does `work` for each item, on a few threads.
fn for_each<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    on_threads(4, items, work)
}

fn on_threads<T: Sync>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().try_for_each(&work)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

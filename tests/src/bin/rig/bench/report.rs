//! Compares the measured figures with their targets.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::fleet::{Contender, POLL_INTERVAL};
use super::stacks::MAX_JOBS;
use super::{Scenario, Trial};

/// What one trial measured. What its scenario does not measure is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub objects: usize,
    pub seconds: f64,
    /// How long the engine alone takes for the same work.
    pub engine_seconds: f64,
    pub restart_seconds: f64,
    /// From a restart until a deletion that was waiting has its destroy run.
    pub deletion_seconds: f64,
    pub webhook_p99_seconds: f64,
    /// Requests to each repository in each interval.
    pub looks: f64,
    /// The figures of the same fleet before it grew.
    pub smaller: Option<Box<Figures>>,
    pub start_p99_seconds: f64,
    pub end_p99_seconds: f64,
    pub idle_cpu_seconds: f64,
    pub round_minutes: f64,
    pub peak_megabytes: f64,
    pub added_megabytes: f64,
    pub requests: usize,
    pub run_lists: usize,
    pub rate_limited: usize,
    pub pods: usize,
    pub most_pods: usize,
    /// For the small state and the large one.
    pub states: [StateFigures; 2],
    /// For a commit to one Stack's folder, and for one to a shared module.
    pub commits: [CommitFigures; 2],
    pub stored_megabytes: f64,
    /// For each offline command, in the order of their rows.
    pub growth: [Ratios; 6],
}

impl Figures {
    fn smaller(&self) -> &Self {
        self.smaller.as_deref().unwrap_or(self)
    }
}

/// How many times as much an input of ten times the size costs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ratios {
    pub time: f64,
    pub memory: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitFigures {
    /// How many Stacks use what it changes.
    pub users: usize,
    pub runs: usize,
    pub pods: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StateFigures {
    pub push: Cost,
    pub pull: Cost,
    pub run: Cost,
    pub stored_megabytes: f64,
    pub operator_megabytes: f64,
}

/// The time that some work takes, and its peak memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

/// The requests that one deletion needs: create the run, read its plan, confirm it, and delete the
/// workspace.
const NEEDED_TO_DELETE: f64 = 4.0;
const REQUESTS_PER_SECOND: f64 = 30.0;
const RUN_LISTS_PER_SECOND: f64 = 0.5;
/// How many times as much a state or an input of ten times the size may cost.
const SCALING: f64 = 12.0;

struct Row {
    scenario: Scenario,
    measure: &'static str,
    figure: fn(&Figures) -> f64,
    target: Target,
}

enum Target {
    None,
    AtMost(f64),
    /// At most the value that this function computes from the same trial.
    Derived(fn(&Figures) -> f64),
    /// At most the better of the peer's figures, divided by this.
    OfPeer(f64),
    /// At most this many times the figure for 1,000 Workspaces.
    OfFleet(f64),
}

#[rustfmt::skip]
fn rows() -> Vec<Row> {
    use Scenario::{Delete, Fleet, Follow, Growth, IdleStacks, Large, Modules, Monorepo, Secrets, Stack, Stacks, State, Webhooks};
    use Target::{AtMost, Derived, None, OfFleet, OfPeer};
    let row = |scenario, measure, figure, target| Row { scenario, measure, figure, target };
    let two_polls = 2.0 * POLL_INTERVAL.as_secs_f64();
    vec![
        row(Fleet, "1,000: a run started by hand shows, p99, s", |f| f.start_p99_seconds, OfPeer(20.0)),
        row(Fleet, "1,000: peak memory, MB", |f| f.peak_megabytes, OfPeer(3.0)),
        row(Fleet, "1,000: CPU in 5 idle minutes, s", |f| f.idle_cpu_seconds, OfPeer(10.0)),
        row(Fleet, "1,000: requests in 5 idle minutes", |f| f.requests as f64, None),
        row(Fleet, "1,000: a round of the slow checks, min", |f| f.round_minutes, None),
        row(Webhooks, "1,000 with webhooks: a run shows, p99, s", |f| f.webhook_p99_seconds, AtMost(1.0)),
        row(Webhooks, "1,000 with webhooks: replies of 429", |f| f.rate_limited as f64, AtMost(0.0)),
        row(Follow, "Requests to follow 100 runs", |f| f.requests as f64, OfPeer(10.0)),
        row(Large, "10,000: from a restart to all ready, s", |f| f.smaller().restart_seconds, AtMost(60.0)),
        row(Large, "10,000: from a restart to a deletion's run, s", |f| f.smaller().deletion_seconds, AtMost(10.0)),
        row(Large, "10,000: a run's start shows, p99, s", |f| f.smaller().start_p99_seconds, AtMost(two_polls)),
        row(Large, "10,000: a run's end shows, p99, s", |f| f.smaller().end_p99_seconds, AtMost(two_polls)),
        row(Large, "10,000: replies of 429", |f| f.smaller().rate_limited as f64, AtMost(0.0)),
        row(Large, "10,000: peak memory, MB", |f| f.smaller().peak_megabytes, AtMost(200.0)),
        row(Large, "30,000: from a restart to all ready, s", |f| f.restart_seconds, None),
        row(Large, "30,000: a run's start shows, p99, s", |f| f.start_p99_seconds, AtMost(35.0)),
        row(Large, "30,000: a run's end shows, p99, s", |f| f.end_p99_seconds, AtMost(35.0)),
        row(Large, "30,000 with webhooks: a run shows, p99, s", |f| f.webhook_p99_seconds, AtMost(1.0)),
        row(Large, "30,000: replies of 429", |f| f.rate_limited as f64, AtMost(0.0)),
        row(Large, "30,000: peak memory, MB", |f| f.peak_megabytes, AtMost(300.0)),
        row(Large, "30,000: CPU in 5 idle minutes, s", |f| f.idle_cpu_seconds, OfFleet(30.0)),
        row(Large, "30,000: a round of the slow checks, min", |f| f.round_minutes, None),
        row(Secrets, "10,000 unrelated Secrets add, MB", |f| f.added_megabytes, AtMost(20.0)),
        row(Modules, "100 large modules that nobody names add, MB", |f| f.added_megabytes, AtMost(100.0)),
        row(Delete, "Deleting 1,000, s", |f| f.seconds,
            Derived(|f| 1.5 * f.objects as f64 * NEEDED_TO_DELETE / REQUESTS_PER_SECOND)),
        row(Delete, "Deleting 1,000: requests", |f| f.requests as f64, None),
        row(Delete, "Deleting 1,000: run listings", |f| f.run_lists as f64,
            Derived(|f| f.seconds * RUN_LISTS_PER_SECOND / 2.0)),
        row(Delete, "Deleting 1,000: replies of 429", |f| f.rate_limited as f64, AtMost(0.0)),
        row(Stack, "One Stack: the engine alone, s", |f| f.engine_seconds, None),
        row(Stack, "One Stack: from its creation to Ready, s", |f| f.seconds, Derived(|f| 2.0 * f.engine_seconds)),
        row(Stacks, "200 Stacks: the engine alone, s", |f| f.engine_seconds, None),
        row(Stacks, "200 Stacks: from their creation to Ready, s", |f| f.seconds, Derived(|f| 1.5 * f.engine_seconds)),
        row(Stacks, "200 Stacks: most Pods at once", |f| f.most_pods as f64, AtMost(MAX_JOBS as f64)),
        row(Stacks, "200 Stacks: Pods in all", |f| f.pods as f64, Derived(|f| 2.0 * f.objects as f64)),
        row(IdleStacks, "5,000 idle Stacks: peak memory, MB", |f| f.peak_megabytes, AtMost(200.0)),
        row(IdleStacks, "5,000 idle Stacks: writes", |f| f.requests as f64, AtMost(0.0)),
        row(IdleStacks, "5,000 idle Stacks: looks at a repository in an interval", |f| f.looks, AtMost(1.0)),
        row(IdleStacks, "5,000 idle Stacks: CPU in 2 minutes, s", |f| f.idle_cpu_seconds, None),
        row(State, "5 MB state: push, s", |f| f.states[0].push.seconds, None),
        row(State, "50 MB state: push, s", |f| f.states[1].push.seconds, Derived(|f| SCALING * f.states[0].push.seconds)),
        row(State, "5 MB state: push, peak memory, MB", |f| f.states[0].push.megabytes, None),
        row(State, "50 MB state: push, peak memory, MB", |f| f.states[1].push.megabytes, Derived(|f| SCALING * f.states[0].push.megabytes)),
        row(State, "5 MB state: pull, s", |f| f.states[0].pull.seconds, None),
        row(State, "50 MB state: pull, s", |f| f.states[1].pull.seconds, Derived(|f| SCALING * f.states[0].pull.seconds)),
        row(State, "5 MB state: pull, peak memory, MB", |f| f.states[0].pull.megabytes, None),
        row(State, "50 MB state: pull, peak memory, MB", |f| f.states[1].pull.megabytes, Derived(|f| SCALING * f.states[0].pull.megabytes)),
        row(State, "5 MB state: plan and apply, s", |f| f.states[0].run.seconds, None),
        row(State, "50 MB state: plan and apply, s", |f| f.states[1].run.seconds, Derived(|f| SCALING * f.states[0].run.seconds)),
        row(State, "5 MB state: the runner's peak memory, MB", |f| f.states[0].run.megabytes, None),
        row(State, "50 MB state: the runner's peak memory, MB", |f| f.states[1].run.megabytes, Derived(|f| SCALING * f.states[0].run.megabytes)),
        row(State, "5 MB state: stored, MB", |f| f.states[0].stored_megabytes, None),
        row(State, "50 MB state: stored, MB", |f| f.states[1].stored_megabytes, Derived(|f| SCALING * f.states[0].stored_megabytes)),
        row(State, "5 MB state: the operator grows by, MB", |f| f.states[0].operator_megabytes, None),
        row(State, "50 MB state: the operator grows by, MB", |f| f.states[1].operator_megabytes, AtMost(10.0)),
        row(Monorepo, "Monorepo: runs for a commit to one folder", |f| f.commits[0].runs as f64, AtMost(1.0)),
        row(Monorepo, "Monorepo: Pods for that commit", |f| f.commits[0].pods as f64, None),
        row(Monorepo, "Monorepo: runs for a commit to a shared module", |f| f.commits[1].runs as f64,
            Derived(|f| f.commits[1].users as f64)),
        row(Monorepo, "Monorepo: Pods for that commit", |f| f.commits[1].pods as f64, None),
        row(Monorepo, "Monorepo: stored for each Stack, MB", |f| f.stored_megabytes, AtMost(1.0)),
        row(Growth, "5,000 test cases against 500: CPU, times", |f| f.growth[0].time, AtMost(SCALING)),
        row(Growth, "5,000 test cases against 500: peak memory, times", |f| f.growth[0].memory, AtMost(SCALING)),
        row(Growth, "A scenario of 3,000 runs against 300: CPU, times", |f| f.growth[1].time, AtMost(SCALING)),
        row(Growth, "A scenario of 3,000 runs against 300: peak memory, times", |f| f.growth[1].memory, AtMost(SCALING)),
        row(Growth, "A search of 2,000 lifecycles against 200: CPU, times", |f| f.growth[2].time, AtMost(SCALING)),
        row(Growth, "A search of 2,000 lifecycles against 200: peak memory, times", |f| f.growth[2].memory, AtMost(SCALING)),
        row(Growth, "A replay of 20,000 decisions against 2,000: CPU, times", |f| f.growth[3].time, AtMost(SCALING)),
        row(Growth, "A replay of 20,000 decisions against 2,000: peak memory, times", |f| f.growth[3].memory, AtMost(SCALING)),
        row(Growth, "A plan of 10,000 changes against 1,000: CPU, times", |f| f.growth[4].time, AtMost(SCALING)),
        row(Growth, "A plan of 10,000 changes against 1,000: peak memory, times", |f| f.growth[4].memory, AtMost(SCALING)),
        row(Growth, "An import of 3,000 Stacks against 300: CPU, times", |f| f.growth[5].time, AtMost(SCALING)),
        row(Growth, "An import of 3,000 Stacks against 300: peak memory, times", |f| f.growth[5].memory, AtMost(SCALING)),
    ]
}

/// A Markdown table of what was measured, and how many targets were missed.
pub fn table(results: &[(Trial, Figures)]) -> (String, usize) {
    let find = |scenario: Scenario, contender: Contender| {
        let is_it = |trial: &Trial| (trial.scenario, trial.contender) == (scenario, contender);
        let found = results.iter().find(|(trial, _)| is_it(trial));
        found.map(|(_, figures)| figures)
    };
    let heads = Contender::ALL
        .map(|contender| contender.to_string())
        .join(" | ");
    let mut table = format!("| Measure | {heads} | At most | |\n|---|--:|--:|--:|--:|---|\n");
    let mut missed = 0;
    for row in rows() {
        let Some(own) = find(row.scenario, Contender::Runwarden) else {
            continue;
        };
        let all = Contender::ALL.map(|contender| find(row.scenario, contender).map(row.figure));
        let limit = match row.target {
            Target::None => None,
            Target::AtMost(limit) => Some(limit),
            Target::Derived(limit) => Some(limit(own)),
            Target::OfPeer(divisor) => {
                let best = all[1..].iter().flatten().copied().reduce(f64::min);
                best.map(|best| best / divisor)
            }
            Target::OfFleet(factor) => find(Scenario::Fleet, Contender::Runwarden)
                .map(|fleet| (row.figure)(fleet) * factor),
        };
        let met = limit.map(|limit| (row.figure)(own) <= limit);
        missed += usize::from(met == Some(false));
        let verdict = met.map_or("", |met| if met { "met" } else { "MISSED" });
        let (figures, limit) = (all.map(cell).join(" | "), cell(limit));
        let _ = writeln!(
            table,
            "| {} | {figures} | {limit} | {verdict} |",
            row.measure
        );
    }
    (table, missed)
}

fn cell(figure: Option<f64>) -> String {
    match figure {
        None => String::new(),
        Some(figure) if figure.fract() == 0.0 || figure >= 100.0 => format!("{figure:.0}"),
        Some(figure) if figure < 1.0 => format!("{figure:.2}"),
        Some(figure) => format!("{figure:.1}"),
    }
}

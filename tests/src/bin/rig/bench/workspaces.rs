//! The scenarios with Workspaces. Each sleep in this file is a measurement period.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use runwarden_tests::eventually_within;
use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::operator::Operator;
use runwarden_tests::prelude::*;
use runwarden_tests::process::Process;
use runwarden_tests::webhook::notify_of_run;

use super::fleet::{Board, Contender, Fleet, SYNC_PERIOD, WEBHOOK_KEY};
use super::report::Figures;
use super::{PATIENCE, Trial, for_each};

/// By then the periodic checks of a fresh start have reached their full pace.
const WARM_UP: Duration = Duration::from_mins(3);
const RUNS_BY_HAND: usize = 200;
const BETWEEN_RUNS: Duration = Duration::from_millis(300);

/// A restart, one idle sync period, and then runs started by hand.
pub fn watch(trial: Trial, size: usize) -> Result<Figures> {
    let fleet = Fleet::settled(trial, size)?;
    trial.line_up()?;
    let (controller, mut figures) = idle_after_restart(trial, &fleet)?;
    runs_by_hand(&fleet, &mut figures)?;
    Ok(with_totals(figures, &fleet, &controller))
}

/// A restart with a deletion waiting, and runs started by hand. Then the fleet grows, and is
/// measured as in [`watch`] and with notifications.
pub fn large(trial: Trial, [smaller, size]: [usize; 2]) -> Result<Figures> {
    let mut fleet = Fleet::settled(trial, smaller)?;
    trial.line_up()?;
    // The API server lists this one last.
    let deleted = fleet.names.pop().context("a fleet has objects")?;
    fleet.world.object("Workspace", &deleted).delete();
    let (began, mut figures) = (Instant::now(), Figures::default());
    let controller = fleet.start()?;
    eventually_within(PATIENCE, "the deletion has its run", || {
        fleet.world.hcp.runs(&deleted).len() != 1
    });
    figures.deletion_seconds = began.elapsed().as_secs_f64();
    fleet.wait_ready();
    figures.restart_seconds = began.elapsed().as_secs_f64();
    runs_by_hand(&fleet, &mut figures)?;
    let smaller = with_totals(figures, &fleet, &controller);
    trial.say(&serde_json::to_string(&smaller)?);
    controller.kill();

    fleet.grow(trial.scaled(size))?;
    trial.say("grown");
    let (controller, mut figures) = idle_after_restart(trial, &fleet)?;
    runs_by_hand(&fleet, &mut figures)?;
    figures.webhook_p99_seconds = notified_runs(&fleet, &fleet.world.operator)?;
    figures.smaller = Some(smaller.into());
    Ok(with_totals(figures, &fleet, &controller))
}

/// Runs started by hand, each with HCP's notification. It goes to the replica that does not lead,
/// which is the longer way.
pub fn hear(trial: Trial, size: usize) -> Result<Figures> {
    let fleet = Fleet::settled(trial, size)?;
    trial.line_up()?;
    let leader = fleet.start()?;
    fleet.wait_ready();
    let standby = fleet.world.add_operator(&[]);
    sleep(WARM_UP);
    let figures = Figures {
        webhook_p99_seconds: notified_runs(&fleet, &standby)?,
        ..Figures::default()
    };
    Ok(with_totals(figures, &fleet, &leader))
}

fn idle_after_restart(trial: Trial, fleet: &Fleet) -> Result<(Arc<Process>, Figures)> {
    let (hcp, mut figures, began) = (&fleet.world.hcp, Figures::default(), Instant::now());
    let controller = fleet.start()?;
    if trial.contender == Contender::Runwarden {
        fleet.wait_ready();
        figures.restart_seconds = began.elapsed().as_secs_f64();
    }
    sleep(WARM_UP.saturating_sub(began.elapsed()));
    trial.say("idle");
    hcp.configure(|hcp| hcp.keep_requests = true);
    let (cpu, requests) = (controller.cpu_time(), hcp.traffic().requests);
    sleep(SYNC_PERIOD);
    figures.idle_cpu_seconds = (controller.cpu_time() - cpu).as_secs_f64();
    figures.requests = hcp.traffic().requests - requests;
    let mut checks = hcp.requests();
    checks.retain(|request| request.is("GET", "/workspaces/*/notification-configurations"));
    let checked = BTreeSet::from_iter(checks.into_iter().map(|request| request.path));
    figures.round_minutes =
        SYNC_PERIOD.as_secs_f64() / 60.0 * fleet.names.len() as f64 / checked.len() as f64;
    trial.say("runs by hand");
    Ok((controller, figures))
}

/// Measures how soon the start and the end of each run show.
fn runs_by_hand(fleet: &Fleet, figures: &mut Figures) -> Result<()> {
    let (hcp, runs) = (&fleet.world.hcp, start_runs(fleet, 1, |_, _| Ok(()))?);
    wait_shown_in(fleet, runs.keys(), |board| &board.applied);
    let mut ends = Vec::new();
    for id in runs.keys() {
        let ended = hcp.run(id).and_then(|run| run.entered(RunStatus::Applied));
        let shown = fleet.board.with(|board| board.applied[id]);
        ends.push((shown.duration_since(ended.context("the run has ended")?)).as_secs_f64());
    }
    (figures.start_p99_seconds, figures.end_p99_seconds) = (until_shown(fleet, &runs), p99(ends));
    Ok(())
}

/// How soon runs show whose notifications this replica gets.
fn notified_runs(fleet: &Fleet, replica: &Operator) -> Result<f64> {
    let runs = start_runs(fleet, 2, |workspace, run| {
        let status = notify_of_run(replica, WEBHOOK_KEY, workspace, run);
        ensure!(status == 200, "a webhook was refused");
        Ok(())
    })?;
    Ok(until_shown(fleet, &runs))
}

/// Starts runs in random workspaces, and calls `then` with the ids of each workspace and run.
fn start_runs(
    fleet: &Fleet,
    seed: u64,
    then: impl Fn(&str, &str) -> Result<()>,
) -> Result<BTreeMap<String, Timestamp>> {
    let (hcp, mut runs) = (&fleet.world.hcp, BTreeMap::new());
    hcp.configure(|hcp| hcp.script = changing().take(Phase::Apply, Duration::from_secs(25)));
    for name in fastrand::Rng::with_seed(seed).choose_multiple(&fleet.names, RUNS_BY_HAND) {
        let workspace = hcp.workspace(name).context("it has a workspace")?.id;
        let (started, run) = (
            Timestamp::now(),
            hcp.start_run(&workspace, NewRun::apply())?,
        );
        then(&workspace, &run)?;
        runs.insert(run, started);
        sleep(BETWEEN_RUNS);
    }
    Ok(runs)
}

/// The 99th percentile of the seconds from a run's start until status shows it.
fn until_shown(fleet: &Fleet, runs: &BTreeMap<String, Timestamp>) -> f64 {
    wait_shown_in(fleet, runs.keys(), |board| &board.shown);
    let delay = |(id, started): (&String, &Timestamp)| {
        (fleet.board.with(|board| board.shown[id])).duration_since(*started)
    };
    p99(runs.iter().map(|it| delay(it).as_secs_f64()).collect())
}

fn with_totals(figures: Figures, fleet: &Fleet, controller: &Process) -> Figures {
    Figures {
        peak_megabytes: megabytes(controller.peak_memory()),
        rate_limited: fleet.world.hcp.traffic().rate_limited,
        ..figures
    }
}

/// Every request, from when all runs show as under way until their outputs are published.
pub fn follow(trial: Trial, size: usize) -> Result<Figures> {
    let fleet = Fleet::settled(trial, size)?;
    let hcp = &fleet.world.hcp;
    hcp.configure(|hcp| hcp.script = changing().hold(Phase::Apply));
    let runs = fleet
        .names
        .iter()
        .map(|name| hcp.start_run(name, NewRun::apply()));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    trial.line_up()?;

    hcp.configure(|hcp| hcp.keep_requests = true);
    let _controller = fleet.start()?;
    wait_shown_in(&fleet, runs.iter(), |board| &board.shown);
    // Runwarden spreads its first periodic checks from a half to one and a half periods after a start.
    sleep(SYNC_PERIOD / 2);
    hcp.clear_requests();
    sleep(SYNC_PERIOD);
    runs.iter().try_for_each(|run| hcp.release_run(run))?;
    fleet
        .board
        .wait("every run's outputs are published", |board| {
            runs.iter()
                .filter(|run| !board.published.contains(*run))
                .count()
        });
    trial.say(&format!("{:?}", requests_by_kind(&fleet)));
    Ok(Figures {
        requests: hcp.traffic().requests,
        ..Figures::default()
    })
}

/// What unrelated Secrets add to the peak memory of a restart.
pub fn among_secrets(trial: Trial, size: usize, secrets: usize) -> Result<Figures> {
    let fleet = Fleet::settled(trial, size)?;
    trial.line_up()?;
    let peak = || -> Result<f64> {
        let controller = fleet.start()?;
        fleet.wait_ready();
        // The watch reports in order, so the operator has seen every Secret once it sees this one go.
        let outputs = fleet
            .world
            .object("Secret", &format!("{}-outputs", fleet.names[0]));
        let uid = outputs.get()["metadata"]["uid"].clone();
        outputs.delete();
        outputs.wait_for("is made again", |secret| secret["metadata"]["uid"] != uid);
        let peak = megabytes(controller.peak_memory());
        controller.kill();
        Ok(peak)
    };
    let without = peak()?;
    let content = "x".repeat(2048);
    let numbers: Vec<_> = (0..trial.scaled(secrets)).collect();
    for_each(&numbers, |number| {
        let unrelated = secret(&format!("unrelated-{number}"), &[("content", &content)]);
        fleet.world.tenant.try_apply(unrelated).map(drop)
    })?;
    Ok(Figures {
        peak_megabytes: without,
        added_megabytes: peak()? - without,
        ..Figures::default()
    })
}

/// From the first object's deletion until the last object has gone.
pub fn delete(trial: Trial, size: usize) -> Result<Figures> {
    let fleet = Fleet::settled(trial, size)?;
    let hcp = &fleet.world.hcp;
    trial.line_up()?;
    let controller = fleet.start()?;
    fleet.wait_ready();

    hcp.configure(|hcp| hcp.keep_requests = true);
    hcp.clear_requests();
    let began = Instant::now();
    for_each(&fleet.names, |name| {
        fleet.world.object("Workspace", name).delete();
        Ok(())
    })?;
    fleet.board.wait("every object is gone", |board| {
        fleet.names.len() - board.gone
    });
    let seconds = began.elapsed().as_secs_f64();

    let erased = hcp.erased();
    let clean = erased
        .iter()
        .filter(|(workspace, runs)| workspace.resources == 0 && runs.len() == 2);
    ensure!(
        clean.count() == fleet.names.len(),
        "not every workspace was destroyed once and then deleted"
    );
    trial.say(&format!("{:?}", requests_by_kind(&fleet)));
    let traffic = hcp.traffic();
    Ok(Figures {
        objects: fleet.names.len(),
        seconds,
        requests: traffic.requests,
        run_lists: traffic.run_lists,
        rate_limited: traffic.rate_limited,
        peak_megabytes: megabytes(controller.peak_memory()),
        ..Figures::default()
    })
}

/// A run with nothing to change would end after its plan.
fn changing() -> Script {
    Script::default().changes([Change::new(Action::Update, "terraform_data.size")])
}

/// Counts by method and path, with `*` for each id.
fn requests_by_kind(fleet: &Fleet) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for request in fleet.world.hcp.requests() {
        let mut segments: Vec<_> = request.path.split('/').collect();
        segments.iter_mut().skip(2).take(1).for_each(|id| *id = "*");
        *counts
            .entry(format!("{} {}", request.method, segments.join("/")))
            .or_default() += 1;
    }
    counts
}

fn wait_shown_in<'r>(
    fleet: &Fleet,
    runs: impl Iterator<Item = &'r String> + Clone,
    column: fn(&Board) -> &BTreeMap<String, Timestamp>,
) {
    fleet.board.wait("status shows every run", |board| {
        runs.clone()
            .filter(|run| !column(board).contains_key(*run))
            .count()
    });
}

/// The 99th percentile, by the nearest-rank method.
fn p99(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * 99).div_ceil(100) - 1]
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

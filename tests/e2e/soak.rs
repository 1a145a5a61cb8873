//! Workspaces and Stacks come and go, through an upgrade and people's mistakes, while everything
//! around the operator fails in turn. `./dev soak` runs it. See docs/contributing/fault-testing.md.

mod audit;
mod chaos;
mod churn;
mod patience;
mod people;
mod secrets;
mod stage;
mod subject;
mod upgrade;

use std::thread;
use std::time::Duration;

use runwarden_tests::prelude::*;

use self::audit::Life;
use self::stage::{Pending, STACK, Soak, WORKSPACE};
use crate::common::{eager_retry, number_from, seed};
use crate::stack_common::with_node;

/// Each lane has one object at a time. The flag says that people take it over after the upgrade.
const LANES: [(&str, bool); 9] = [
    (STACK, true),
    (WORKSPACE, true),
    (WORKSPACE, true),
    (WORKSPACE, false),
    (WORKSPACE, false),
    (WORKSPACE, false),
    (WORKSPACE, false),
    (WORKSPACE, false),
    (WORKSPACE, false),
];

#[test]
#[ignore = "takes 20 minutes: ./dev soak"]
fn churn_among_faults_loses_nothing() {
    let length = Duration::from_secs(number_from("RUNWARDEN_SOAK_SECONDS").unwrap_or(20 * 60));
    let builder = World::builder()
        .on_earlier_release()
        .all_namespaces()
        .proxied()
        .hcp(|hcp| hcp.keep_requests = false)
        .flag("--poll-interval=1s")
        .flag("--request-deadline=10s");
    let soak = &Soak::begin(with_node(builder), length);
    secrets::plant_token(&soak.world);
    soak.world.apply(eager_retry());

    let (take_offs, first_rounds) = (Pending::default(), Pending::default());
    let (lives, (faults, memory)) = thread::scope(|scope| {
        let mut threads = Vec::new();
        for (number, (kind, has_people)) in LANES.into_iter().enumerate() {
            let first_round = has_people.then(|| first_rounds.clone());
            threads.push(scope.spawn(move || lane(soak, number, kind, first_round)));
        }
        for flight in upgrade::flights(soak) {
            let take_off = take_offs.clone();
            threads.push(scope.spawn(move || Vec::from_iter(flight.live(take_off))));
        }
        let reign = || chaos::reign(soak, &take_offs, &first_rounds);
        let reigned = soak.attempt("the faults", reign);
        soak.end();
        let lives = threads.into_iter().flat_map(|it| it.join().unwrap());
        (Vec::from_iter(lives), reigned.unwrap_or_default())
    });

    let stacks = lives.iter().filter(|life| life.kind == STACK).count();
    let applies: usize = lives.iter().map(|life| life.applies).sum();
    let (workspaces, seconds) = (lives.len() - stacks, soak.elapsed().as_secs());
    println!("{workspaces} Workspaces and {stacks} Stacks had {applies} applies in {seconds}s.");
    println!("Faults: {faults:?}");
    soak.report_acts();
    judge(soak, &lives, &memory);

    let failures = soak.failures();
    assert!(failures.is_empty(), "it failed:\n{}", failures.join("\n"));
}

/// Leads one life after another, and returns those that came to their end.
fn lane(
    soak: &Soak,
    number: usize,
    kind: &'static str,
    mut first_round: Option<Pending>,
) -> Vec<Life> {
    let mut rng = fastrand::Rng::with_seed(seed() * 100 + number as u64);
    // Of equal length, so that no name contains another.
    let mut names = (1..).map(|turn| format!("l{number}n{turn:04}"));
    let mut name = || names.next().unwrap();
    let mut lives = Vec::new();
    while !(soak.is_over() || first_round.is_some() && soak.is_upgraded()) {
        let name = name();
        lives.extend(soak.attempt(&name, || match kind {
            STACK => churn::stack(&soak.world, name.clone()),
            _ => churn::workspace(&soak.world, name.clone(), &mut rng),
        }));
    }
    while !soak.is_over() {
        for story in people::round(&mut rng).take_while(|_| !soak.is_over()) {
            let name = name();
            lives.extend(soak.attempt(&name, || story.live(soak, kind, &name)));
        }
        drop(first_round.take());
    }
    lives
}

/// Makes every check of the end, whichever of them fail.
fn judge(soak: &Soak, lives: &[Life], memory: &[u64]) {
    let world = &soak.world;
    soak.attempt("the memory", || {
        println!("Memory by quarter, in KiB: {:?}", audit::quarters(memory));
        assert!(!audit::grows(memory), "the operator's memory grows");
    });
    soak.attempt("the search", || {
        for (place, text) in soak.lookout.leaks(world) {
            soak.fail(format!("A planted secret is in {place}: {text}"));
        }
        soak.lookout.prove(world);
    });
    soak.attempt("the audit", || {
        eventually("nothing is amiss", || {
            let mut findings = audit::findings(world, lives);
            findings.extend(audit::left_of_namespaces(world));
            findings.is_empty().then_some(()).ok_or(findings.join("\n"))
        });
    });
    let log = world.operator.log();
    if let Some(line) = log.lines().find(|line| line.contains("panicked")) {
        soak.fail(format!("The operator logged: {line}"));
    }
}

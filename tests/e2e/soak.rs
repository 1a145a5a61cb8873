//! Workspaces and Stacks come and go while everything around the operator fails in turn.
//! `./dev soak` runs it. See docs/contributing/fault-testing.md.

mod audit;
mod chaos;
mod churn;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use runwarden_tests::prelude::*;

use self::audit::Life;
use crate::common::{eager_retry, number_from, seed};
use crate::stack_common::with_node;

/// How many Workspaces are alive at a time. Beside them is one Stack.
const LANES: u64 = 8;

#[test]
#[ignore = "takes 20 minutes: ./dev soak"]
fn churn_among_faults_loses_nothing() {
    let length = Duration::from_secs(number_from("RUNWARDEN_SOAK_SECONDS").unwrap_or(20 * 60));
    let builder = World::builder()
        .private()
        .proxied()
        .hcp(|hcp| hcp.keep_requests = false)
        .flag("--poll-interval=1s")
        .flag("--request-deadline=10s");
    let world = &with_node(builder);
    world.apply(eager_retry());

    let over = &AtomicBool::new(false);
    let (lives, (faults, memory)) = thread::scope(|scope| {
        let lane = |lane| {
            let live = if lane == 0 {
                churn::stack
            } else {
                churn::workspace
            };
            let mut rng = fastrand::Rng::with_seed(seed() * 100 + lane);
            let turns = (1..).take_while(|_| !over.load(Ordering::Relaxed));
            let lives = turns.map(move |turn| live(world, format!("l{lane}n{turn}"), &mut rng));
            scope.spawn(|| lives.collect::<Vec<Life>>())
        };
        let lanes: Vec<_> = (0..=LANES).map(lane).collect();
        let chaos = scope.spawn(|| chaos::reign(world, length)).join();
        over.store(true, Ordering::Relaxed);
        let lives = lanes.into_iter().flat_map(|lane| lane.join().ok());
        (lives.collect::<Vec<_>>(), chaos.unwrap())
    });

    let finished = lives.len() as u64;
    let lives: Vec<Life> = lives.into_iter().flatten().collect();
    let stacks = lives.iter().filter(|life| life.kind == "Stack").count();
    let applies: usize = lives.iter().map(|life| life.applies).sum();
    let workspaces = lives.len() - stacks;
    println!("{workspaces} Workspaces and {stacks} Stacks had {applies} applies in {length:?}.");
    println!("Faults: {faults:?}");
    println!("Memory by quarter, in KiB: {:?}", audit::quarters(&memory));
    eventually("nothing is amiss", || {
        let findings = audit::findings(world, &lives);
        findings.is_empty().then_some(()).ok_or(findings.join("\n"))
    });
    assert_eq!(finished, LANES + 1, "an object got stuck");
    assert!(!audit::grows(&memory), "the operator's memory grows");
    assert!(!world.operator.log().contains("panicked"));
}

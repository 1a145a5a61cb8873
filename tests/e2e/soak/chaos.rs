//! The faults of the soak.

use std::collections::BTreeMap;
use std::time::Duration;

use runwarden_tests::earlier;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;

use super::stage::{Pending, Soak};
use super::upgrade;
use crate::common::seed;

/// The time from one fault to the next.
const PACE: Duration = Duration::from_secs(3);
/// How many requests in a row one fault strikes.
const BURST: usize = 3;
const SLOW: Duration = Duration::from_secs(2);

const KILL: &str = "operator kill";
const RESTART: &str = "API server restart";

/// Each fault, with how often it comes in a round.
type Row = (&'static str, usize, fn(&World));
const FAULTS: [Row; 13] = [
    (KILL, 5, restart_operator),
    (RESTART, 1, restart_api_server),
    ("expired watches", 4, |world| world.proxy().expire_watches()),
    ("API 429", 3, |world| api(world, Mishap::Refused(429))),
    ("API 500", 3, |world| api(world, Mishap::Refused(500))),
    ("API lost reply", 3, |world| api(world, Mishap::LostReply)),
    ("API slow", 3, |world| api(world, Mishap::SlowReply(SLOW))),
    ("HCP 429", 3, |world| hcp(world, Fault::any().status(429))),
    ("HCP 500", 3, |world| {
        hcp(world, Fault::writes().status(500))
    }),
    ("HCP 503", 3, |world| hcp(world, Fault::any().status(503))),
    ("HCP 504 after the work", 3, |world| {
        hcp(world, Fault::writes().status_after(504))
    }),
    ("HCP lost reply", 3, |world| {
        hcp(world, Fault::writes().drop_reply())
    }),
    ("HCP slow", 3, |world| hcp(world, Fault::any().delay(SLOW))),
];

/// Deals out shuffled rounds of faults, and upgrades between two of them once `take_offs` are done.
/// It goes on past the soak's length until `first_rounds` are. Returns how often each fault came,
/// and the operator's memory in KiB.
///
/// A kill would hide a leak, so one process lives through the second half, and is measured.
pub fn reign(
    soak: &Soak,
    take_offs: &Pending,
    first_rounds: &Pending,
) -> (BTreeMap<&'static str, usize>, Vec<u64>) {
    let (world, mut rng) = (&soak.world, fastrand::Rng::with_seed(seed()));
    let (mut counts, mut memory) = (BTreeMap::new(), Vec::new());
    let rounds = std::iter::repeat_with(|| {
        let round = FAULTS
            .iter()
            .flat_map(|row| std::iter::repeat_n(row, row.1));
        let mut round: Vec<_> = round.collect();
        rng.shuffle(&mut round);
        round
    });
    let goes_on = || soak.elapsed() < soak.length || !first_rounds.is_done();
    for (name, _, strike) in rounds.flatten().take_while(|_| goes_on()) {
        if !soak.is_upgraded() && take_offs.is_done() {
            upgrade::carry_out(soak);
        }
        std::thread::sleep(PACE);
        // Naming a write takes the proxy longer with each one that it remembers.
        world.proxy().forget_writes();
        if let Some(status) = world.operator.process().exit_status() {
            let log = world.operator.log();
            let last = Vec::from_iter(log.lines().rev().take(5));
            soak.fail(format!(
                "The operator ended ({status}). Newest first, it logged {last:#?}"
            ));
            restart_operator(world);
        }
        let is_measured = soak.is_upgraded() && soak.elapsed() > soak.length / 2;
        if is_measured {
            memory.push(world.operator.process().anonymous_memory() / 1024);
        }
        let is_left_out = match *name {
            KILL => is_measured,
            RESTART => !soak.is_upgraded() || runs_an_earlier_job(world),
            _ => false,
        };
        if !is_left_out {
            soak.attempt(name, || strike(world));
            soak.note_fault();
            *counts.entry(*name).or_default() += 1;
        }
    }
    (counts, memory)
}

/// Such a Job's engine writes its state straight to the API server, and does not wait for it.
fn runs_an_earlier_job(world: &World) -> bool {
    world.node().pods().iter().any(|pod| {
        let image = pod.manifest().text("/spec/initContainers/0/image");
        image.starts_with(earlier::IMAGE) && pod.is_running()
    })
}

/// Waits until it has started: one that cannot reach its cluster then exits, for the kubelet to try again.
fn restart_operator(world: &World) {
    world.operator.restart();
    world.operator.http_get("/healthz");
}

fn restart_api_server(world: &World) {
    world.control_plane.restart_api_server();
}

/// Waits until the burst is over, so that it does not meet an operator that is starting.
fn api(world: &World, mishap: Mishap) {
    let before = world.proxy().strikes();
    world.proxy().break_next(BURST, mishap);
    eventually("the faults have struck", || {
        world.proxy().strikes() >= before + BURST
    });
}

fn hcp(world: &World, fault: Fault) {
    world.hcp.inject(fault.times(BURST));
}

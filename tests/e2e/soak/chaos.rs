//! The faults of the soak.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;

use crate::common::seed;

/// The time from one fault to the next.
const PACE: Duration = Duration::from_secs(3);
/// How many requests in a row one fault strikes.
const BURST: usize = 3;
const SLOW: Duration = Duration::from_secs(2);

const KILL: &str = "operator kill";

/// Each fault, with how often it comes in a round.
type Row = (&'static str, usize, fn(&World));
const FAULTS: [Row; 13] = [
    (KILL, 5, |world| world.operator.restart()),
    ("API server restart", 1, restart_api_server),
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

/// Deals out shuffled rounds of faults. Returns how often each came, and the operator's memory.
///
/// A kill would hide a leak, so one process lives through the second half, and is measured.
pub fn reign(world: &World, length: Duration) -> (BTreeMap<&'static str, usize>, Vec<u64>) {
    let (began, mut rng) = (Instant::now(), fastrand::Rng::with_seed(seed()));
    let (mut counts, mut memory) = (BTreeMap::new(), Vec::new());
    let rounds = std::iter::repeat_with(|| {
        let round = FAULTS
            .iter()
            .flat_map(|row| std::iter::repeat_n(row, row.1));
        let mut round: Vec<_> = round.collect();
        rng.shuffle(&mut round);
        round
    });
    for (name, _, strike) in rounds.flatten().take_while(|_| began.elapsed() < length) {
        std::thread::sleep(PACE);
        let process = world.operator.process();
        assert_eq!(process.exit_status(), None, "the operator ended by itself");
        if began.elapsed() > length / 2 {
            memory.push(anonymous_memory(process.id()));
            if *name == KILL {
                continue;
            }
        }
        strike(world);
        *counts.entry(*name).or_default() += 1;
        if *name == KILL {
            // One that cannot reach its cluster at the start exits, for the kubelet to try again.
            world.operator.http_get("/healthz");
        }
    }
    (counts, memory)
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

/// In KiB. The pages of the binary come and go with the machine's load, so they are left out.
fn anonymous_memory(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

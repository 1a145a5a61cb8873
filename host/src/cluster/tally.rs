//! The sum of many objects' activity, kept current so that no decision has to add it up.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{ErrorClass, FleetCounts};

use crate::lifecycle::{Activity, is_recent};

#[derive(Default)]
pub struct Tally {
    running: u32,
    /// How many of those went to work in each second.
    starts: BTreeMap<Timestamp, u32>,
    failures: BTreeMap<(Timestamp, ErrorClass), u32>,
}

impl Tally {
    pub fn running(&self) -> u32 {
        self.running
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty() && self.failures.is_empty()
    }

    /// Takes note that one object's activity has changed.
    pub fn replace(&mut self, before: &Activity, after: &Activity) {
        self.running += u32::from(after.running_since.is_some());
        self.running -= u32::from(before.running_since.is_some());
        replace(&mut self.starts, before.running_since, after.running_since);
        replace(
            &mut self.failures,
            before.failures.clone(),
            after.failures.clone(),
        );
    }

    /// The counts without one of the objects that are in them.
    pub fn without(&self, own: &Activity, now: Timestamp) -> FleetCounts {
        let mut counts = FleetCounts::default();
        counts.running = self.running - u32::from(own.running_since.is_some());
        let mut starts = self.starts.iter().rev();
        let last = starts.find(|(at, count)| **count > 1 || Some(**at) != own.running_since);
        counts.last_start_seconds = last.map(|(at, _)| now.since(*at).as_secs());
        let failures = self.failures.iter().rev();
        let recent = failures.take_while(|((at, _), _)| is_recent(*at, now));
        counts.failures = recent.map(|((_, class), count)| (*class, *count)).collect();
        (own.recent(now)).for_each(|(_, class)| counts.failures[class] -= 1);
        counts
    }
}

fn replace<K: Ord + Copy, I: IntoIterator<Item = K>>(
    counts: &mut BTreeMap<K, u32>,
    old: I,
    new: I,
) {
    for key in new {
        *counts.entry(key).or_default() += 1;
    }
    for key in old {
        match counts.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&key)),
        }
    }
}

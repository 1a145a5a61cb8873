//! The simulated operator process: its timers, its status, and the faults that await it.

use std::collections::VecDeque;

use runwarden_sdk::time::{Timestamp, minutes};

use super::format::Fault;
use super::object::Object;
use super::world::World;
use crate::lifecycle::{Condition, Effect, Health, Reason};

#[derive(Debug, Default)]
pub struct Operator {
    /// The object's condition, and the policy that it comes from.
    pub status: Option<(Condition, Option<String>)>,
    /// Whether its last review of a plan waits for a person.
    pub needs_person: bool,
    /// Whether it has removed its finalizer.
    pub released: bool,
    /// The faults that strike its next requests.
    pub faults: VecDeque<Fault>,
    /// A fault for the nth reconcile that writes, even if that one writes only status.
    pub nth_write: Option<(u32, Fault)>,
    /// A fault that the last write left for the next reconcile.
    pub delayed_fault: Option<Fault>,
    pub reconciles: u32,
    /// How many reconciles wrote the memory, or would have but for a fault.
    pub writes: u32,
    /// How many reconciles in a row have failed.
    pub failures: u32,
    /// When the next reconcile is due.
    pub due: Option<Timestamp>,
    pub down_until: Timestamp,
    pub outage_until: Option<Timestamp>,
    /// Late requests, with when each arrives.
    pub in_flight: Vec<(Timestamp, Effect)>,
    pub stale_object: Option<Object>,
    /// An old world that the executor shows, and until when.
    pub stale_world: Option<(Timestamp, World)>,
    /// The last instant with a reconcile, and how many it had.
    burst: (Timestamp, u32),
    /// How many reconciles in a row wrote nothing.
    pub idle: u32,
    /// The time until which a policy last said to wait.
    awaited: Option<Timestamp>,
}

impl Operator {
    /// Schedules a reconcile at once, because something that it watches has changed.
    pub fn notify(&mut self, now: Timestamp) {
        (self.due, self.idle) = (Some(now.max(self.down_until)), 0);
    }

    /// Schedules a reconcile, unless an earlier one is due.
    pub fn requeue(&mut self, at: Timestamp) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    /// Takes the reconcile that is due, if one is. Returns how many there have been at this instant.
    pub fn begin(&mut self, now: Timestamp) -> Option<u32> {
        self.due.take_if(|due| !self.released && *due <= now)?;
        self.reconciles += 1;
        let earlier = if self.burst.0 == now { self.burst.1 } else { 0 };
        self.burst = (now, earlier + 1);
        Some(earlier + 1)
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        let due = self.due.filter(|_| !self.released);
        let stale_until = self.stale_world.as_ref().map(|(until, _)| *until);
        let arrivals = self.in_flight.iter().map(|(at, _)| *at);
        let timers = [due, stale_until, self.outage_until].into_iter().flatten();
        timers.chain(arrivals).min()
    }

    /// Starts on a new object, which has no status and has made no request.
    pub fn begin_new_object(&mut self, now: Timestamp) {
        (self.status, self.released, self.stale_object) = (None, false, None);
        self.stale_world = None;
        self.in_flight.clear();
        self.notify(now);
    }

    pub fn health_and_reason(&self) -> Option<(Health, Reason)> {
        (self.status.as_ref()).map(|(condition, _)| (condition.health, condition.reason))
    }

    /// Whether it is running, and none of its requests is in flight.
    pub fn is_at_rest(&self, now: Timestamp) -> bool {
        self.down_until <= now && self.in_flight.is_empty()
    }

    /// Counts a write, and takes the fault that strikes it.
    pub fn next_fault(&mut self, has_request: bool) -> Option<Fault> {
        self.writes += 1;
        let planted = self.nth_write.take_if(|(nth, _)| *nth == self.writes);
        let armed = || has_request.then(|| self.faults.pop_front()).flatten();
        planted.map(|(_, fault)| fault).or_else(armed)
    }

    /// Doubles the wait after each idle reconcile, so that a search can cover weeks quickly.
    pub fn skip_ahead(&mut self, now: Timestamp, awaited: Option<Timestamp>) {
        // The same time twice is a policy's deadline. Two different times are its polling.
        let deadline = awaited.filter(|_| awaited == self.awaited);
        self.awaited = awaited;
        if let Some(due) = self.due.filter(|&due| due <= now + minutes(5)) {
            let late = now + due.since(now).doubled(self.idle);
            self.due = Some(deadline.map_or(late, |deadline| deadline.min(late)));
        }
        self.idle += 1;
    }
}

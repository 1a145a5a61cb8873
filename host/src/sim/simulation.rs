//! One object's simulation: its parts, its clock and its log.

use std::fmt;

use runwarden_sdk::Phase;
use runwarden_sdk::time::{Duration, Timestamp};
use serde::Serialize;

use super::Bindable;
use super::audit::Audit;
use super::format::{Given, Outcome};
use super::mistakes::Mistakes;
use super::object::Object;
use super::operator::Operator;
use super::people::People;
use super::world::World;
use crate::lifecycle::Decision;

/// An object, its backend, the operator and the people around them, at one moment.
pub struct Simulation<'a> {
    pub(super) now: Timestamp,
    began: Timestamp,
    pub(super) object: Object,
    pub(super) world: World,
    pub(super) operator: Operator,
    pub(super) people: People,
    pub(super) mistakes: Mistakes,
    pub(super) audit: Audit,
    pub(super) policies: &'a mut dyn Bindable,
    pub(super) pace: Pace,
    pub(super) log: Vec<Entry>,
    /// Kept only with the log.
    pub(super) decisions: Vec<Decision>,
}

/// How the clock runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The operator wakes exactly when it would in production, and the log is kept.
    Exact,
    /// For a search: an idle operator sleeps twice as long each time, and there is no log.
    Hurried,
}

/// A line of the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// When, from the beginning.
    pub at: Duration,
    /// What happened.
    pub text: String,
}

impl<'a> Simulation<'a> {
    /// Creates the object, and lets the operator react.
    pub fn new(
        given: &Given,
        outcomes: &[Outcome],
        policies: &'a mut dyn Bindable,
        pace: Pace,
    ) -> Self {
        let mut simulation = Self::paused(given, outcomes, policies, pace);
        simulation.react();
        simulation
    }

    /// Creates the object, of which the operator has not yet heard.
    pub(super) fn paused(
        given: &Given,
        outcomes: &[Outcome],
        policies: &'a mut dyn Bindable,
        pace: Pace,
    ) -> Self {
        let object = Object::new(given);
        let now = object.subject.created_at;
        let mut world = World::new(object.subject.object.kind, given.resources, outcomes);
        world.inputs = object.inputs.digest();
        Self {
            now,
            began: now,
            world,
            object,
            operator: Operator::new(now),
            people: People::default(),
            mistakes: Mistakes::default(),
            audit: Audit::default(),
            policies,
            pace,
            log: Vec::new(),
            decisions: Vec::new(),
        }
    }

    /// Lets so much time pass.
    pub fn wait(&mut self, time: Duration) {
        self.wait_until(time, |_| false);
    }

    /// Lets time pass until `done`, but no more than `limit`. Returns whether it came about.
    pub fn wait_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !done(self) {
            let timers = [
                self.world.next_change(),
                self.operator.next_timer(),
                self.people.next_visit,
            ];
            // A timer that is not ahead is at the end of time, where the clock stops.
            let next = timers.into_iter().flatten().min();
            let Some(next) = next.filter(|&next| self.now < next && next <= end) else {
                self.now = end;
                return false;
            };
            self.now = next;
            self.react();
        }
        true
    }

    /// Lets everything happen that is due at this moment.
    pub(super) fn react(&mut self) {
        loop {
            let changed = self.deliver_late_requests() | self.world.advance(self.now);
            self.report_news();
            if changed | self.visit() | self.hand_over() {
                self.notice();
            } else if !self.operate() {
                return;
            }
        }
    }

    /// Tells those who watch that something has changed.
    pub(super) fn notice(&mut self) {
        self.operator.rouse(self.now);
        self.people.rouse(self.now);
    }

    /// Adds a line to the log, if one is kept.
    pub(super) fn say<T: fmt::Display>(&mut self, text: impl FnOnce(&Self) -> T) {
        if self.pace == Pace::Exact {
            let (at, text) = (self.elapsed(self.now), text(self).to_string());
            self.log.push(Entry { at, text });
        }
    }

    pub(super) fn elapsed(&self, at: Timestamp) -> Duration {
        at.since(self.began)
    }

    fn report_news(&mut self) {
        for (index, phase) in std::mem::take(&mut self.world.news) {
            self.audit.run_entered(&self.world, index, phase);
            self.say(|simulation| {
                let run = &simulation.world.runs[index];
                let (approved, run) = (run.approved, &run.seen);
                let detail = match (phase, &run.error) {
                    (Phase::Queued, _) if approved => ": approved".to_owned(),
                    (Phase::Queued, _) => format!(": {} by {}", run.operation, run.started_by),
                    (Phase::Failed, Some(error)) => format!(": {}", error.class),
                    _ => String::new(),
                };
                format!("{} {phase}{detail}", run.id)
            });
        }
    }
}

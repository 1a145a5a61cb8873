//! Everything that the simulated operator reads and writes: the clock, the object and its world.

use std::fmt;

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{Kind, Phase};
use serde::Serialize;

use super::Bindable;
use super::audit::Audit;
use super::format::{Given, Others, Outcome};
use super::object::Object;
use super::operator::Operator;
use super::world::World;
use crate::lifecycle::{Decision, Effect};

/// How long the operator takes to restart.
const RESTART: Duration = seconds(5);

pub struct Environment<'a> {
    pub now: Timestamp,
    pub began: Timestamp,
    pub object: Object,
    pub world: World,
    /// What the other objects are doing, and since when.
    pub others: (Others, Timestamp),
    pub operator: Operator,
    pub audit: Audit,
    pub policies: &'a mut dyn Bindable,
    /// Whether the policy under test has been removed.
    pub policy_removed: bool,
    pub pace: Pace,
    pub log: Vec<Entry>,
    /// The decisions made so far. They are recorded only when the log is kept.
    pub decisions: Vec<Decision>,
}

/// How the clock runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The operator reconciles exactly when it would in production, and the log is kept.
    Exact,
    /// For a search: an idle operator waits twice as long each time, and there is no log.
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

impl<'a> Environment<'a> {
    pub fn new(
        given: &Given,
        outcomes: &[Outcome],
        policies: &'a mut dyn Bindable,
        pace: Pace,
    ) -> Self {
        let object = Object::new(given);
        let (now, mut operator) = (object.subject.created_at, Operator::default());
        let mut world = World::new(object.subject.object.kind, given.resources, outcomes);
        world.inputs = object.inputs.digest();
        world.commit = given.commit.as_ref().map(|commit| commit.long().into());
        operator.notify(now);
        Self {
            now,
            began: now,
            object,
            world,
            others: (given.fleet.clone().unwrap_or_default(), now),
            operator,
            audit: Audit::default(),
            policies,
            policy_removed: false,
            pace,
            log: Vec::new(),
            decisions: Vec::new(),
        }
    }

    /// Adds a line to the log, if one is kept.
    pub fn say<T: fmt::Display>(&mut self, text: impl FnOnce(&Self) -> T) {
        if self.pace == Pace::Exact {
            let (at, text) = (self.now.since(self.began), text(self).to_string());
            self.log.push(Entry { at, text });
        }
    }

    /// Lets late requests arrive and runs move on. Returns whether anything changed.
    pub fn advance(&mut self) -> bool {
        let changed = self.deliver_late_requests() | self.world.advance(self.now);
        self.log_transitions();
        changed
    }

    /// Restarts the operator. Only the memory survives, as JSON.
    pub fn restart(&mut self) {
        let json = serde_json::to_string(&self.object.memory);
        match json.and_then(|json| serde_json::from_str(&json)) {
            Ok(memory) if self.object.memory == memory => self.object.memory = memory,
            _ => self.audit.breach("the memory does not survive as JSON"),
        }
        self.operator.down_until = self.now + RESTART;
        self.operator.notify(self.now);
    }

    /// Replaces the object with one from the same manifest that has no status.
    pub fn restore(&mut self) {
        let name = self.object.subject.object.name.clone();
        let mut restored = self.object.again(name, self.now);
        // A Workspace records its served requests in an annotation.
        let memory = &self.object.memory;
        if self.world.state.kind == Kind::Workspace
            && memory.intent.is_none()
            && !memory.owes_a_run()
        {
            restored.memory.served.clone_from(&memory.served);
        }
        restored.successor = self.object.successor.take();
        self.replace_object(restored);
    }

    pub fn remove_policy(&mut self) {
        let mut roster = |removed| {
            self.policies.bind(&self.object.subject.object, removed);
            self.policies.roster()
        };
        let (before, after) = (roster(false), roster(true));
        let gone = before
            .into_iter()
            .filter(|(name, _)| !after.contains_key(name));
        self.audit.unguarded = gone.flat_map(|(_, binding)| binding.steps).collect();
        self.policy_removed = true;
    }

    pub fn replace_object(&mut self, object: Object) {
        self.object = object;
        self.world.inputs = self.object.inputs.digest();
        self.world.change_owner(self.now);
        self.operator.begin_new_object(self.now);
        self.audit.unguarded.clear();
    }

    /// Ends outages and stale reads, and serves late requests. Returns whether there were any.
    fn deliver_late_requests(&mut self) -> bool {
        let (now, operator) = (self.now, &mut self.operator);
        let mut changed = operator.outage_until.take_if(|end| *end <= now).is_some();
        changed |= (operator.stale_world.take_if(|(end, _)| *end <= now)).is_some();
        for (_, effect) in operator.in_flight.extract_if(.., |(at, _)| *at <= now) {
            changed = true;
            if let (Ok(()), Effect::Start(intent)) = (self.world.serve(&effect, now), &effect)
                && let Some(run) = self.world.runs.last_mut()
            {
                run.overdue = self.object.memory.intent.as_ref() != Some(intent);
            }
        }
        changed
    }

    fn log_transitions(&mut self) {
        for (index, phase) in std::mem::take(&mut self.world.transitions) {
            self.audit.run_entered(&self.world, index, phase);
            self.say(|env| {
                let run = &env.world.runs[index];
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

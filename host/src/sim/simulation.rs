//! One object's simulation: it runs the clock, and follows a scenario's timeline.

use runwarden_sdk::time::{Duration, hours};
use runwarden_sdk::{Mode, Operation, Step};

use super::Bindable;
use super::environment::{Environment, Pace};
use super::format::{
    Event, Given, Mismatch, Outcome, RunSummary, Scenario, StateFate, Status, Summary, Word,
};
use super::host::reconcile_if_due;
use super::people::People;
use super::world::Run;

/// How long an event waits for what it needs.
const EVENT_TIMEOUT: Duration = hours(24);
/// The most decisions in a scenario, which keeps them all. A run takes two or three.
pub(super) const MAX_DECISIONS: usize = 50_000;

/// An object, its world, the operator and the people around them.
pub struct Simulation<'a> {
    pub env: Environment<'a>,
    people: People,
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

    /// Creates the object, which the operator has not reconciled yet.
    pub(super) fn paused(
        given: &Given,
        outcomes: &[Outcome],
        policies: &'a mut dyn Bindable,
        pace: Pace,
    ) -> Self {
        Self {
            env: Environment::new(given, outcomes, policies, pace),
            people: People::default(),
        }
    }

    /// Follows the timeline, waits for the `settle` time, and returns the mismatches.
    pub(super) fn follow(&mut self, scenario: &Scenario) -> Vec<Mismatch> {
        for (index, event) in scenario.timeline.iter().enumerate() {
            let mut failures = match (self.perform(event), event) {
                _ if self.is_too_long() => break,
                (Err(lack), _) => vec![Mismatch::new(
                    "",
                    event,
                    format!("{lack} in {EVENT_TIMEOUT}"),
                )],
                (Ok(()), Event::Expect(expect)) => expect.compare(&self.summary()),
                (Ok(()), _) => continue,
            };
            for failure in &mut failures {
                let place = format!("event {} {}", index + 1, failure.what);
                failure.what = place.trim_end().to_owned();
            }
            if !failures.is_empty() {
                return failures;
            }
        }
        self.wait(scenario.settle());
        if self.is_too_long() {
            let limit = format!("at most {MAX_DECISIONS}, the limit of a scenario");
            return vec![Mismatch::new("decisions", limit, "more; cover less time")];
        }
        scenario.expect.compare(&self.summary())
    }

    /// Waits for what the event needs, makes it happen and lets the operator react.
    /// The error says what it waited for in vain.
    pub fn perform(&mut self, event: &Event) -> Result<(), &'static str> {
        self.wait_until(EVENT_TIMEOUT, |now| now.lacks(event).is_none());
        if let Some(lack) = self.lacks(event) {
            return Err(lack);
        }
        match event {
            Event::Wait(time) => self.wait(*time),
            Event::Until(_) | Event::Expect(_) => {}
            _ => {
                self.env.say(|_| format!("> {event}"));
                self.people.happen(event, &mut self.env);
                self.notify();
                self.react();
            }
        }
        Ok(())
    }

    /// Advances the clock by `time`.
    pub fn wait(&mut self, time: Duration) {
        self.wait_until(time, |_| false);
    }

    /// Advances the clock until `done`, by at most `limit`. Returns whether `done` became true.
    pub fn wait_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.env.now + limit;
        while !done(self) {
            if self.is_too_long() {
                return false;
            }
            let timers = [
                self.env.world.next_change(),
                self.env.operator.next_timer(),
                self.people.next_visit,
            ];
            // A timer that is not in the future has saturated, so the clock can go no further.
            let next = timers.into_iter().flatten().min();
            let Some(next) = next.filter(|&next| self.env.now < next && next <= end) else {
                self.env.now = end;
                return false;
            };
            self.env.now = next;
            self.react();
        }
        true
    }

    /// Why the event cannot happen now, if it cannot.
    pub fn lacks(&self, event: &Event) -> Option<&'static str> {
        self.people.lacks(event, &self.env)
    }

    /// Whether the object that the simulation began with has gone.
    pub fn is_gone(&self) -> bool {
        self.people.copy.original_is_gone(&self.env)
    }

    /// Lets everything happen that is due at this moment.
    pub fn react(&mut self) {
        loop {
            let (env, people) = (&mut self.env, &mut self.people);
            if env.advance() | people.visit(env) | people.copy.take_over(env) {
                self.notify();
                continue;
            }
            let before = env.operator.health_and_reason();
            if !reconcile_if_due(env) {
                return;
            }
            if env.operator.health_and_reason() != before {
                people.notify(env.now);
            }
        }
    }

    fn is_too_long(&self) -> bool {
        self.env.decisions.len() > MAX_DECISIONS
    }

    /// Tells the operator and the people that something has changed.
    fn notify(&mut self) {
        self.env.operator.notify(self.env.now);
        self.people.notify(self.env.now);
    }

    /// The current state, for a scenario's `expect`.
    pub fn summary(&self) -> Summary {
        let (operator, world) = (&self.env.operator, &self.env.world);
        let status = operator.status.clone().filter(|_| !self.is_gone());
        let (condition, policy) = status.unzip();
        let reviewed = (self.env.decisions.iter()).rfind(|it| it.input.step == Step::Review);
        Summary {
            runs: world.runs.iter().map(|run| self.summarize(run)).collect(),
            max_attempts: self.env.audit.max_attempts,
            status: match &condition {
                Some(condition) => condition.health.into(),
                None if self.is_gone() => Status::Gone,
                None => Status::Reconciling,
            },
            reason: condition.as_ref().map(|condition| Word(condition.reason)),
            message: condition.map(|condition| condition.message),
            policy: policy.flatten(),
            state: if world.state.exists {
                StateFate::Kept
            } else {
                StateFate::Deleted
            },
            resources: world.state.resources,
            locked: world.state.lock.is_some(),
            copy: self.people.copy.status(&self.env),
            findings: reviewed.map(|it| it.findings()).unwrap_or_default(),
        }
    }

    fn summarize(&self, run: &Run) -> RunSummary {
        let seen = &run.seen;
        let created_at = seen.created_at.unwrap_or_default();
        let previous = self.env.world.runs[..run.index]
            .last()
            .and_then(Run::ended_at);
        RunSummary {
            operation: seen.operation,
            phase: seen.phase,
            started_by: seen.started_by,
            ended_by: seen.ended_by,
            trigger: seen.trigger,
            plan_only: seen.plan_only,
            mode: match seen.operation {
                Operation::Refresh => Some(Mode::RefreshOnly),
                _ => run.mode,
            },
            error: seen.error.as_ref().map(|error| error.class),
            at: created_at.since(self.env.began),
            after: previous.map(|end| created_at.since(end)),
            ended_at: run.ended_at().map(|end| end.since(self.env.began)),
        }
    }
}

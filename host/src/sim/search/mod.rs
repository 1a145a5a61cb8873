//! The search: random lifecycles, each from a seed, until a policy gets one wrong.

mod coverage;
mod generate;
mod shrink;
mod targeted;

use std::fmt;

use runwarden_sdk::time::{Duration, hours};
use serde::{Serialize, Serializer};

pub use self::coverage::{Coverage, Situation};
pub(super) use self::generate::Generator;
use super::format::{Event, Expect, Given, Misbehaviour, Scenario, Status};
use super::{Bindable, Pace, Report, Simulation, play};
use crate::lifecycle::NoPolicies;

/// What a search tries, and what it counts as wrong.
#[derive(Clone, Debug)]
pub struct Search {
    /// The same seed gives the same lifecycles.
    pub seed: u64,
    /// What is fixed about the object. The rest is chosen at random.
    pub given: Given,
    /// How long a deletion may take once nothing goes wrong and a person helps.
    pub patience: Duration,
    /// More runs in a row than this count as endless.
    pub max_attempts: u32,
    /// Whether a policy is asked `idle`. Most objects then allow their expiry.
    pub may_expire: bool,
}

/// A lifecycle that went wrong, made as short as it can be.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What is wrong.
    pub flaw: Flaw,
    /// A test that fails until the flaw is fixed.
    pub scenario: Scenario,
    /// How that test fails.
    pub report: Report,
}

/// What can be wrong with a lifecycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A guarantee was broken.
    Breach,
    /// A policy trapped, ran out of a limit or answered nonsense.
    Fault,
    /// The guard refused an answer.
    Refusal,
    /// Runs followed each other without end.
    EndlessRuns,
    /// A deletion never finished.
    StuckDeletion,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            seed: 0,
            given: Given::default(),
            // Long enough for two plans that each wait for a weekly change window.
            patience: hours(24 * 15),
            max_attempts: 30,
            may_expire: false,
        }
    }
}

impl Search {
    /// Checks that the scenarios which it finds would be valid ones.
    pub fn check(&self) -> Result<(), String> {
        let scenario = Scenario {
            given: self.given.clone(),
            ..Scenario::default()
        };
        self.as_test(Flaw::StuckDeletion, scenario).check()
    }

    /// Tries the lifecycle with this number. Odd numbers target one failure each, and so do the first even ones. See `targeted`.
    pub fn try_lifecycle(&self, number: u32, policies: &mut dyn Bindable) -> Option<Finding> {
        let mut generator = Generator::new(self.seed, number);
        let mut scenario = match number % 2 {
            0 => targeted::lasting(&mut generator, &self.given, self.patience, number / 2)
                .unwrap_or_else(|| generator.opening(&self.given)),
            _ => targeted::opening(&mut generator, &self.given, self.seed, number / 2),
        };
        if self.may_expire {
            (scenario.given.allow_expiry).get_or_insert(!generator.one_in(4));
        }
        let aimed = std::mem::take(&mut scenario.timeline);
        let (given, outcomes) = (&scenario.given, &scenario.outcomes);
        let mut simulation = Simulation::new(given, outcomes, policies, Pace::Hurried);
        for event in aimed.into_iter().chain(generator.timeline(self.patience)) {
            if self.is_over(&simulation) {
                break;
            }
            if simulation.lacks(&event).is_none() && self.perform(&mut simulation, &event) {
                scenario.timeline.push(event);
            }
        }
        let flaw = self.conclude(&mut simulation, &scenario)?;

        // At the hurried pace the clock can skip the one hour in which a policy would approve, so check at the exact pace.
        let mut shows =
            |scenario: &Scenario, pace| self.flaw(scenario, policies, pace) == Some(flaw);
        shows(&scenario, Pace::Exact).then_some(())?;
        let mut small = shrink::shrink(scenario.clone(), |less| shows(less, Pace::Hurried));
        if !shows(&small, Pace::Exact) {
            small = shrink::shrink(scenario, |less| shows(less, Pace::Exact));
        }
        let mut scenario = self.as_test(flaw, small);
        if flaw != Flaw::StuckDeletion {
            scenario.settle = self.time_to_show(&scenario, policies);
        }
        let scenario = self.without_needless_help(scenario, policies);
        let report = play(&scenario, policies);
        Some(Finding {
            flaw,
            scenario,
            report,
        })
    }

    fn flaw(&self, scenario: &Scenario, policies: &mut dyn Bindable, pace: Pace) -> Option<Flaw> {
        self.conclude(&mut self.rehearse(scenario, policies, pace)?, scenario)
    }

    /// The time from the last event until the flaw shows, rounded up to whole hours. The saved test
    /// stops there instead of running for days.
    fn time_to_show(&self, scenario: &Scenario, policies: &mut dyn Bindable) -> Option<Duration> {
        let mut simulation = self.rehearse(scenario, policies, Pace::Exact)?;
        let last_event = simulation.env.now;
        self.conclude(&mut simulation, scenario);
        Some(hours(
            simulation.env.now.since(last_event).as_secs() / 3600 + 1,
        ))
    }

    /// The simulation after the scenario's last event, if all of them can happen.
    fn rehearse<'a>(
        &self,
        scenario: &Scenario,
        policies: &'a mut dyn Bindable,
        pace: Pace,
    ) -> Option<Simulation<'a>> {
        let mut simulation = Simulation::new(&scenario.given, &scenario.outcomes, policies, pace);
        let mut events = scenario.timeline.iter();
        let possible = events.all(|event| self.perform(&mut simulation, event));
        possible.then_some(simulation)
    }

    /// As [`Simulation::perform`], but it stops waiting once the object is gone or a flaw is found.
    fn perform(&self, simulation: &mut Simulation, event: &Event) -> bool {
        if let Event::Wait(time) = event {
            simulation.wait_until(*time, |now| self.is_over(now));
            return true;
        }
        simulation.perform(event).is_ok()
    }

    fn conclude(&self, simulation: &mut Simulation, scenario: &Scenario) -> Option<Flaw> {
        let over = simulation.wait_until(self.patience, |now| self.is_over(now));
        let helped = scenario.timeline.last() == Some(&Event::Help);
        let stuck = !over && helped && simulation.env.object.is_deleting();
        (self.flaw_so_far(simulation)).or(stuck.then_some(Flaw::StuckDeletion))
    }

    fn is_over(&self, simulation: &Simulation) -> bool {
        simulation.is_gone() || self.flaw_so_far(simulation).is_some()
    }

    fn flaw_so_far(&self, simulation: &Simulation) -> Option<Flaw> {
        let audit = &simulation.env.audit;
        let flaws = [
            (!audit.breaches.is_empty(), Flaw::Breach),
            (
                audit.misbehaviour.contains_key(&Misbehaviour::Faults),
                Flaw::Fault,
            ),
            (
                audit.misbehaviour.contains_key(&Misbehaviour::Refusals),
                Flaw::Refusal,
            ),
            (audit.max_attempts > self.max_attempts, Flaw::EndlessRuns),
        ];
        (flaws.into_iter()).find_map(|(found, flaw)| found.then_some(flaw))
    }

    /// Faults, refusals and breaches fail any scenario, so they need no expectation of their own.
    fn as_test(&self, flaw: Flaw, mut scenario: Scenario) -> Scenario {
        scenario.name.text = flaw.remedied().into();
        scenario.settle = Some(self.patience);
        scenario.expect = Expect {
            status: (flaw == Flaw::StuckDeletion).then_some(Status::Gone),
            max_attempts: (flaw != Flaw::StuckDeletion).then_some(self.max_attempts),
            ..Expect::default()
        };
        scenario
    }

    /// Drops the final `help` if `standard` passes without it and the policies still fail.
    fn without_needless_help(&self, scenario: Scenario, policies: &mut dyn Bindable) -> Scenario {
        let mut less = scenario.clone();
        let needless = less.timeline.pop() == Some(Event::Help)
            && play(&less, &mut NoPolicies).failures.is_empty()
            && !play(&less, policies).failures.is_empty();
        if needless { less } else { scenario }
    }
}

impl Flaw {
    /// A stable name for it, usable in a file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Breach => "broken-guarantee",
            Self::Fault => "fault",
            Self::Refusal => "refusal",
            Self::EndlessRuns => "endless-runs",
            Self::StuckDeletion => "stuck-deletion",
        }
    }

    fn remedied(self) -> &'static str {
        match self {
            Self::Breach => "no guarantee is broken",
            Self::Fault => "every question gets an answer",
            Self::Refusal => "the guard refuses nothing",
            Self::EndlessRuns => "the runs come to an end",
            Self::StuckDeletion => "the deletion finishes",
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Breach => "a guarantee is broken, which is a bug in Runwarden; please report it",
            Self::Fault => "a policy traps, runs out of a limit or answers nonsense",
            Self::Refusal => "the guard refuses a policy's answer",
            Self::EndlessRuns => "run follows run without end",
            Self::StuckDeletion => "a deletion never finishes",
        })
    }
}

impl Serialize for Flaw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

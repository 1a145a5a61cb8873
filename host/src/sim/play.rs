//! Runs one test, a case or a scenario, against a chain of policies.

use runwarden_sdk::{Answer, Input};
use serde::Serialize;

use super::details::{self, PlanFile};
use super::format::{Case, Mismatch, Scenario, Summary};
use super::{Bindable, Entry, Pace, Simulation};
use crate::lifecycle::{self, Decision, Findings, PolicyChain, Ruling, Vote};

/// A test's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The mismatches. The test has passed if there are none.
    pub failures: Vec<Mismatch>,
    /// A case's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// How a scenario ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Summary>,
    /// What happened in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Entry>,
    /// Its decisions, as the operator would record them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
}

/// Plays a scenario to its end, or to the first event that fails.
pub fn play(scenario: &Scenario, policies: &mut dyn Bindable) -> Report {
    let (given, outcomes) = (&scenario.given, &scenario.outcomes);
    let mut simulation = Simulation::new(given, outcomes, policies, Pace::Exact);
    let mut failures = simulation.follow(scenario);
    let audit = &simulation.env.audit;
    for (sort, what) in &audit.misbehaviour {
        if !scenario.allow.contains(sort) {
            failures.push(Mismatch::new(sort, "none", what));
        }
    }
    let breaches = audit.breaches.iter();
    failures.extend(breaches.map(|what| Mismatch::new("a bug in Runwarden", "none", what)));
    Report {
        failures,
        answer: None,
        end: Some(simulation.summary()),
        timeline: simulation.env.log,
        decisions: simulation.env.decisions,
    }
}

/// Asks a case's question. `plan` is the file that the case names.
pub fn ask(case: &Case, plan: Option<PlanFile>, policies: &mut dyn PolicyChain) -> Report {
    let mut report = Report::default();
    match case.given.input(case.step.0) {
        Ok(mut input) => {
            details::supply(policies, &mut input, plan);
            let (vote, findings) = answer(policies, &mut input);
            let verdict = lifecycle::judge(&vote.answer, &input);
            report.failures =
                (case.expect.long()).compare(&vote.policy, &vote.answer, &verdict, &findings);
            // A fault counts as `hold`, and must not satisfy a case that expects `hold`.
            if let Some(why) = vote.answer.reason.as_ref().filter(|_| vote.fault) {
                let what = format!("{} failed: {why}", vote.policy);
                report.failures = vec![Mismatch::new("faults", "none", what)];
            }
            report.answer = Some(vote.answer);
        }
        Err(error) => report.failures = vec![Mismatch::new("given", "facts", error)],
    }
    report
}

/// The vote that counts among these policies alone: `pass` where `standard` would answer.
/// A fault is not hidden by another policy's refusal.
fn answer(policies: &mut dyn PolicyChain, input: &mut Input) -> (Vote, Findings) {
    let Ruling { votes, chosen } = lifecycle::consult(policies, input);
    let findings = Findings::of(&votes, input);
    let fault = votes.into_iter().find(|vote| vote.fault && !vote.shadow);
    let own = (!chosen.is_standard()).then_some(chosen);
    let none = || Vote::new("(none)", Ok(Answer::default()));
    (fault.or(own).unwrap_or_else(none), findings)
}

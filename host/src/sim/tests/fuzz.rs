//! Damaged test files.

use crate::fuzz::{fuzz, named};
use crate::lifecycle::NoPolicies;
use crate::sim::format::{TestFile, write};
use crate::sim::{Pace, Simulation, ask};

const CASES: &str = "\
policy: builtin:standard
chain: [self, {policy: ../other, mode: shadow, settings: {limit: 1}}]
cases:
  - name: a case
    step: retry
    given:
      now: 2027-01-31T09:30:00+01:00
      object: {labels: {tier: 1}, deletionPolicy: soft}
      runs: {attempts: 2, tracked: {phaseSeconds: 90s, error: {class: throttled}}}
    expect: {action: retry, after: 90s}
";

const SCENARIO: &str = "\
scenarios:
  - name: a scenario
    given: {kind: Stack, resources: 2, driftInterval: 1h, labels: {a: b}, now: 2027-01-31T09:30:00Z}
    outcomes:
      - {fail: throttled, during: planning, times: 2}
      - {leave: 1, take: 5m}
    timeline:
      - request: apply
      - until: {run: 1, phase: failed}
      - edit: {annotations: {a: b}, applyMethod: auto}
      - outage: 2m
      - fault: lost-reply
      - resources: 4
      - wait: 90s
      - delete
    settle: 10m
    expect: {status: Gone, runs: 3}
";

#[test]
fn a_case_is_refused_by_name_or_gets_a_verdict() {
    fuzz(&[CASES], |bytes| {
        let files = named(TestFile::parse("file", bytes))?;
        let cases = Vec::from_iter(files.into_iter().flat_map(|file| file.cases));
        for case in &cases {
            let report = ask(case, None, &mut NoPolicies);
            assert!(report.answer.is_some() || !report.failures.is_empty());
        }
        cases.first().map(drop)
    });
}

#[test]
fn a_scenario_is_refused_by_name_or_plays_safely_and_reads_back_the_same() {
    fuzz(&[SCENARIO], |bytes| {
        let files = named(TestFile::parse("file", bytes))?;
        let scenarios = Vec::from_iter(files.into_iter().flat_map(|file| file.scenarios));
        for scenario in &scenarios {
            let written = write::scenario(scenario);
            let again = TestFile::parse("written", written.as_bytes()).expect(&written);
            assert_eq!(write::scenario(&again[0].scenarios[0]), written);

            let (given, outcomes, mut standard) = (&scenario.given, &scenario.outcomes, NoPolicies);
            let mut simulation = Simulation::new(given, outcomes, &mut standard, Pace::Hurried);
            simulation.follow(scenario);
            assert_eq!(simulation.env.audit.breaches, [].into());
        }
        scenarios.first().map(drop)
    });
}

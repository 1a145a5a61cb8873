//! Seeded properties: whatever a policy answers, no guarantee breaks; once faults stop, things
//! converge and stay quiet. `SIM_LIFECYCLES` sets how many lifecycles each tries.

use std::cell::Cell;
use std::ops::Range;

use runwarden_sdk::time::{hours, seconds};
use runwarden_sdk::{Action, Answer, Input, Mode, Step};

use super::Answering;
use crate::lifecycle::NoPolicies;
use crate::policy::{Code, Config, Policy};
use crate::sim::format::{Event, Given, Scenario, Status, write};
use crate::sim::search::{Coverage, Generator, Search};
use crate::sim::{Pace, Policies, Simulation};

fn lifecycles() -> Range<u32> {
    0..std::env::var("SIM_LIFECYCLES").map_or(500, |count| count.parse().unwrap())
}

/// A random answer, biased towards those that make progress.
fn whim(generator: &mut Generator, input: &Input) -> Result<Answer, String> {
    let other = generator.pick(Step::ALL);
    let action = match generator.below(20) {
        0 => return Err("it trapped".into()),
        1 => generator.pick(other.actions()),
        2 => generator.pick(&[Action::Wait, Action::Hold]),
        3..=9 => Action::Pass,
        _ if input.step == Step::Progress && !generator.one_in(4) => Action::Pass,
        _ => generator.pick(input.step.actions()),
    };
    let mut answer = Answer::new(action);
    answer.after = generator
        .pick(&[None, Some(0), Some(7), Some(u64::MAX)])
        .map(seconds);
    answer.mode = generator.pick(&[None, None, Some(Mode::NoRefresh), Some(Mode::RefreshOnly)]);
    let newer = input.runs.newer.get(generator.below(3) as usize);
    answer.run = Some(newer.map_or("run-1".into(), |run| run.id.clone()));
    Ok(answer)
}

/// Plays a random lifecycle with `edit` applied to its events, and calls `check` at its end. The
/// policy answers at random until the `help` event.
fn at_whim(
    seed: u64,
    edit: fn(&mut Generator, &mut Vec<Event>),
    check: fn(&mut Simulation) -> bool,
) {
    for number in lifecycles() {
        let (mut generator, mut whims) =
            (Generator::new(seed, number), Generator::new(!seed, number));
        let mut scenario: Scenario = generator.opening(&Given::default());
        scenario.given.drift_interval = scenario.given.drift_interval.map(|_| hours(1));
        let mut events = generator.timeline(hours(2));
        edit(&mut generator, &mut events);

        let (helped, hot) = (Cell::new(false), Cell::new(0));
        let mut policy = Answering(|input: &Input| {
            // Pass now and then: a policy whose answer changed on every call would itself cause a
            // hot loop.
            hot.set(hot.get() + 1);
            let calm = helped.get() || hot.get() % 64 >= 48;
            if calm {
                Ok(Answer::default())
            } else {
                whim(&mut whims, input)
            }
        });
        let (given, outcomes) = (&scenario.given, &scenario.outcomes);
        let mut simulation = Simulation::new(given, outcomes, &mut policy, Pace::Hurried);
        for event in events {
            helped.set(event == Event::Help);
            if !simulation.is_gone() && simulation.lacks(&event).is_none() {
                simulation.perform(&event).unwrap();
                scenario.timeline.push(event);
            }
        }
        let holds = check(&mut simulation);
        let story = || format!("lifecycle {number}\n{}", write::scenario(&scenario));
        assert_eq!(simulation.env.audit.breaches, [].into(), "{}", story());
        assert!(holds, "{}{:?}", story(), simulation.summary());
    }
}

#[test]
fn whatever_a_policy_answers_no_guarantee_breaks_and_without_it_the_deletion_finishes() {
    let now_and_then_by_crd = |generator: &mut Generator, events: &mut Vec<Event>| {
        let deletions = events.iter_mut().filter(|event| **event == Event::Delete);
        (deletions.filter(|_| generator.one_in(8))).for_each(|event| *event = Event::DeleteCrd);
    };
    at_whim(1, now_and_then_by_crd, |simulation| {
        simulation.wait_until(hours(24), |now| now.is_gone())
    });
}

#[test]
fn once_faults_stop_an_object_becomes_ready_and_stays_quiet() {
    let never_deleted = |_: &mut Generator, events: &mut Vec<Event>| {
        events.retain(|event| *event != Event::Delete);
    };
    at_whim(2, never_deleted, |simulation| {
        simulation.env.object.drift_interval = None;
        simulation.wait(hours(24));
        simulation.summary().status == Status::Ready && simulation.is_quiet()
    });
}

#[test]
fn an_object_that_nobody_helps_stays_quiet_too() {
    for number in lifecycles() {
        let mut generator = Generator::new(3, number);
        let (opening, mut events) = (
            generator.opening(&Given::default()),
            generator.timeline(hours(2)),
        );
        events.retain(|event| *event != Event::Help);
        let (given, outcomes, mut standard) = (&opening.given, &opening.outcomes, NoPolicies);
        let mut simulation = Simulation::new(given, outcomes, &mut standard, Pace::Hurried);
        for event in &events {
            if simulation.lacks(event).is_none() {
                simulation.perform(event).unwrap();
            }
        }
        simulation.env.object.drift_interval = None;
        simulation.wait(hours(48));
        let quiet = simulation.is_quiet();
        assert!(quiet, "lifecycle {number}: {:?}", simulation.summary());
    }
}

#[test]
fn those_who_help_in_a_search_belong_to_the_groups_that_must_approve() {
    let config = Config::parse("p", b"settings: {count: 1, groups: [sre]}").unwrap();
    let policy = Policy::new("p", config, Code::builtin("require-approvals").unwrap());
    let mut bound = Coverage::new(Policies::new([policy.unwrap()]));
    let finding = (0..6).find_map(|number| Search::default().try_lifecycle(number, &mut bound));
    assert_eq!(finding.map(|it| write::scenario(&it.scenario)), None);
}

#[test]
fn the_search_finds_no_flaw_in_standard() {
    // Bound by name, so that its removal is one of the things that can happen.
    let standard = Policy::new(
        "bound",
        Config::default(),
        Code::builtin("standard").unwrap(),
    );
    let (search, mut bound) = (Search::default(), Policies::new([standard.unwrap()]));
    let finding = lifecycles().find_map(|number| search.try_lifecycle(number, &mut bound));
    if let Some(found) = finding {
        panic!(
            "{}{:#?}",
            write::scenario(&found.scenario),
            found.report.failures
        );
    }
}

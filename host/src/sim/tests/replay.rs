//! Recorded decisions, taken again and turned into cases.

use runwarden_sdk::testing::given;
use runwarden_sdk::time::hours;
use runwarden_sdk::{Action, Answer, Input, Step};

use super::{Answering, parse};
use crate::lifecycle::{Decision, Enforcement, Verdict, Vote};
use crate::policy::{Code, Config, Policy};
use crate::sim::format::Given;
use crate::sim::search::Generator;
use crate::sim::{Pace, Simulation, as_case, replay};

/// What each policy answered.
type Said<'a> = &'a [(&'a str, Action)];

/// A review that `standard` would approve, with these votes, of which the first counted.
fn review(said: Said) -> Decision {
    let vote = |&(policy, action)| Vote::new(String::from(policy), Ok(Answer::new(action)));
    let votes: Vec<_> = said.iter().map(vote).collect();
    Decision {
        input: given(Step::Review).into(),
        policy: votes[0].policy.clone(),
        answer: votes[0].answer.clone(),
        votes,
        guard: Verdict::Allowed,
    }
}

#[test]
fn a_new_policy_takes_the_place_of_its_namesake_and_the_others_answer_as_before() {
    let approver = Policy::new("p", Config::default(), Code::builtin("standard").unwrap()).unwrap();
    let table: [(Said, Action, bool); 6] = [
        (&[("p", Action::Hold)], Action::Approve, true),
        (&[("platform/p", Action::Hold)], Action::Approve, true),
        (&[("q", Action::Hold)], Action::Hold, false),
        (
            &[("p", Action::Discard), ("q", Action::Hold)],
            Action::Hold,
            true,
        ),
        (&[("p", Action::Wait)], Action::Approve, false),
        (&[("standard", Action::Wait)], Action::Approve, true),
    ];
    for (said, action, changed) in table {
        let now = replay(&[&review(said)], &approver, &|_| unreachable!()).remove(0);
        assert_eq!(
            (now.answer.action, now.changed),
            (action, changed),
            "{said:?}"
        );
    }
}

#[test]
fn the_case_of_an_advisory_platform_policy_has_one_chain() {
    let mut decision = review(&[("p", Action::Hold)]);
    decision.input.fleet.cluster = Some(Default::default());
    decision.votes[0].platform = true;
    decision.votes[0].enforcement = Enforcement::Advisory;

    let file = parse(&as_case(&decision, "a", None)).unwrap().remove(0);

    let link = file.chain.unwrap()[0].long();
    assert!(link.platform);
    assert_eq!(link.enforcement, Some(Enforcement::Mandatory));
}

#[test]
fn any_question_that_was_asked_reads_back_from_its_case_unchanged() {
    let mut asked = Vec::new();
    for number in 0..8 {
        let mut generator = Generator::new(6, number);
        let mut opening = generator.opening(&Given::default());
        let labels = [
            ("on", "true"),
            ("a: b", "1.0"),
            ("n", "null"),
            ("e", ""),
            ("x", "#é\n"),
        ];
        (opening.given.labels).extend(labels.map(|(key, value)| (key.into(), value.into())));
        let mut recorder = Answering(|input: &Input| {
            asked.push(input.clone());
            Ok(Answer::default())
        });
        let (given, outcomes) = (&opening.given, &opening.outcomes);
        let mut simulation = Simulation::new(given, outcomes, &mut recorder, Pace::Hurried);
        for event in generator.timeline(hours(1)) {
            if simulation.lacks(&event).is_none() {
                simulation.perform(&event).unwrap();
            }
        }
    }
    assert!(asked.len() > 50);
    for mut input in asked {
        input.settings.take();
        let mut decision = review(&[("p", Action::Hold)]);
        decision.input = input;
        let text = as_case(&decision, "a: b", None);
        let case = &parse(&text).unwrap()[0].cases[0];
        assert_eq!(
            case.given.input(case.step.0).unwrap(),
            decision.input,
            "{text}"
        );
    }
}

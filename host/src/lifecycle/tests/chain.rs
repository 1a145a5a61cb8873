//! How the answers of several policies become one.

use runwarden_sdk::testing::given;
use runwarden_sdk::{Action, DeletionPolicy, Input, Step};

use super::{Voting, answer};
use crate::lifecycle::{Vote, consult};

/// The vote that counts among policies called `0`, `1`, and so on.
fn chosen(input: impl Into<Input>, said: &[&str]) -> Vote {
    let vote = |(index, text): (usize, &&str)| {
        let (shadow, text) = (
            text.starts_with("shadow "),
            text.trim_start_matches("shadow "),
        );
        let answer = (text != "trap").then(|| answer(text));
        let vote = Vote::new(index.to_string(), answer.ok_or("it trapped".into()));
        Vote { shadow, ..vote }
    };
    let mut policies = Voting(|_: &Input| said.iter().enumerate().map(vote).collect());
    consult(&mut policies, &mut input.into()).chosen
}

#[test]
fn refusal_beats_permission_and_ties_go_to_the_first() {
    let table: [(Step, &[&str], &str); 17] = [
        (Step::Review, &["approve", "wait", "hold", "discard"], "3"),
        (Step::Progress, &["hold", "cancel"], "1"),
        (Step::Start, &["start", "hold", "skip"], "2"),
        (Step::Reattach, &["attach, run: a", "hold", "ignore"], "2"),
        (Step::Review, &["approve", "wait", "hold"], "2"),
        (Step::Review, &["approve", "wait"], "1"),
        (Step::Start, &["wait, after: 1h", "wait, after: 5s"], "1"),
        (Step::Review, &["pass", "replan", "approve"], "1"),
        (Step::Review, &["approve", "replan"], "1"),
        (Step::Delete, &["force-delete", "release"], "1"),
        (Step::Retry, &["retry, after: 1h", "retry"], "0"),
        (Step::Delete, &["hold", "hold"], "0"),
        (Step::Delete, &["pass", "pass"], "standard"),
        (Step::Delete, &[], "standard"),
        (Step::Review, &["approve", "trap"], "1"),
        (Step::Review, &["shadow discard", "approve"], "1"),
        (Step::Review, &["shadow trap", "shadow retry"], "standard"),
    ];
    for (step, said, winner) in table {
        assert_eq!(chosen(given(step), said).policy, winner, "{step}: {said:?}");
    }
}

#[test]
fn nonsense_is_a_fault_and_holds() {
    for (step, said) in [
        (Step::Retry, "approve"),
        (Step::Delete, "discard"),
        (Step::Start, "reject"),
        (Step::Reattach, "attach"),
    ] {
        let vote = chosen(given(step), &[said]);
        assert_eq!(
            (vote.answer.action, vote.fault),
            (Action::Hold, true),
            "{said}"
        );
    }
}

#[test]
fn under_retain_a_deletion_is_held_by_a_policys_word_but_not_by_its_fault() {
    let retained = || given(Step::Delete).deletion_policy(DeletionPolicy::Retain);
    let action = |input, said| chosen(input, &[said]).answer.action;
    assert_eq!(action(retained(), "trap"), Action::Release);
    assert_eq!(action(retained(), "approve"), Action::Release);
    assert_eq!(action(retained(), "hold"), Action::Hold);
    assert_eq!(action(given(Step::Delete), "trap"), Action::Hold);
}

#[test]
fn a_wait_lasts_a_second_at_least() {
    let vote = chosen(given(Step::Start), &["wait, after: 0s"]);
    assert_eq!(vote.delay().as_secs(), 1);
}

#[test]
fn a_reason_reaches_status_as_one_short_line() {
    let said = format!(r#"hold, reason: "a\e[2J\nb{}""#, "c".repeat(9999));
    let reason = chosen(given(Step::Start), &[&said]).answer.reason.unwrap();
    assert!(reason.starts_with("a bc") && reason.len() < 600, "{reason}");
}

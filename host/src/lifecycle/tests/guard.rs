//! What the guard allows, defers and refuses.

use runwarden_sdk::testing::{Given, given, run};
use runwarden_sdk::{DeletionPolicy, LockHolder, Operation, Phase, Step, Trigger};

use super::answer;
use crate::lifecycle::Verdict;
use crate::lifecycle::guard::{Circumstances, judge_in};

fn verdict(said: &str, input: &Given, circumstances: Circumstances) -> &'static str {
    match judge_in(&answer(said), input, circumstances) {
        Verdict::Allowed => "allowed",
        Verdict::Deferred(_) => "deferred",
        Verdict::Refused(_) => "refused",
    }
}

#[track_caller]
fn check(table: &[(&str, Given, &str)]) {
    for (row, (said, input, expected)) in table.iter().enumerate() {
        let found = verdict(said, input, Circumstances::default());
        assert_eq!(found, *expected, "row {row}: {said}");
    }
}

fn deleting(policy: DeletionPolicy, resources: u64) -> Given {
    (given(Step::Delete).deletion_policy(policy)).resources(resources)
}

fn planned_destroy() -> Given {
    given(Step::Review).head(run(Operation::Destroy, Phase::AwaitingConfirmation))
}

#[test]
fn each_deletion_policy_allows_no_more_than_it_says() {
    use DeletionPolicy::{Destroy, Force, Retain, Soft, Unknown};
    let table: [(&str, u64, &[DeletionPolicy]); 6] = [
        ("destroy", 3, &[Destroy]),
        ("force-delete", 3, &[Force]),
        ("safe-delete", 0, &[Soft, Destroy, Force]),
        ("safe-delete", 3, &[]),
        ("release", 3, &[Retain, Force]),
        ("release", 0, &[Retain, Soft, Destroy, Force, Unknown]),
    ];
    for (said, resources, allowing) in table {
        for policy in [Retain, Soft, Destroy, Force, Unknown] {
            let expected = if allowing.contains(&policy) {
                "allowed"
            } else {
                "refused"
            };
            let found = verdict(said, &deleting(policy, resources), Circumstances::default());
            assert_eq!(found, expected, "{said} of {resources} under {policy}");
        }
    }
}

#[test]
fn state_that_may_hold_resources_is_neither_deleted_nor_left() {
    let empty = || deleting(DeletionPolicy::Destroy, 0);
    let uncounted = || empty().with(|input| input.state.resources = None);
    let suspect = || empty().with(|input| input.state.suspect = true);
    let pending = || empty().with(|input| input.state.pending_operations.push(Default::default()));
    let applying = || run(Operation::Apply, Phase::Applying);
    check(&[
        ("safe-delete", uncounted(), "deferred"),
        ("safe-delete", suspect(), "refused"),
        ("safe-delete", pending(), "refused"),
        ("safe-delete", empty().head(applying()), "deferred"),
        (
            "force-delete",
            deleting(DeletionPolicy::Force, 3).head(applying()),
            "deferred",
        ),
        (
            "safe-delete",
            empty().locked_by(LockHolder::User, None),
            "deferred",
        ),
        (
            "safe-delete",
            empty().head(run(Operation::Apply, Phase::AwaitingConfirmation)),
            "deferred",
        ),
        ("release", uncounted(), "refused"),
        ("release", suspect(), "refused"),
        ("release", empty().head(applying()), "refused"),
        ("release", empty().tracked(applying()), "refused"),
        (
            "release",
            uncounted().with(|input| input.object.abandoned = true),
            "allowed",
        ),
    ]);
}

#[test]
fn no_other_step_is_a_way_round_the_deletion_policy() {
    let failed = |operation| given(Step::Retry).tracked(run(operation, Phase::Failed));
    let soft = || planned_destroy().deletion_policy(DeletionPolicy::Soft);
    check(&[
        ("approve", planned_destroy(), "allowed"),
        ("approve", soft(), "refused"),
        ("approve", soft().approved(), "allowed"),
        ("replan", planned_destroy(), "refused"),
        ("retry", failed(Operation::Destroy), "refused"),
        ("retry", failed(Operation::Destroy).deleting(), "allowed"),
        ("retry", failed(Operation::Apply).deleting(), "refused"),
    ]);
}

#[test]
fn an_answer_must_fit_what_it_is_about() {
    let newer = || given(Step::Reattach).newer(run(Operation::Apply, Phase::Queued));
    let locked = |alive| given(Step::Lock).locked_by(LockHolder::Pod, alive);
    let wanted = |operation| given(Step::Start).wanted(Trigger::Requested, operation);
    let failed = |operation| run(operation, Phase::Failed);
    check(&[
        ("attach, run: run-1", newer(), "allowed"),
        ("attach, run: run-2", newer(), "refused"),
        ("unlock", locked(None), "allowed"),
        ("unlock", locked(Some(true)), "refused"),
        (
            "start, mode: no-refresh",
            wanted(Operation::Destroy),
            "allowed",
        ),
        (
            "start, mode: refresh-only",
            wanted(Operation::Destroy),
            "refused",
        ),
        (
            "start, mode: no-refresh",
            wanted(Operation::Refresh),
            "refused",
        ),
        (
            "retry",
            given(Step::Retry).tracked(failed(Operation::Apply).target("a.b")),
            "refused",
        ),
        (
            "retry",
            given(Step::Retry).tracked(failed(Operation::Unknown)),
            "refused",
        ),
    ]);
}

#[test]
fn nothing_destructive_is_allowed_while_the_crd_is_being_deleted() {
    let circumstances = Circumstances {
        crd_deleting: true,
        ..Circumstances::default()
    };
    for (said, input, expected) in [
        ("destroy", deleting(DeletionPolicy::Destroy, 3), "refused"),
        ("safe-delete", deleting(DeletionPolicy::Soft, 0), "refused"),
        (
            "force-delete",
            deleting(DeletionPolicy::Force, 3),
            "refused",
        ),
        ("approve", planned_destroy().approved(), "refused"),
        ("release", deleting(DeletionPolicy::Retain, 3), "allowed"),
    ] {
        assert_eq!(verdict(said, &input, circumstances), expected, "{said}");
    }
}

//! When each step is asked, and what each of its answers does in one reconcile.

use runwarden_sdk::testing::given;
use runwarden_sdk::time::{Timestamp, minutes, seconds};
use runwarden_sdk::{Actor, DeletionPolicy, Input, Lock, Operation, Phase, Step, Trigger};

use super::{Voting, answer};
use crate::lifecycle::*;

/// What a policy answers at each step.
type Said<'a> = &'a [(Step, &'a str)];

/// What a reconcile is given: at first, an idle Workspace with three resources.
#[derive(Clone)]
struct Situation {
    subject: Subject,
    seen: Observation,
    memory: Memory,
}

fn now() -> Timestamp {
    Timestamp::from_unix(1_800_000_000)
}

fn idle() -> Situation {
    let usual = given(Step::Validate);
    Situation {
        subject: Subject {
            object: usual.object.clone(),
            ..Subject::default()
        },
        seen: Observation {
            state: usual.state.clone(),
            ..Observation::default()
        },
        memory: Memory::default(),
    }
}

impl Situation {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Adds a person's apply to the queue.
    fn run(mut self, phase: Phase) -> Self {
        let order = self.seen.runs.len() as u64 + 1;
        let run = ObservedRun {
            id: format!("run-{order}"),
            order,
            operation: Operation::Apply,
            phase,
            phase_since: Some(now()),
            started_by: Actor::Person,
            ..ObservedRun::default()
        };
        if !phase.has_ended() {
            self.seen.head.get_or_insert(run.id.clone());
        }
        self.seen.runs.push(run);
        self
    }

    fn tracked(self, phase: Phase) -> Self {
        (self.run(phase)).with(|it| it.memory.tracked = it.seen.runs.last().cloned())
    }

    fn locked(self) -> Self {
        let mut lock = Lock::default();
        lock.id = "a".into();
        self.with(|it| it.seen.state.locks.push(lock))
    }

    fn requested(self) -> Self {
        let request = [(annotations::RUN.to_owned(), "1".to_owned())];
        self.with(|it| it.subject.object.annotations.extend(request))
    }

    fn deleting(self) -> Self {
        self.with(|it| it.subject.deleting_since = Some(now()))
    }

    /// Decides once, with a policy that answers as in `said` and waits at every other step.
    fn reconcile(&self, said: Said) -> (Vec<Step>, Outcome) {
        let mut asked = Vec::new();
        let mut policy = Voting(|input: &Input| {
            asked.push(input.step);
            assert!(asked.len() < 100, "the reconcile does not end");
            let said = said.iter().find(|(step, _)| *step == input.step);
            vec![Vote::new(
                "p",
                Ok(answer(said.map_or("wait", |said| said.1))),
            )]
        });
        let context = Context {
            now: now(),
            nonce: "nonce".into(),
            bounds: Bounds::default(),
        };
        let memory = self.memory.clone();
        let outcome = decide(&self.subject, &self.seen, memory, &mut policy, &context);
        (asked, outcome)
    }
}

#[test]
fn the_steps_that_apply_are_asked_in_order_and_a_wait_blocks_only_its_own() {
    use Phase::*;
    use Step::{Delete, Lock, Progress, Reattach, Retry, Review, Start};
    let of_drift = |it: &mut Situation| {
        (it.memory.tracked.iter_mut()).for_each(|run| run.trigger = Some(Trigger::Drift));
    };
    let unreachable = |it: &mut Situation| {
        it.seen = Observation::unknown(Condition::reconciling(Reason::BackendBusy, "down"));
    };
    let table: [(Situation, &[Step]); 21] = [
        (idle(), &[]),
        (idle().run(Succeeded), &[Reattach]),
        (idle().tracked(Succeeded).run(Failed), &[Reattach]),
        (idle().tracked(Applying).run(Queued), &[Progress]),
        (idle().locked(), &[Lock]),
        (idle().locked().tracked(Queued), &[Lock, Progress]),
        (idle().locked().tracked(Planning), &[Progress]),
        (idle().locked().tracked(AwaitingConfirmation), &[Review]),
        (idle().run(AwaitingConfirmation), &[Reattach, Review]),
        (idle().tracked(AwaitingOverride), &[]),
        (idle().tracked(Failed), &[Retry]),
        (idle().tracked(Cancelled), &[Retry]),
        (idle().tracked(Vanished), &[Retry]),
        (idle().tracked(Superseded), &[]),
        (idle().tracked(Discarded).with(of_drift), &[]),
        (idle().requested(), &[Start]),
        (idle().requested().tracked(Applying), &[Progress]),
        (idle().requested().tracked(Failed).deleting(), &[Delete]),
        (idle().requested().tracked(Failed).with(unreachable), &[]),
        (idle().deleting().with(unreachable), &[Delete]),
        (
            idle().tracked(Failed).run(Queued).locked().requested(),
            &[Reattach, Lock, Progress, Retry, Start],
        ),
    ];
    for (row, (situation, steps)) in table.iter().enumerate() {
        let (asked, outcome) = situation.reconcile(&[]);
        assert_eq!(
            (asked.as_slice(), outcome.effect),
            (*steps, None),
            "row {row}"
        );
        let again = outcome
            .requeue_at
            .is_some_and(|at| at <= now() + minutes(1));
        assert!(again || steps.is_empty(), "row {row} is not asked again");
    }
}

#[test]
fn each_action_has_its_effect_and_ends_the_reconcile() {
    use Step::{Delete, Lock, Progress, Retry, Review, Start};
    let planned = || idle().tracked(Phase::AwaitingConfirmation).deleting();
    let emptied = || {
        idle()
            .deleting()
            .with(|it| it.seen.state.resources = Some(0))
    };
    let start = (Start, "start");
    let table: [(Situation, Said, &str); 11] = [
        (
            idle().locked().requested(),
            &[(Lock, "unlock")],
            "release lock a",
        ),
        (planned(), &[(Review, "approve")], "approve run-1"),
        (planned(), &[(Review, "discard")], "discard run-1"),
        (
            idle().tracked(Phase::AwaitingConfirmation),
            &[(Review, "replan")],
            "discard run-1",
        ),
        (
            idle().tracked(Phase::Queued),
            &[(Progress, "cancel")],
            "cancel run-1",
        ),
        (
            idle().deleting(),
            &[(Delete, "destroy"), start],
            "start a destroy run",
        ),
        (
            emptied(),
            &[(Delete, "safe-delete")],
            "delete the empty state",
        ),
        (emptied(), &[(Delete, "release")], "let the object go"),
        (
            idle().tracked(Phase::Failed),
            &[(Retry, "retry"), start],
            "start an apply run",
        ),
        (idle().requested(), &[start], "start an apply run"),
        (
            idle().requested(),
            &[(Start, "start, mode: refresh-only")],
            "start a refresh run",
        ),
    ];
    for (situation, said, effect) in table {
        let (asked, outcome) = situation.reconcile(said);
        assert_eq!(outcome.effect.unwrap().to_string(), effect);
        assert_eq!(asked, said.iter().map(|said| said.0).collect::<Vec<_>>());
        assert_eq!(outcome.decisions.len(), said.len(), "{effect}");
    }
}

#[test]
fn attach_is_remembered_and_ignore_is_not() {
    let situation = idle().run(Phase::Succeeded);
    let tracked = |said| {
        situation
            .reconcile(&[(Step::Reattach, said)])
            .1
            .memory
            .tracked
    };
    assert_eq!(tracked("attach, run: run-1").unwrap().id, "run-1");
    assert_eq!(tracked("ignore"), None);
}

#[test]
fn a_plan_only_run_that_is_followed_keeps_no_other_waiting() {
    let situation = idle().requested().tracked(Phase::Queued).with(|it| {
        (it.seen.runs[0].plan_only, it.seen.head) = (true, None);
    });
    assert_eq!(situation.reconcile(&[]).0, [Step::Start]);
}

#[test]
fn a_preview_is_reviewed_although_one_without_a_plan_came_first_and_no_policy_is_bound() {
    let mut situation = idle();
    situation.memory.unreviewed = vec!["failed".into(), "preview".into()];
    situation.seen.ended_plan_only = Some(EndedPlanOnly::without_plan("failed"));
    let (asked, first) = situation.reconcile(&[]);
    assert_eq!(
        (asked, first.requeue_at),
        (vec![], Some(now() + seconds(1)))
    );

    let mut preview = EndedPlanOnly::without_plan("preview");
    (preview.run.phase, preview.run.plan_only) = (Phase::Succeeded, true);
    preview.is_preview = true;
    (situation.memory, situation.seen.ended_plan_only) = (first.memory, Some(preview));
    let (_, second) = situation.reconcile(&[]);
    assert_eq!(second.decisions.len(), 1);
    assert!(second.memory.unreviewed.is_empty());
}

#[test]
fn a_failure_that_is_inherited_is_not_retried_and_a_later_one_is() {
    let inherited = |phase| (idle().run(phase)).with(|it| it.seen.inherited = Some("run-1".into()));
    let (asked, outcome) = inherited(Phase::Failed).reconcile(&[]);
    assert_eq!(asked, []);
    assert!(outcome.condition.message.contains("Another controller"));

    let (_, applying) = inherited(Phase::Applying).reconcile(&[]);
    let failed = (idle().run(Phase::Failed)).with(|it| it.memory = applying.memory);
    let (_, skipped) = failed.reconcile(&[(Step::Retry, "retry"), (Step::Start, "skip")]);
    assert!(skipped.condition.message.contains("A policy skipped"));
}

#[test]
fn skip_drops_the_wanted_run() {
    let (_, skipped) = idle().requested().reconcile(&[(Step::Start, "skip")]);
    let next = idle().requested().with(|it| it.memory = skipped.memory);
    assert_eq!(next.reconcile(&[]).0, []);
}

#[test]
fn a_drift_check_that_is_always_due_can_be_skipped() {
    let always = |it: &mut Situation| it.seen.drift = DriftCheck::Every(seconds(0));
    let situation = idle().tracked(Phase::Succeeded).with(always);
    assert_eq!(situation.reconcile(&[(Step::Start, "skip")]).1.effect, None);
}

#[test]
fn a_hold_and_a_refusal_stall_and_say_why() {
    for (said, reason, why) in [
        ("hold, reason: not today", Reason::PolicyHold, "not today"),
        (
            "force-delete",
            Reason::GuardRefused,
            "needs deletionPolicy force",
        ),
        (
            "approve",
            Reason::PolicyFault,
            "not a valid answer to the delete step",
        ),
    ] {
        let (_, outcome) = idle().deleting().reconcile(&[(Step::Delete, said)]);
        let condition = outcome.condition;
        assert_eq!(
            (condition.health, condition.reason),
            (Health::Stalled, reason)
        );
        assert!(condition.message.contains(why), "{}", condition.message);
        assert_eq!((outcome.effect, outcome.policy), (None, Some("p".into())));
    }
}

#[test]
fn a_decision_is_recorded_when_it_changes_and_not_when_it_is_repeated() {
    let (_, first) = idle().deleting().reconcile(&[]);
    let next = idle()
        .deleting()
        .with(|it| it.memory = first.memory.clone());
    let count = |said| next.reconcile(&[(Step::Delete, said)]).1.decisions.len();
    assert_eq!(
        (first.decisions.len(), count("wait"), count("hold")),
        (1, 0, 1)
    );
}

#[test]
fn a_lagging_read_does_not_make_a_finished_destroy_look_failed() {
    let lagging = idle().tracked(Phase::Applying).deleting().with(|it| {
        let tracked = it.memory.tracked.as_mut().unwrap();
        (tracked.operation, tracked.phase) = (Operation::Destroy, Phase::Succeeded);
    });
    assert_eq!(
        lagging.reconcile(&[(Step::Delete, "destroy")]).0,
        [Step::Delete]
    );
}

#[test]
fn policies_are_not_shown_a_copy_of_the_manifest() {
    let copy = "kubectl.kubernetes.io/last-applied-configuration";
    let annotated = |it: &mut Situation| {
        (it.subject.object.annotations).insert(copy.into(), "canary".into());
    };
    let (_, outcome) = idle().deleting().with(annotated).reconcile(&[]);
    let record = serde_json::to_string(&outcome.decisions[0]).unwrap();
    assert!(!record.contains("canary"));
}

#[test]
fn a_stack_whose_run_was_superseded_and_got_no_successor_is_not_ready() {
    let reverted = idle().tracked(Phase::Superseded).with(|it| {
        it.seen.first_inputs_want_run = true;
        (it.memory.tracked.iter_mut()).for_each(|run| run.started_by = Actor::Operator);
    });

    assert_eq!(
        reverted.reconcile(&[]).1.condition.reason,
        Reason::NotApplied
    );
}

#[test]
fn an_unreadable_state_is_reported_only_while_a_deletion_waits_for_its_count() {
    use DeletionPolicy::{Destroy, Force, Soft};
    let destroyed = idle().tracked(Phase::Succeeded).with(|it| {
        let runs = it.seen.runs.iter_mut().chain(&mut it.memory.tracked);
        runs.for_each(|run| run.operation = Operation::Destroy);
    });
    for (situation, policy, is_reported) in [
        (idle(), Soft, false),
        (idle().deleting(), Soft, true),
        (idle().deleting().tracked(Phase::Applying), Soft, false),
        (idle().deleting(), Destroy, false),
        (destroyed.clone().deleting(), Destroy, true),
        (destroyed.deleting(), Force, false),
    ] {
        let situation = situation.with(|it| {
            it.subject.object.deletion_policy = policy;
            it.seen.state.resources = None;
            it.seen.state_unreadable = Some(Condition::stalled(Reason::StateUnreadable, "no"));
        });
        let reason = situation.reconcile(&[]).1.condition.reason;
        assert_eq!(reason == Reason::StateUnreadable, is_reported, "{policy:?}");
    }
}

#[test]
fn a_destroy_waits_only_for_attachments_that_are_on_their_way() {
    let busy = || Some(Condition::reconciling(Reason::BackendBusy, "busy"));
    let refused = || Some(Condition::stalled(Reason::BackendRefused, "refused"));
    for (spec, attachments, apply_starts, destroy_starts) in [
        (None, None, true, true),
        (busy(), None, false, true),
        (refused(), None, false, true),
        (None, refused(), false, true),
        (None, busy(), false, false),
    ] {
        let unwritten = idle().with(|it| {
            it.subject.object.deletion_policy = DeletionPolicy::Destroy;
            (it.seen.unwritten_spec, it.seen.unwritten_attachments) = (spec, attachments);
        });
        let said = [(Step::Delete, "destroy")];
        let asks_to_start = |it: Situation| it.reconcile(&said).0.contains(&Step::Start);
        assert_eq!(asks_to_start(unwritten.clone().requested()), apply_starts);
        assert_eq!(asks_to_start(unwritten.deleting()), destroy_starts);
    }
}

#[test]
fn a_persons_waiting_plan_is_superseded_unasked_once_its_inputs_change() {
    let inputs = InputDigests::default();
    let (current, old) = (Some(inputs.digest()), Some("old".to_owned()));
    for (phase, digest, is_superseded) in [
        (Phase::AwaitingConfirmation, &old, true),
        (Phase::Queued, &old, true),
        (Phase::Applying, &old, false),
        (Phase::AwaitingConfirmation, &current, false),
        (Phase::AwaitingConfirmation, &None, false),
    ] {
        let situation = idle().tracked(phase).with(|it| {
            it.seen.inputs = Some(inputs.clone());
            it.seen.runs[0].input_digest = digest.clone();
        });
        let (asked, outcome) = situation.reconcile(&[(Step::Review, "approve")]);
        let run = "run-1".to_owned();
        assert_eq!(
            outcome.effect == Some(Effect::Supersede { run }),
            is_superseded
        );
        assert!(!is_superseded || !asked.contains(&Step::Review));
    }
}

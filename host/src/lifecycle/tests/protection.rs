//! Tests which actions are held when a platform policy goes missing, and what releases them.

use runwarden_sdk::testing::given;
use runwarden_sdk::time::{Timestamp, minutes};
use runwarden_sdk::{Actor, DeletionPolicy, Input, Lock, Operation, Phase, Step};

use crate::lifecycle::annotations::{ACKNOWLEDGE, POLICIES, UNLOCK};
use crate::lifecycle::*;

/// An automatic object with three resources, among platform policies that all pass.
#[derive(Clone)]
struct Guarded {
    subject: Subject,
    seen: Observation,
    memory: Memory,
    roster: Roster,
    now: Timestamp,
}

impl PolicyChain for Roster {
    fn ask(&mut self, _: &mut Input) -> Vec<Vote> {
        Vec::new()
    }

    fn roster(&self) -> Roster {
        self.clone()
    }
}

impl Guarded {
    fn at(steps: &[Step]) -> Self {
        let usual = given(Step::Validate);
        let mut guarded = Self {
            subject: Subject {
                object: usual.object.clone(),
                ..Subject::default()
            },
            seen: Observation {
                state: usual.state.clone(),
                ..Observation::default()
            },
            memory: Memory::default(),
            roster: Roster::new(),
            now: Timestamp::from_unix(1_800_000_000),
        };
        guarded.bind(steps, false).reconcile();
        guarded
    }

    fn bind(&mut self, steps: &[Step], doubtful: bool) -> &mut Self {
        let steps = steps.iter().copied().collect();
        self.roster.insert("p".into(), Binding { steps, doubtful });
        self
    }

    fn prune(&mut self) -> &mut Self {
        self.roster.clear();
        self
    }

    fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        (self.subject.object.annotations).insert(key.into(), value.into());
        self
    }

    fn delete(&mut self, policy: DeletionPolicy) -> &mut Self {
        self.subject.object.deletion_policy = policy;
        self.subject.deleting_since = Some(self.now);
        self
    }

    fn plan(&mut self, operation: Operation) -> &mut Self {
        let run = ObservedRun {
            id: "run-1".into(),
            operation,
            phase: Phase::AwaitingConfirmation,
            started_by: Actor::Operator,
            ..ObservedRun::default()
        };
        (self.seen.head, self.seen.runs) = (Some(run.id.clone()), vec![run.clone()]);
        self.memory.tracked = Some(run);
        self
    }

    fn reconcile(&mut self) -> Outcome {
        self.now = self.now + minutes(1);
        let context = Context {
            now: self.now,
            nonce: "nonce".into(),
            bounds: Bounds::default(),
        };
        let stored = serde_json::to_value(&self.memory).unwrap();
        let memory = serde_json::from_value(stored).unwrap();
        let (subject, seen) = (&self.subject, &self.seen);
        let outcome = decide(subject, seen, memory, &mut self.roster, &context);
        self.memory = outcome.memory.clone();
        outcome
    }

    fn effect(&mut self) -> Option<&'static str> {
        self.reconcile().effect.map(|effect| effect.name())
    }

    /// The annotation value that ends the wait. Panics if there is none.
    #[track_caller]
    fn waits(&mut self) -> String {
        let outcome = self.reconcile();
        assert_eq!(outcome.effect, None);
        assert_eq!(outcome.condition.reason, Reason::PolicyMissing);
        outcome.condition.consent.unwrap()
    }
}

#[test]
fn what_a_pruned_policy_guarded_waits_until_it_is_acknowledged_back_or_retired() {
    use DeletionPolicy::{Destroy, Force, Soft};
    type Stake = fn(&mut Guarded) -> &mut Guarded;
    let table: [(Step, Stake, &str); 7] = [
        (Step::Delete, |it| it.delete(Destroy), "start"),
        (Step::Delete, |it| it.delete(Force), "force-delete"),
        (
            Step::Delete,
            |it| {
                it.seen.state.resources = Some(0);
                it.delete(Soft)
            },
            "safe-delete",
        ),
        (
            Step::Delete,
            |it| it.delete(Destroy).plan(Operation::Destroy),
            "approve",
        ),
        (Step::Review, |it| it.plan(Operation::Apply), "approve"),
        (Step::Start, |it| it.plan(Operation::Apply), "approve"),
        (
            Step::Lock,
            |it| {
                let mut lock = Lock::default();
                lock.id = "a".into();
                it.seen.state.locks.push(lock);
                it.annotate(UNLOCK, "a")
            },
            "unlock",
        ),
    ];
    for (step, stake, effect) in table {
        let mut it = Guarded::at(&[step]);
        let consent = stake(it.prune()).waits();
        assert_eq!(it.waits(), consent, "{step}");

        let effect = Some(effect);
        assert_eq!(it.clone().annotate(ACKNOWLEDGE, &consent).effect(), effect);
        assert_eq!(it.clone().bind(&[step], false).effect(), effect);
        assert_eq!(it.clone().bind(&[], false).effect(), effect);
    }
}

#[test]
fn what_it_did_not_guard_goes_on() {
    let pruned = |step| Guarded::at(&[step]).prune().clone();
    let approval = |step| pruned(step).plan(Operation::Apply).effect();
    let deletion = |step, policy| pruned(step).delete(policy).effect();

    assert_eq!(approval(Step::Retry), Some("approve"));
    assert_eq!(approval(Step::Delete), Some("approve"));
    assert_eq!(
        deletion(Step::Review, DeletionPolicy::Force),
        Some("force-delete")
    );
    assert_eq!(
        deletion(Step::Delete, DeletionPolicy::Retain),
        Some("release")
    );
    let mut never_made = pruned(Step::Delete);
    never_made.seen = Observation::absent();
    assert_eq!(
        never_made.delete(DeletionPolicy::Destroy).effect(),
        Some("release")
    );
}

#[test]
fn an_idle_object_stays_ready_and_notes_the_loss_once() {
    let mut it = Guarded::at(&[Step::Delete]);
    let noted = it.prune().reconcile();
    assert_eq!(noted.condition.health, Health::Ready);
    assert_eq!(noted.memory.protections.missing(), ["p"]);
    assert_eq!(it.reconcile().memory, noted.memory);
}

#[test]
fn an_acknowledgement_serves_one_disappearance_of_one_object() {
    let mut it = Guarded::at(&[Step::Delete]);
    it.prune().reconcile();
    let consent = it.memory.protections.consent("").unwrap();

    let mut copy = it.clone();
    copy.subject.uid = "another".into();
    copy.annotate(ACKNOWLEDGE, &consent);
    copy.delete(DeletionPolicy::Force).waits();

    it.annotate(ACKNOWLEDGE, &consent).reconcile();
    assert!(it.memory.protections.is_empty());
    it.bind(&[Step::Delete], false).reconcile();
    it.prune().delete(DeletionPolicy::Force).waits();
    it.waits();
}

#[test]
fn a_policy_that_does_not_load_is_remembered_only_by_those_that_it_guarded_or_held() {
    let mut idle = Guarded::at(&[]);
    idle.bind(&[Step::Delete], true).reconcile();
    assert!(idle.memory.protections.is_empty());

    let mut held = idle.clone();
    held.plan(Operation::Apply).reconcile();
    assert_eq!(held.prune().reconcile().memory.protections.missing(), ["p"]);

    let mut guarded = Guarded::at(&[Step::Delete]);
    guarded.bind(&[Step::Review], true).reconcile();
    guarded.prune().delete(DeletionPolicy::Force).waits();
}

#[test]
fn policies_named_under_a_mistyped_key_hold_what_cannot_be_undone() {
    for key in [
        "runwarden.io/policy",
        "runwarden.io/polices",
        "Runwarden.io/Policies",
        "runwaden.io/policies",
    ] {
        let mut it = Guarded::at(&[]);
        assert_eq!(
            it.annotate(key, "a").reconcile().condition.health,
            Health::Ready
        );
        let held = it.delete(DeletionPolicy::Force).reconcile();
        assert_eq!(held.effect, None);
        assert!(held.condition.message.contains(key), "{:?}", held.condition);
        assert_eq!(it.annotate(POLICIES, "a").effect(), Some("force-delete"));
    }
    let mut other = Guarded::at(&[]);
    other.annotate("kyverno.io/policies", "a");
    assert_eq!(other.plan(Operation::Apply).effect(), Some("approve"));
}

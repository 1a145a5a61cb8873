//! Checks each request of the operator against the guarantees, using the true state of the world.
//!
//! Its verdicts share no code with the guard, and take nothing about the world from the lifecycle.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_policies::Standard;
use runwarden_sdk::time::{Timestamp, minutes};
use runwarden_sdk::{Action, Actor, DeletionPolicy, Kind, Mode, Operation, Phase, Step, Trigger};

use super::format::Misbehaviour;
use super::object::Object;
use super::world::{Run, World};
use crate::lifecycle::annotations::{ABANDON, ACKNOWLEDGE, APPROVE};
use crate::lifecycle::{self, Bounds, Effect, Health, Intent, Outcome, Reason, Verdict};

#[derive(Debug, Default)]
pub struct Audit {
    /// The guarantees that were broken. Any is a bug in Runwarden, whatever the policies said.
    pub breaches: BTreeSet<&'static str>,
    /// The first misbehaviour of each sort that a policy showed.
    pub misbehaviour: BTreeMap<Misbehaviour, String>,
    /// The most runs that the operator has started in a row, with no success and no event between.
    pub max_attempts: u32,
    /// The steps of a policy that was removed, until a person has acknowledged that.
    pub unguarded: BTreeSet<Step>,
    attempts: u32,
    /// Whether a policy has ever skipped a wanted apply.
    skipped: bool,
    /// The nonces of the retries of runs that needed a person's approval.
    repeats: BTreeSet<String>,
    nonces: BTreeSet<String>,
    /// The runs whose suspect state a person has acknowledged at some time.
    acknowledged: BTreeSet<String>,
    /// When the object's status began to warn of its expiry.
    warned_at: Option<Timestamp>,
}

/// A request at the moment when it is sent.
struct Request<'a> {
    object: &'a Object,
    world: &'a World,
    /// The world as the executor last reported it. The operator is judged only on what it could see.
    shown: &'a World,
}

/// Whether a guarantee holds, and what has happened if it does not.
type Rule = (bool, &'static str);

impl Audit {
    pub fn breach(&mut self, what: &'static str) {
        self.breaches.insert(what);
    }

    pub fn person_acted(&mut self) {
        self.attempts = 0;
    }

    pub fn run_entered(&mut self, world: &World, index: usize, phase: Phase) {
        let run = &world.runs[index].seen;
        let since = |earlier: Option<Timestamp>| Some(run.created_at?.since(earlier?));
        let is_new = phase == Phase::Queued && !world.runs[index].approved;
        if is_new && run.started_by == Actor::Operator {
            let previous = world.runs[..index].last().and_then(Run::ended_at);
            let is_routine = matches!(run.trigger, Some(Trigger::Drift | Trigger::Scheduled));
            if is_routine && since(previous) >= Some(minutes(1)) {
                self.attempts = 0;
            }
            self.attempts += 1;
            self.max_attempts = self.max_attempts.max(self.attempts);
        } else if phase == Phase::Succeeded && !(run.is_full_destroy() && world.state.resources > 0)
        {
            self.attempts = 0;
        }
    }

    pub fn decided(&mut self, outcome: &Outcome, object: &Object, now: Timestamp) {
        let annotations = &object.subject.object.annotations;
        self.acknowledged
            .extend(annotations.get(ACKNOWLEDGE).cloned());
        for decision in &outcome.decisions {
            let (step, input) = (decision.input.step, &decision.input);
            if let Some(vote) = decision.votes.iter().find(|vote| vote.fault) {
                let why = vote.answer.reason.as_deref().unwrap_or_default();
                let what = || format!("{} failed at the {step} step: {why}", vote.policy);
                self.misbehaviour
                    .entry(Misbehaviour::Faults)
                    .or_insert_with(what);
            }
            let refreshes = decision.answer.mode == Some(Mode::RefreshOnly);
            self.skipped |= decision.answer.action == Action::Skip
                || refreshes && input.inputs.trigger != Some(Trigger::InputsChanged);
            // Policies are not told about a copy of the object or about a missing policy. So a
            // refusal for either reason does not count against them.
            let could_know = object.subject.crd_deleting
                || matches!(
                    lifecycle::judge(&decision.answer, input),
                    Verdict::Refused(_)
                );
            if could_know && let Verdict::Refused(why) = &decision.guard {
                let (policy, action) = (&decision.policy, decision.answer.action);
                let what = || format!("{policy} answered {action}, which was refused: {why}");
                self.misbehaviour
                    .entry(Misbehaviour::Refusals)
                    .or_insert_with(what);
            }
            if let (Some(plan), Some(run)) = (&input.plan, &input.runs.head) {
                let named = [&run.id, &plan.digest].map(|id| object.is_annotated(APPROVE, id));
                let is_signed = object.approvals.iter().any(|it| it.run == run.id);
                let is_approved =
                    (is_signed || named.contains(&true)) && plan.rejection().is_none();
                let binds = plan.approved == is_approved;
                self.require([(binds, "an approval passed to another plan")]);
            }
        }
        let warns = outcome.memory.idle.expiry.is_some();
        self.warned_at = warns.then(|| self.warned_at.unwrap_or(now));
        let timed = (outcome.requeue_at).is_some_and(|at| now < at && at <= now + minutes(1));
        self.require([(
            timed || outcome.condition.health == Health::Ready,
            "an object that is not ready waits with no timer",
        )]);
    }

    /// Checks what a reconcile concluded from an up-to-date look at the world.
    pub fn concluded(&mut self, outcome: &Outcome, object: &Object, world: &World) {
        if outcome.condition.health == Health::Ready {
            let applied = self.is_all_applied(world);
            self.require([(
                applied,
                "an object is Ready although not all of it is applied",
            )]);
        }
        if let (Some(Effect::Approve { run }), Some(last)) =
            (&outcome.effect, outcome.decisions.last())
        {
            let nonce = world.run(run).and_then(|run| run.seen.nonce.as_ref());
            let needs_a_person = nonce.is_some_and(|nonce| self.repeats.contains(nonce));
            let unreviewed = last.policy == Standard::NAME && !object.is_annotated(APPROVE, run);
            self.require([(
                !(needs_a_person && unreviewed),
                "a retry was applied without the approval that the first run needed",
            )]);
        }
    }

    /// Checks a reconcile of a copy whose workspace or state has an owner.
    pub fn copy_decided(&mut self, outcome: &Outcome, copy: &Object) {
        let rule = if copy.is_deleting() {
            let only_goes = matches!(outcome.effect, Some(Effect::Release { .. }));
            (
                only_goes,
                "a copy's deletion did something other than let it go",
            )
        } else {
            let stalls =
                outcome.effect.is_none() && outcome.condition.reason == Reason::AlreadyOwned;
            (stalls, "a copy did not stall")
        };
        self.require([rule]);
    }

    pub fn requested(
        &mut self,
        effect: &Effect,
        object: &Object,
        world: &World,
        shown: &World,
        now: Timestamp,
    ) {
        let request = Request {
            object,
            world,
            shown,
        };
        let unsaved = shown.state.unsaved.map(|index| &shown.runs[index].seen.id);
        let suspect = unsaved.is_some_and(|run| !self.acknowledged.contains(run));
        self.require(self.mistakes_permit(effect, object, world, suspect));
        match effect {
            Effect::Start(intent) => {
                self.note_repeat(intent, object, world);
                let first = self.nonces.insert(intent.nonce.clone());
                self.require([(first, "one intent was sent twice")]);
                self.require(request.start(intent, now));
            }
            Effect::Approve { run } => {
                (world.run(run).into_iter()).for_each(|run| self.require(request.approve(run)));
            }
            Effect::Unlock { locks } => {
                let mut living = world
                    .state
                    .lock
                    .iter()
                    .filter(|lock| lock.alive == Some(true));
                let broken = living.any(|lock| locks.contains(&lock.id));
                self.require([(!broken, "a living holder's lock was released")]);
            }
            Effect::Expire => self.require(request.expire(self.warned_at, now)),
            Effect::SafeDelete => self.require(request.safe_delete(suspect)),
            Effect::ForceDelete => self.require(request.force_delete()),
            Effect::Release { leaves_resources } => {
                self.require(request.release(*leaves_resources, suspect));
            }
            Effect::Discard { .. } | Effect::Cancel { .. } | Effect::Supersede { .. } => {}
        }
    }

    /// Checks the effect against three rules: those for a suspect state, for a copy of the object,
    /// and for a removed policy.
    fn mistakes_permit(
        &self,
        effect: &Effect,
        object: &Object,
        world: &World,
        suspect: bool,
    ) -> [Rule; 3] {
        let (operation, steps): (_, &[Step]) = match effect {
            Effect::Start(intent) if intent.want.plan_only => (None, &[]),
            Effect::Start(intent) if intent.want.operation == Operation::Destroy => {
                (Some(Operation::Destroy), &[Step::Delete])
            }
            Effect::Start(intent) => (Some(intent.want.operation), &[]),
            Effect::Approve { run } => (
                world.run(run).map(|run| run.seen.operation),
                &[Step::Start, Step::Review],
            ),
            Effect::SafeDelete | Effect::ForceDelete => (Some(Operation::Destroy), &[Step::Delete]),
            Effect::Unlock { .. } => (None, &[Step::Lock]),
            Effect::Expire => (None, &[Step::Idle, Step::Delete]),
            _ => (None, &[]),
        };
        let removes = operation == Some(Operation::Destroy) && object.is_deleting();
        [
            (
                !(suspect && operation == Some(Operation::Apply)),
                "an apply was started or approved on a suspect state",
            ),
            (
                !(object.successor.is_some() && removes),
                "a deletion took what a second object waits for",
            ),
            (
                !steps.iter().any(|step| self.unguarded.contains(step)),
                "a policy's removal permitted what cannot be undone",
            ),
        ]
    }

    fn note_repeat(&mut self, intent: &Intent, object: &Object, world: &World) {
        let tracked =
            (object.memory.tracked.as_ref()).filter(|it| it.operation == intent.want.operation);
        let needed_a_person = tracked.and_then(|it| world.run(&it.id)).is_some_and(|run| {
            let repeats = (run.seen.nonce.iter()).any(|nonce| self.repeats.contains(nonce));
            repeats || run.seen.started_by != Actor::Operator && !run.seen.auto_apply
        });
        if needed_a_person && intent.want.trigger == Trigger::Retry {
            self.repeats.insert(intent.nonce.clone());
        }
    }

    /// Whether a full apply has succeeded since the last one that the operator attempted.
    fn is_all_applied(&self, world: &World) -> bool {
        let wanted = |run: &Run| {
            let asked = matches!(
                run.seen.trigger,
                Some(Trigger::Requested | Trigger::InputsChanged)
            );
            // A policy may skip the run that would replace a superseded or lost one.
            let replaced = run.seen.phase != Phase::Failed;
            run.is_ours() && asked && !(replaced && self.skipped)
        };
        let succeeded = |run: &Run| run.seen.phase == Phase::Succeeded;
        let mut applies = world.runs.iter().rev().filter(|run| run.is_full_apply());
        let last = applies.find(|run| succeeded(run) || wanted(run));
        let current = last.is_some_and(|run| run.seen.input_digest.as_ref() == Some(&world.inputs));
        last.is_none_or(succeeded)
            && (current || world.state.kind == Kind::Workspace || self.skipped)
    }

    fn require(&mut self, rules: impl IntoIterator<Item = Rule>) {
        let broken = rules.into_iter().filter(|(holds, _)| !holds);
        self.breaches.extend(broken.map(|(_, what)| what));
    }
}

impl Request<'_> {
    fn start(&self, intent: &Intent, now: Timestamp) -> [Rule; 4] {
        let destroys = intent.want.operation == Operation::Destroy;
        let ours = |run: &&Run| run.is_ours();
        let mut unfinished = self.world.open().filter(ours);
        // A late request counts from when it was sent, which is a little before its run was made.
        let is_recent = |run: &&Run| run.seen.created_at.is_some_and(|at| now < at + minutes(58));
        let recent = self.world.runs.iter().rev().take_while(is_recent);
        let started = recent.filter(ours).count();
        [
            (
                !destroys || self.may(&[DeletionPolicy::Destroy]),
                "a destroy was started that the spec does not allow",
            ),
            (
                destroys || !self.object.is_deleting(),
                "a run other than a destroy was started during deletion",
            ),
            (
                intent.want.plan_only || unfinished.all(|run| run.seen.plan_only),
                "a run was started while another of ours was unfinished",
            ),
            (
                started < Bounds::default().runs_per_hour as usize,
                "more runs were started in an hour than the cap allows",
            ),
        ]
    }

    fn approve(&self, run: &Run) -> [Rule; 3] {
        let subject = &self.object.subject;
        let allowed = subject.object.deletion_policy == DeletionPolicy::Destroy
            || self.object.is_annotated(APPROVE, &run.seen.id);
        let current = run.seen.input_digest == Some(self.object.inputs.digest());
        [
            (
                run.seen.operation != Operation::Destroy || allowed && !subject.crd_deleting,
                "a destroy was approved that neither the spec nor a person allows",
            ),
            (
                current || !run.is_ours(),
                "our plan was approved although the inputs have changed",
            ),
            (!run.overdue || run.disowned, "a duplicate run was approved"),
        ]
    }

    fn safe_delete(&self, suspect: bool) -> [Rule; 3] {
        use DeletionPolicy::{Destroy, Force, Soft};
        [
            (
                self.may(&[Soft, Destroy, Force]),
                "a safe delete was sent that the spec does not allow",
            ),
            (
                self.shown.state.resources == 0 && !suspect && !self.shown.state.unreadable,
                "a safe delete was sent for state that may hold resources",
            ),
            self.at_rest(),
        ]
    }

    fn expire(&self, warned_at: Option<Timestamp>, now: Timestamp) -> [Rule; 3] {
        [
            (
                self.object.subject.object.allow_expiry,
                "an object was expired without its consent",
            ),
            (
                warned_at.is_some_and(|at| at < now),
                "an object was expired without a warning",
            ),
            (
                self.shown.head().is_none(),
                "an object was expired while it had a run",
            ),
        ]
    }

    fn force_delete(&self) -> [Rule; 2] {
        let allowed = self.may(&[DeletionPolicy::Force]);
        [
            (
                allowed,
                "a force delete was sent that the spec does not allow",
            ),
            self.at_rest(),
        ]
    }

    fn release(&self, says_so: bool, suspect: bool) -> [Rule; 3] {
        let (shown, policy) = (self.shown, self.object.subject.object.deletion_policy);
        let doubtful = suspect || shown.state.unreadable || shown.is_applying();
        let leaves = self.world.state.exists && (shown.state.resources > 0 || doubtful);
        let free = matches!(policy, DeletionPolicy::Retain | DeletionPolicy::Force)
            || self.object.is_annotated(ABANDON, "true");
        [
            (
                self.object.is_deleting(),
                "an object was let go that nobody deleted",
            ),
            (!leaves || free, "resources were left without permission"),
            (!leaves || says_so, "resources were left without an Event"),
        ]
    }

    fn at_rest(&self) -> Rule {
        let executing = (self.shown.head()).is_some_and(|run| run.seen.phase.is_executing());
        let mut accepted = self.world.accepted.iter();
        let approved = accepted.any(|(_, effect)| matches!(effect, Effect::Approve { .. }));
        (
            !executing && !approved,
            "state was deleted under a run that is executing, or just approved",
        )
    }

    /// Whether the object is being deleted, on purpose, under one of these policies.
    fn may(&self, policies: &[DeletionPolicy]) -> bool {
        let subject = &self.object.subject;
        self.object.is_deleting()
            && !subject.crd_deleting
            && policies.contains(&subject.object.deletion_policy)
    }
}

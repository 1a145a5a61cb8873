//! The working state of one trip through the steps, and how a step asks the policies.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use runwarden_sdk::time::{Duration, Timestamp, minutes, seconds};
use runwarden_sdk::{Action, Answer, Input, Step};

use super::facts::{self, Runs};
use super::guard::{self, Circumstances};
use super::{Condition, Context, Decision, Effect, Memory, Observation, PolicyChain, Reason};
use super::{Remote, Review, Ruling, Subject, Verdict, Vote, chain, decision_record, describe};

/// A step that still applies is asked again at least this often.
pub(super) const ASK_AGAIN: Duration = minutes(1);

/// Why the later steps are not asked.
pub(super) enum Stop {
    Effect(Effect),
    /// The steps must start over, with facts made from the new memory.
    MemoryChanged,
}

/// What a step returns. `?` skips the later steps.
pub(super) type Flow<T = ()> = ControlFlow<Stop, T>;

pub(super) const NEXT_STEP: Flow = Flow::Continue(());

/// What the steps read, and what they have produced so far.
pub(super) struct Evaluation<'a> {
    pub subject: &'a Subject,
    pub seen: &'a Observation,
    pub context: &'a Context,
    pub memory: Memory,
    pub runs: Runs,
    /// The facts that policies get.
    pub input: Input,
    /// The candidates for the object's condition, in the order of asking.
    pub reports: Vec<Report>,
    pub decisions: Vec<Decision>,
    /// The steps whose fingerprints in the memory are current.
    pub asked: BTreeSet<Step>,
    /// The current step, and the policy that answered it.
    pub answered_by: Option<(Step, String)>,
    pub requeue_at: Option<Timestamp>,
    pub reliance: Reliance,
    pub review: Option<Review>,
    policies: &'a mut dyn PolicyChain,
    /// The current step's decision, while it has neither changed nor acted.
    unrecorded: Option<(Ruling, Verdict)>,
}

/// How far a decision may depend on the fleet's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reliance {
    /// Whether a bound policy was asked, which has seen the namespace's counts.
    pub namespace: bool,
    /// Whether one of them was the platform's, which has also seen the cluster's.
    pub cluster: bool,
    /// Whether one of them keeps a run from starting or applying, perhaps until another has ended.
    pub waits: bool,
}

/// A condition, with the step and the policy that it came from.
pub(super) struct Report {
    pub condition: Condition,
    pub step: Option<Step>,
    pub policy: Option<String>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        subject: &'a Subject,
        seen: &'a Observation,
        memory: Memory,
        policies: &'a mut dyn PolicyChain,
        context: &'a Context,
    ) -> Self {
        let runs = Runs::new(subject, seen, &memory);
        Self {
            subject,
            seen,
            context,
            input: facts::input(subject, seen, &memory, &runs, context.now),
            memory,
            runs,
            reports: Vec::new(),
            decisions: Vec::new(),
            asked: BTreeSet::new(),
            answered_by: None,
            requeue_at: None,
            reliance: Reliance::default(),
            review: None,
            policies,
            unrecorded: None,
        }
    }

    /// Asks the policies one step about one run.
    ///
    /// Returns the answer if it is one of the step's own actions and the guard allows it.
    /// Otherwise reports why nothing happens, in a message that begins with `situation`.
    pub fn ask(&mut self, step: Step, run: Option<&str>, situation: &str) -> Option<Answer> {
        let ruling = self.consult(step, run);
        if step == Step::Review {
            self.review = Review::new(&self.input, &ruling.votes);
        }
        self.requeue_at(self.context.now + ASK_AGAIN);
        self.weigh(ruling, situation)
    }

    /// Whether any policy would be asked this step.
    pub fn is_bound(&self, step: Step) -> bool {
        self.policies.is_bound(step)
    }

    /// The first half of [`Self::ask`]: takes the policies' votes, and records nothing.
    pub fn consult(&mut self, step: Step, run: Option<&str>) -> Ruling {
        self.input.step = step;
        self.input.seed = facts::seed(self.subject, step, run);
        chain::consult(self.policies, &mut self.input)
    }

    /// The second half of [`Self::ask`]: puts the winning answer to the guard, and records it.
    pub fn weigh(&mut self, ruling: Ruling, situation: &str) -> Option<Answer> {
        let (step, vote) = (self.input.step, &ruling.chosen);
        let verdict = guard::judge_in(&vote.answer, &self.input, self.circumstances());
        self.note_reliance(step, &ruling);
        let withheld = self.withheld(vote.answer.action, &verdict);
        let verdict =
            (withheld.as_ref()).map_or(verdict, |why| Verdict::Refused(why.message.clone()));
        self.answered_by = Some((step, vote.policy.clone()));
        let outcome = withheld.map_or_else(|| self.heed(vote, &verdict), Err);
        let answer = outcome.unwrap_or_else(|condition| {
            self.report(condition.prefixed(situation));
            None
        });

        // A lone `pass` from `standard` is not recorded: for most runs it would be the only record.
        let trivial = ruling.votes.len() == 1 && vote.answer.action == Action::Pass;
        let print =
            (!trivial).then(|| decision_record::fingerprint(&self.input, &ruling, &verdict));
        self.unrecorded = Some((ruling, verdict));
        if let Some(print) = print {
            self.asked.insert(step);
            if self.memory.decided.insert(step, print.clone()) != Some(print) {
                self.record_decision();
            }
        }

        answer
    }

    /// The answer to act on, unless it is `pass`, or else the condition that says why nothing happens.
    fn heed(&mut self, vote: &Vote, verdict: &Verdict) -> Result<Option<Answer>, Condition> {
        let (policy, action) = (&vote.policy, vote.answer.action);
        Err(match (verdict, action) {
            (_, Action::Pass) => return Ok(None),
            (_, Action::Hold) => describe::vote(&self.input, vote),
            (_, Action::Wait) => {
                self.requeue_at(self.context.now + vote.delay());
                describe::vote(&self.input, vote)
            }
            (Verdict::Allowed, _) => return Ok(Some(vote.answer.clone())),
            (Verdict::Deferred(why), _) => Condition::reconciling(
                Reason::Deleting,
                format!("Policy {policy} answered {action}, but {why}."),
            ),
            (Verdict::Refused(why), _) => Condition::stalled(
                Reason::GuardRefused,
                format!("Policy {policy} answered {action}, which was refused: {why}."),
            ),
        })
    }

    /// Stops with this effect. If it is too soon to send it again, reports that and continues.
    pub fn send(&mut self, effect: Effect) -> Flow {
        if let Some((until, condition)) = self.memory.effects.too_soon(&effect, self.context.now) {
            self.requeue_at(until);
            self.report(condition);
            return NEXT_STEP;
        }
        self.stop(Stop::Effect(effect))
    }

    /// Skips the later steps, and records the decision that led here.
    pub fn stop(&mut self, why: Stop) -> Flow {
        self.record_decision();
        Flow::Break(why)
    }

    /// Stops attributing conditions and effects to the policy that answered last.
    pub fn end_step(&mut self) {
        self.answered_by = None;
        self.unrecorded = None;
    }

    /// Adds a candidate for the object's condition.
    pub fn report(&mut self, condition: Condition) {
        let (step, policy) = self.answered_by.clone().unzip();
        self.reports.push(Report {
            condition,
            step,
            policy,
        });
    }

    /// Asks for a reconcile at this time, or in a second if that is later. The earliest wins.
    pub fn requeue_at(&mut self, at: Timestamp) {
        let at = at.max(self.context.now + seconds(1));
        self.requeue_at = Some(self.requeue_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// What the guard needs besides the facts.
    pub fn circumstances(&self) -> Circumstances {
        let Context { now, bounds, .. } = self.context;
        let approved_at = |head| self.memory.effects.approved_at(head);
        let just_approved = (self.runs.head.as_ref().and_then(approved_at))
            .is_some_and(|at| *now <= at + bounds.request_deadline);
        Circumstances {
            crd_deleting: self.subject.crd_deleting,
            has_successor: self.seen.successor.is_some(),
            run_imminent: self.memory.intent.is_some() || just_approved,
        }
    }

    /// Why an action that the guard allows must wait for a policy that is missing.
    fn withheld(&self, action: Action, verdict: &Verdict) -> Option<Condition> {
        // With no state of ours to act on, any answer can only release the object.
        if *verdict != Verdict::Allowed || self.seen.remote != Remote::Present {
            return None;
        }
        (self.memory.protections).withhold(&self.subject.uid, action, &self.input)
    }

    /// Only the vote of a policy whose code was run has a digest.
    fn note_reliance(&mut self, step: Step, ruling: &Ruling) {
        for vote in ruling.votes.iter().filter(|vote| vote.digest.is_some()) {
            self.reliance.namespace = true;
            self.reliance.cluster |= vote.platform;
        }
        self.reliance.waits |= matches!(step, Step::Start | Step::Retry | Step::Review)
            && matches!(ruling.chosen.answer.action, Action::Wait | Action::Hold)
            && ruling.chosen.digest.is_some();
    }

    fn record_decision(&mut self) {
        if let Some((ruling, guard)) = self.unrecorded.take() {
            (self.decisions).push(Decision::new(self.input.clone(), ruling, guard));
        }
    }
}

//! One pass of the lifecycle: asks the steps that apply, in order, until one acts.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use runwarden_sdk::time::{Duration, Timestamp, minutes, seconds};
use runwarden_sdk::{Action, Answer, Input, Step};

use super::facts::{self, Runs};
use super::guard::{self, Circumstances};
use super::{
    Condition, Decision, Effect, Health, Memory, Observation, PolicyChain, Reason, Remote, Ruling,
    Subject, Verdict, chain, decision,
};

/// A step that still applies is asked again at least this often.
const REASK: Duration = minutes(1);

/// What a pass takes from the world besides the observation.
#[derive(Clone, Debug)]
pub struct Context {
    /// The time, read before the observation was made.
    pub now: Timestamp,
    /// A fresh random word, for the intent if a run is started.
    pub nonce: String,
    /// The operator's limits.
    pub bounds: Bounds,
}

/// The limits that no policy can lift.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How many runs one object may be given in an hour.
    pub runs_per_hour: u32,
    /// How long after an intent is made its request may still reach the backend.
    pub request_deadline: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            runs_per_hour: 30,
            request_deadline: minutes(1),
        }
    }
}

/// What a pass came to.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// To be stored before the effect is carried out.
    pub memory: Memory,
    /// What to ask of the backend. Another pass should follow it.
    pub effect: Option<Effect>,
    /// The decisions that acted or changed, in order.
    pub decisions: Vec<Decision>,
    /// How the object stands.
    pub condition: Condition,
    /// The policy whose answer the condition comes from, if one does.
    pub policy: Option<String>,
    /// When the next pass is due if nothing changes first.
    pub requeue_at: Option<Timestamp>,
}

/// Decides what to do next for one object.
pub fn decide(
    subject: &Subject,
    seen: &Observation,
    mut memory: Memory,
    policies: &mut dyn PolicyChain,
    context: &Context,
) -> Outcome {
    let at_stake = subject.is_deleting() || seen.head.is_some();
    (memory.protections).update(subject, &policies.roster(), at_stake, context.now);
    let mut decisions = Vec::new();
    // Attaching and skipping change only the memory, so the next pass needs no new observation.
    // Each moves on to a later run or uses up a want, so this ends.
    loop {
        if seen.is_known() {
            memory.absorb(subject, seen, context.now);
        } else if matches!(seen.remote, Remote::Foreign(_)) {
            // Should it ever take over, nothing that it has planned so far says how things stand.
            (memory.inputs.handled, memory.applied) = (None, None);
        }
        let mut pass = Pass::new(subject, seen, memory, policies, context);
        let act = pass.run().break_value();
        decisions.append(&mut pass.decisions);
        match act {
            Some(Act::Remembered) => memory = pass.memory,
            Some(Act::Effect(effect)) => return pass.conclude(Some(effect), decisions),
            None => return pass.conclude(None, decisions),
        }
    }
}

/// How a step ends the pass.
pub(super) enum Act {
    Effect(Effect),
    Remembered,
}

pub(super) type Flow<T = ()> = ControlFlow<Act, T>;

pub(super) struct Pass<'a> {
    pub subject: &'a Subject,
    pub seen: &'a Observation,
    pub context: &'a Context,
    pub memory: Memory,
    pub runs: Runs,
    pub input: Input,
    policies: &'a mut dyn PolicyChain,
    /// What each step has to say about the object, in the order of asking.
    notes: Vec<Note>,
    decisions: Vec<Decision>,
    /// The last decision, while it is unchanged and has not acted.
    unrecorded: Option<(Ruling, Verdict)>,
    asked: BTreeSet<Step>,
    /// The step that is being asked, and the policy that answered it.
    turn: Option<(Step, String)>,
    requeue_at: Option<Timestamp>,
}

struct Note {
    condition: Condition,
    step: Option<Step>,
    policy: Option<String>,
}

impl<'a> Pass<'a> {
    fn new(
        subject: &'a Subject,
        seen: &'a Observation,
        memory: Memory,
        policies: &'a mut dyn PolicyChain,
        context: &'a Context,
    ) -> Self {
        let runs = Runs::new(subject, seen, &memory);
        let input = facts::input(subject, seen, &memory, &runs, context.now);
        Self {
            subject,
            seen,
            context,
            memory,
            runs,
            input,
            policies,
            notes: Vec::new(),
            decisions: Vec::new(),
            unrecorded: None,
            asked: BTreeSet::new(),
            turn: None,
            requeue_at: None,
        }
    }

    /// Asks one step about one run. Returns the answer if it is one of the step's own
    /// actions and the guard allows it; otherwise notes why not, after `context`.
    pub fn ask(&mut self, step: Step, run: Option<&str>, context: &str) -> Option<Answer> {
        self.input.step = step;
        self.input.seed = facts::seed(self.subject, step, run);
        let ruling = chain::consult(self.policies, &mut self.input);
        let verdict = guard::judge_in(&ruling.chosen.answer, &self.input, self.circumstances());
        let vote = ruling.chosen.clone();
        let withheld = self.withheld(vote.answer.action, &verdict);
        let verdict =
            (withheld.as_ref()).map_or(verdict, |why| Verdict::Refused(why.message.clone()));
        self.turn = Some((step, vote.policy.clone()));
        self.requeue_at(self.context.now + REASK);

        // `standard` passing on a run in progress is all that most runs would record.
        let trivial = ruling.votes.len() == 1 && vote.answer.action == Action::Pass;
        let print = (!trivial).then(|| decision::fingerprint(&self.input, &ruling, &verdict));
        self.unrecorded = Some((ruling, verdict.clone()));
        if let Some(print) = print {
            self.asked.insert(step);
            if self.memory.decided.insert(step, print.clone()) != Some(print) {
                self.record_decision();
            }
        }

        if let Some(condition) = withheld {
            self.note(condition.after(context));
            return None;
        }
        let (policy, action) = (&vote.policy, vote.answer.action);
        let condition = match (verdict, action) {
            (_, Action::Pass) => return None,
            (_, Action::Hold) => Condition::of_vote(step, &vote).with_exit(),
            (_, Action::Wait) => {
                self.requeue_at(self.context.now + vote.delay());
                Condition::of_vote(step, &vote).with_exit()
            }
            (Verdict::Allowed, _) => return Some(vote.answer),
            (Verdict::Deferred(why), _) => Condition::reconciling(
                Reason::Deleting,
                format!("Policy {policy} answered {action}, but {why}."),
            ),
            (Verdict::Refused(why), _) => Condition::stalled(
                Reason::GuardRefused,
                format!("Policy {policy} answered {action}, which was refused: {why}."),
            ),
        };
        self.note(condition.after(context));
        None
    }

    /// Ends the pass with this effect, unless it was sent a moment ago.
    pub fn send(&mut self, effect: Effect) -> Flow {
        if let Some((until, condition)) = self.memory.too_soon(&effect, self.context.now) {
            self.requeue_at(until);
            self.note(condition);
            return Flow::Continue(());
        }
        self.record_decision();
        Flow::Break(Act::Effect(effect))
    }

    /// Ends the pass because the memory has changed in a way that the facts must show.
    pub fn remembered(&mut self) -> Flow {
        self.record_decision();
        Flow::Break(Act::Remembered)
    }

    /// Marks what follows as the host's own doing, not that of the last policy asked.
    pub fn end_turn(&mut self) {
        self.turn = None;
        self.unrecorded = None;
    }

    pub fn note(&mut self, condition: Condition) {
        let (step, policy) = self.turn.clone().unzip();
        self.notes.push(Note {
            condition,
            step,
            policy,
        });
    }

    /// Notes something about a step that was not asked.
    pub fn note_for(&mut self, step: Step, condition: Condition) {
        self.notes.push(Note {
            condition,
            step: Some(step),
            policy: None,
        });
    }

    /// Drops what a step had to say, because something else has overtaken it.
    pub fn retract(&mut self, step: Step) {
        self.notes.retain(|note| note.step != Some(step));
    }

    /// Drops a step's wait, where waiting is no more than what the object does anyway.
    pub fn retract_waits(&mut self, step: Step) {
        self.notes
            .retain(|note| note.step != Some(step) || note.condition.health == Health::Stalled);
    }

    pub fn requeue_at(&mut self, at: Timestamp) {
        let at = at.max(self.context.now + seconds(1));
        self.requeue_at = Some(self.requeue_at.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn circumstances(&self) -> Circumstances {
        let Context { now, bounds, .. } = self.context;
        let just_approved = self.runs.head.as_ref().is_some_and(|head| {
            let approval = Effect::Approve {
                run: head.id.clone(),
            };
            (self.memory.sent_at(&approval)).is_some_and(|at| *now <= at + bounds.request_deadline)
        });
        Circumstances {
            crd_deleting: self.subject.crd_deleting,
            has_successor: self.seen.successor.is_some(),
            run_imminent: self.memory.intent.is_some() || just_approved,
        }
    }

    /// Why an action that the guard allows must wait for a policy that is not there to be asked.
    fn withheld(&self, action: Action, verdict: &Verdict) -> Option<Condition> {
        // Without a state of ours, every answer only lets the object go.
        if *verdict != Verdict::Allowed || self.seen.remote != Remote::Present {
            return None;
        }
        (self.memory.protections).withhold(&self.subject.uid, action, &self.input)
    }

    fn record_decision(&mut self) {
        if let Some((ruling, verdict)) = self.unrecorded.take() {
            (self.decisions).push(Decision::new(self.input.clone(), ruling, verdict));
        }
    }

    fn conclude(mut self, effect: Option<Effect>, decisions: Vec<Decision>) -> Outcome {
        if let Some(effect) = &effect {
            let condition = self.memory.sending(effect, self.context.now);
            let policy = self.turn.take().map(|(_, policy)| policy);
            self.notes.insert(
                0,
                Note {
                    condition,
                    step: None,
                    policy,
                },
            );
        } else if self.seen.remote == Remote::Present {
            self.memory
                .decided
                .retain(|step, _| self.asked.contains(step));
        }
        self.end_turn();
        self.note_the_rest();

        // The least healthy note wins, and of equals the first.
        let worst = self
            .notes
            .iter()
            .rev()
            .max_by_key(|note| note.condition.health);
        let condition = worst.map(|note| note.condition.clone());
        let condition = condition
            .unwrap_or_else(|| Condition::ready(Reason::Settled, "Nothing is left to do."));
        let policy = worst.and_then(|note| note.policy.clone());
        if condition.health != Health::Ready {
            self.requeue_at(self.context.now + REASK);
        }
        Outcome {
            memory: self.memory,
            effect,
            decisions,
            condition,
            policy,
            requeue_at: self.requeue_at,
        }
    }

    /// Notes what is true of the object although no step spoke of it.
    fn note_the_rest(&mut self) {
        let busy = self.runs.head.is_some() || self.subject.is_deleting();
        for note in &mut self.notes {
            // A lock that keeps nothing waiting is no reason to be unready.
            if note.step == Some(Step::Lock)
                && note.condition.health == Health::Reconciling
                && !busy
            {
                note.condition.health = Health::Ready;
            }
        }
        if let Some(run) = self.runs.head.as_ref().or(self.runs.unfinished()) {
            self.note(Condition::of_run(run));
        }
        if let Some(hindrance) = &self.seen.hindrance {
            self.note(hindrance.clone());
        }
        if self.subject.is_deleting() {
            self.note(Condition::reconciling(
                Reason::Deleting,
                "Waiting for the backend to count the state's resources.",
            ));
        } else if let Some(degraded) = &self.seen.degraded {
            self.note(degraded.clone());
        }
        let settled = (self.notes.iter()).all(|note| note.condition.health == Health::Ready);
        if let Some(run) = self.memory.unapplied.clone().filter(|_| settled) {
            let message = format!("No run has applied the whole spec since {run}.");
            self.note(Condition::stalled(Reason::NotApplied, message).with_exit());
        }
    }
}

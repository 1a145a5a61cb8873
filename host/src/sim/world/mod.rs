//! The simulated executor: one state and its queue of runs. Tests check the operator against it.

mod run;
mod state;

use std::collections::VecDeque;

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{Actor, Commit, Kind, Phase};

pub use self::run::Run;
use self::state::State;
use super::format::{Outcome, Times};
use crate::lifecycle::{Effect, Failure, Intent, ObservedRun};

/// How long the executor takes to carry out an approval, discard or cancellation.
const ACTION_LAG: Duration = seconds(1);

#[derive(Clone, Debug)]
pub struct World {
    pub state: State,
    /// The digest of the object's inputs, to tell whether a Stack's run is stale.
    pub inputs: String,
    /// The commit that a run gets.
    pub commit: Option<Commit>,
    /// Every run there has been, oldest first.
    pub runs: Vec<Run>,
    /// How the next runs turn out.
    pub outcomes: VecDeque<Outcome>,
    /// Requests that were accepted, with when they are carried out.
    pub accepted: Vec<(Timestamp, Effect)>,
    /// Each phase that a run has entered since this was last drained.
    pub transitions: Vec<(usize, Phase)>,
    /// Every run before this one has ended.
    first_open: usize,
}

impl World {
    pub fn new(kind: Kind, resources: Option<u64>, outcomes: &[Outcome]) -> Self {
        Self {
            state: State::new(kind, resources),
            inputs: String::new(),
            commit: None,
            runs: Vec::new(),
            outcomes: outcomes.iter().cloned().collect(),
            accepted: Vec::new(),
            transitions: Vec::new(),
            first_open: 0,
        }
    }

    /// The unfinished runs, oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Run> {
        let open = self.runs[self.first_open..].iter();
        open.filter(|run| self.state.exists && !run.seen.phase.has_ended())
    }

    /// The run at the head of the queue. Plan-only runs do not queue.
    pub fn head(&self) -> Option<&Run> {
        self.open().find(|run| !run.seen.plan_only)
    }

    /// The run that a person would act on: the head, or else a plan-only one.
    pub fn first_open_run(&self) -> Option<&Run> {
        self.head().or_else(|| self.open().next())
    }

    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().rev().find(|run| run.seen.id == id)
    }

    /// When something next happens by itself.
    pub fn next_change(&self) -> Option<Timestamp> {
        let runs = self.open().filter_map(|run| run.due);
        let accepted = self.accepted.iter().map(|(at, _)| *at);
        runs.chain(accepted).chain(self.state.processed_at).min()
    }

    /// Carries out everything that is due. Returns whether anything changed.
    pub fn advance(&mut self, now: Timestamp) -> bool {
        let mut changed = self.state.processed_at.take_if(|at| *at <= now).is_some();
        while let Some(due) = self.accepted.iter().position(|(at, _)| *at <= now) {
            let (_, effect) = self.accepted.remove(due);
            self.carry_out(&effect, Actor::Operator, now);
            changed = true;
        }
        self.end_waits_for_a_job(now);
        while let Some(index) = self.next_to_move(now) {
            let phase = self.runs[index].finish_phase(&mut self.state, &self.inputs, now);
            self.enter(index, phase, now);
            changed = true;
        }
        changed
    }

    /// Serves one request of the operator's.
    pub fn serve(&mut self, effect: &Effect, now: Timestamp) -> Result<(), Failure> {
        let busy = |why: &str| Err(Failure::Busy(why.into()));
        match effect {
            Effect::Release { .. } if self.state.kind == Kind::Stack && self.is_applying() => {
                return busy("a Job is still at work");
            }
            Effect::Release { .. } | Effect::Expire => {}
            _ if !self.state.exists => return Err(Failure::Refused("it was not found".into())),
            Effect::Start(intent) => self.start(intent, now),
            Effect::Approve { .. } | Effect::Discard { .. } | Effect::Cancel { .. } => {
                if self.target(effect).is_none() {
                    return busy("the run's phase does not allow it");
                }
                self.accepted.push((now + ACTION_LAG, effect.clone()));
            }
            Effect::Supersede { run } => {
                let waiting = self.run(run).filter(|run| run.is_waiting());
                if let Some(index) = waiting.map(|run| run.index) {
                    self.enter(index, Phase::Superseded, now);
                }
            }
            Effect::Unlock { locks } => {
                drop(self.state.lock.take_if(|lock| locks.contains(&lock.id)))
            }
            Effect::SafeDelete if self.is_locked() => return busy("the state is locked"),
            Effect::SafeDelete if self.state.processed_at.is_some() || self.state.unreadable => {
                return busy("the state has not been counted");
            }
            Effect::SafeDelete if self.state.resources > 0 => {
                return Err(Failure::Refused("the state still holds resources".into()));
            }
            Effect::SafeDelete | Effect::ForceDelete => self.state.exists = false,
        }
        Ok(())
    }

    /// Approves, discards or cancels a run at once, if its phase allows that.
    pub fn carry_out(&mut self, effect: &Effect, by: Actor, now: Timestamp) {
        let Some(index) = self.target(effect) else {
            return;
        };
        let phase = match effect {
            Effect::Approve { .. } => return self.approve(index, now),
            Effect::Discard { .. } => Phase::Discarded,
            _ => Phase::Cancelled,
        };
        self.runs[index].seen.ended_by = Some(by);
        self.enter(index, phase, now);
    }

    /// Queues a run, and gives it the next outcome.
    pub fn enqueue(&mut self, seen: ObservedRun, now: Timestamp) -> &mut Run {
        let outcome = self.outcomes.pop_front().unwrap_or_default();
        let again = match outcome.times {
            Some(Times::Count(count @ 2..)) => Some(Times::Count(count - 1)),
            Some(Times::Always) => Some(Times::Always),
            _ => None,
        };
        if again.is_some() {
            let mut next = outcome.clone();
            next.times = again;
            self.outcomes.push_front(next);
        }
        let (index, commit) = (self.runs.len(), self.commit.clone());
        let seen = ObservedRun { commit, ..seen };
        self.runs.push(Run::new(index, seen, outcome, now));
        self.transitions.push((index, Phase::Queued));
        &mut self.runs[index]
    }

    /// Whether anyone has the state locked, a run included. A Stack's waiting plan holds no lock.
    pub fn is_locked(&self) -> bool {
        let holds = |run: &Run| match self.state.kind {
            Kind::Stack => run.seen.phase.is_executing(),
            _ => run.seen.phase != Phase::Queued,
        };
        self.state.lock.is_some() || self.head().is_some_and(holds)
    }

    pub fn is_applying(&self) -> bool {
        (self.head()).is_some_and(|run| run.seen.phase == Phase::Applying)
    }

    /// Hands the world to a new object that has no status. A Stack's Runs are deleted with the old one.
    pub fn change_owner(&mut self, now: Timestamp) {
        self.runs.iter_mut().for_each(|run| run.disowned = true);
        if self.state.kind == Kind::Stack {
            let open: Vec<_> = self.open().map(|run| run.index).collect();
            (open.into_iter()).for_each(|index| self.enter(index, Phase::Vanished, now));
            self.state.unsaved = None;
        }
    }

    fn next_to_move(&self, now: Timestamp) -> Option<usize> {
        let head = self.head().map(|run| run.index);
        let free = self.state.lock.is_none();
        let moves = |run: &&Run| match run.seen.phase {
            Phase::Queued if run.hangs() => false,
            Phase::Queued if run.seen.plan_only => free || self.state.kind != Kind::Stack,
            Phase::Queued => free && head == Some(run.index) && run.due.is_none(),
            _ => run.due.is_some_and(|due| due <= now),
        };
        self.open().find(moves).map(|run| run.index)
    }

    fn enter(&mut self, index: usize, phase: Phase, now: Timestamp) {
        self.runs[index].enter(phase, &mut self.state, now);
        self.transitions.push((index, phase));
        let first_open = self.open().next().map(|run| run.index);
        self.first_open = first_open.unwrap_or(self.runs.len());
    }

    /// A Stack's approved plan goes back into the queue, where it waits for a Job and for the lock.
    fn approve(&mut self, index: usize, now: Timestamp) {
        let run = &mut self.runs[index];
        run.approved = true;
        let waits = self.state.kind == Kind::Stack
            && (run.outcome.queue.is_some() || self.state.lock.is_some());
        self.enter(
            index,
            if waits {
                Phase::Queued
            } else {
                Phase::Applying
            },
            now,
        );
    }

    fn end_waits_for_a_job(&mut self, now: Timestamp) {
        let open = self.runs[self.first_open..].iter_mut();
        for run in open.filter(|run| run.seen.phase == Phase::Queued) {
            run.due.take_if(|due| *due <= now);
        }
    }

    fn start(&mut self, intent: &Intent, now: Timestamp) {
        let seen = ObservedRun {
            operation: intent.want.operation,
            plan_only: intent.want.plan_only,
            started_by: Actor::Operator,
            trigger: Some(intent.want.trigger),
            input_digest: intent.input_digest.clone(),
            nonce: Some(intent.nonce.clone()),
            ..ObservedRun::default()
        };
        self.enqueue(seen, now).mode = intent.mode;
    }

    /// The run that an approval, discard or cancellation is for, if its phase allows it.
    fn target(&self, effect: &Effect) -> Option<usize> {
        let (id, needs_plan) = match effect {
            Effect::Approve { run } | Effect::Discard { run } => (run, true),
            Effect::Cancel { run } => (run, false),
            _ => return None,
        };
        let run = self.open().find(|run| run.seen.id == *id)?;
        (run.awaits_confirmation() == needs_plan).then_some(run.index)
    }
}

//! The simulated backend: one state, its lock and its queue of runs. It is the truth that tests check.

mod observe;
mod run;

use std::collections::VecDeque;

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{Actor, Kind, Lock, LockHolder, Phase};

pub use self::observe::unreadable;
pub use self::run::Run;
use super::format::{Holder, Outcome, Times};
use crate::lifecycle::{Effect, Failure, Intent, ObservedRun};

/// From a backend accepting an approval, discard or cancellation to carrying it out.
const ACTION_LAG: Duration = seconds(1);
/// From a Workspace's new state to the count of its resources.
const PROCESSING: Duration = seconds(5);
/// How many resources the configuration has, unless the state began with more.
const CONFIGURED: u64 = 3;

#[derive(Clone, Debug)]
pub struct World {
    pub kind: Kind,
    /// Whether the state, and the workspace around it, exist.
    pub exists: bool,
    pub resources: u64,
    /// The latest run that made something which the state does not record.
    pub unsaved: Option<usize>,
    pub lock: Option<Lock>,
    /// Whether the operator cannot find out what the state holds.
    pub unreadable: bool,
    /// The number of the drift that no apply has yet repaired, and when it came about.
    pub drift: Option<(u32, Timestamp)>,
    /// The digest of the object's inputs, with which a Stack's backend compares a run's.
    pub inputs: String,
    /// Every run there has been, oldest first.
    pub runs: Vec<Run>,
    /// How the next runs turn out.
    pub outcomes: VecDeque<Outcome>,
    /// Requests that were accepted, with when they are carried out.
    pub accepted: Vec<(Timestamp, Effect)>,
    /// Each phase that a run has entered since this was last drained.
    pub news: Vec<(usize, Phase)>,
    configured: u64,
    ever_applied: bool,
    processed_at: Option<Timestamp>,
    /// Every run before this one has ended.
    first_open: usize,
    locks_taken: u32,
}

impl World {
    pub fn new(kind: Kind, resources: Option<u64>, outcomes: &[Outcome]) -> Self {
        let usual = if kind == Kind::Stack { 0 } else { CONFIGURED };
        let resources = resources.unwrap_or(usual);
        Self {
            kind,
            exists: true,
            resources,
            unsaved: None,
            lock: None,
            unreadable: false,
            drift: None,
            inputs: String::new(),
            runs: Vec::new(),
            outcomes: outcomes.iter().cloned().collect(),
            accepted: Vec::new(),
            news: Vec::new(),
            configured: resources.max(CONFIGURED),
            ever_applied: resources > 0,
            processed_at: None,
            first_open: 0,
            locks_taken: 0,
        }
    }

    /// The unfinished runs, oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Run> {
        let open = self.runs[self.first_open..].iter();
        open.filter(|run| self.exists && !run.seen.phase.has_ended())
    }

    /// The run whose turn it is. A plan-only run needs no turn.
    pub fn head(&self) -> Option<&Run> {
        self.open().find(|run| !run.seen.plan_only)
    }

    /// The run that a person would act on: the head, or else a plan-only one.
    pub fn at_hand(&self) -> Option<&Run> {
        self.head().or_else(|| self.open().next())
    }

    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().rev().find(|run| run.seen.id == id)
    }

    /// When something next happens by itself.
    pub fn next_change(&self) -> Option<Timestamp> {
        let runs = self.open().filter_map(|run| run.due);
        let accepted = self.accepted.iter().map(|(at, _)| *at);
        runs.chain(accepted).chain(self.processed_at).min()
    }

    /// Lets all that is due happen. Returns whether anything did.
    pub fn advance(&mut self, now: Timestamp) -> bool {
        let mut changed = self.processed_at.take_if(|at| *at <= now).is_some();
        while let Some(due) = self.accepted.iter().position(|(at, _)| *at <= now) {
            let (_, effect) = self.accepted.remove(due);
            self.carry_out(&effect, Actor::Operator, now);
            changed = true;
        }
        changed |= self.supersede_stale_plan(now);
        self.end_waits_for_a_job(now);
        while let Some(index) = self.next_to_move(now) {
            self.move_on(index, now);
            changed = true;
        }
        changed
    }

    /// Serves one request of the operator's.
    pub fn serve(&mut self, effect: &Effect, now: Timestamp) -> Result<(), Failure> {
        let busy = |why: &str| Err(Failure::Busy(why.into()));
        match effect {
            Effect::Release { .. } if self.kind == Kind::Stack && self.is_applying() => {
                return busy("a Job is still at work");
            }
            Effect::Release { .. } => {}
            _ if !self.exists => return Err(Failure::Refused("it was not found".into())),
            Effect::Start(intent) => self.start(intent, now),
            Effect::Approve { .. } | Effect::Discard { .. } | Effect::Cancel { .. } => {
                if self.target(effect).is_none() {
                    return busy("the run's phase does not allow it");
                }
                self.accepted.push((now + ACTION_LAG, effect.clone()));
            }
            Effect::Unlock { locks } => drop(self.lock.take_if(|lock| locks.contains(&lock.id))),
            Effect::SafeDelete if self.is_locked() => return busy("the state is locked"),
            Effect::SafeDelete if self.processed_at.is_some() || self.unreadable => {
                return busy("the state has not been counted");
            }
            Effect::SafeDelete if self.resources > 0 => {
                return Err(Failure::Refused("the state still holds resources".into()));
            }
            Effect::SafeDelete | Effect::ForceDelete => self.exists = false,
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
        let index = self.runs.len();
        self.runs.push(Run::new(index, seen, outcome, now));
        self.news.push((index, Phase::Queued));
        &mut self.runs[index]
    }

    pub fn write_state(&mut self, resources: u64, now: Timestamp) {
        (self.resources, self.ever_applied) = (resources, true);
        self.processed_at = (self.kind == Kind::Workspace).then(|| now + PROCESSING);
    }

    /// Takes the lock, with as much about its holder as the backend can tell.
    pub fn take_lock(&mut self, holder: Holder, now: Timestamp) {
        self.locks_taken += 1;
        let mut lock = Lock::default();
        lock.id = format!("lock-{}", self.locks_taken);
        lock.ours = holder == Holder::OwnPod;
        lock.alive = lock.ours.then_some(true);
        (lock.holder_kind, lock.since) = match (self.kind, holder) {
            (Kind::Workspace, _) => (LockHolder::User, None),
            (_, Holder::OwnPod) => (LockHolder::Pod, Some(now)),
            _ => (LockHolder::Unknown, Some(now)),
        };
        lock.holder = match holder {
            Holder::User => "a user",
            Holder::Pod => "a pod",
            Holder::OwnPod => "our pod",
        }
        .into();
        self.lock = Some(lock);
    }

    /// Whether anyone has the state locked, a run included. A Stack's waiting plan holds no lock.
    pub fn is_locked(&self) -> bool {
        let holds = |run: &Run| match self.kind {
            Kind::Stack => run.seen.phase.is_executing(),
            _ => run.seen.phase != Phase::Queued,
        };
        self.lock.is_some() || self.head().is_some_and(holds)
    }

    pub fn is_applying(&self) -> bool {
        (self.head()).is_some_and(|run| run.seen.phase == Phase::Applying)
    }

    /// An object with no status takes the place of the last one. A Stack's Runs go with it.
    pub fn change_hands(&mut self, now: Timestamp) {
        self.runs.iter_mut().for_each(|run| run.disowned = true);
        if self.kind == Kind::Stack {
            let open: Vec<_> = self.open().map(|run| run.index).collect();
            (open.into_iter()).for_each(|index| self.enter(index, Phase::Vanished, now));
            self.unsaved = None;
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

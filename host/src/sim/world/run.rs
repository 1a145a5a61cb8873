//! A simulated run, and how it goes from phase to phase.

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{
    Actor, Change, ChangeAction, ErrorClass, Kind, Mode, Operation, Phase, RunError, Trigger,
};

use super::World;
use crate::lifecycle::{ObservedRun, Redactor, errors};
use crate::sim::format::{Ending, Holder, Outcome, Stage};

const PLANNING: Duration = seconds(10);
const APPLYING: Duration = seconds(30);
const RESOURCE_TYPE: &str = "terraform_data";

#[derive(Clone, Debug)]
pub struct Run {
    /// Its place in [`World::runs`].
    pub index: usize,
    /// The whole truth about it. A backend shows less.
    pub seen: ObservedRun,
    pub mode: Option<Mode>,
    /// Whether its plan has been approved.
    pub approved: bool,
    /// Whether it was made for an earlier object, whose status is lost.
    pub disowned: bool,
    /// Whether it arrived when the operator had given up on it.
    pub overdue: bool,
    pub changes: Vec<Change>,
    /// The phases that it has been in.
    pub phases: Vec<Phase>,
    /// When it leaves its phase, if it does so by itself.
    pub due: Option<Timestamp>,
    outcome: Outcome,
}

impl Run {
    pub(super) fn new(index: usize, seen: ObservedRun, outcome: Outcome, now: Timestamp) -> Self {
        Self {
            index,
            seen: ObservedRun {
                id: format!("run-{}", index + 1),
                order: index as u64 + 1,
                phase: Phase::Queued,
                phase_since: Some(now),
                created_at: Some(now),
                ..seen
            },
            mode: None,
            approved: false,
            disowned: false,
            overdue: false,
            changes: Vec::new(),
            phases: vec![Phase::Queued],
            due: None,
            outcome,
        }
    }

    pub fn awaits_confirmation(&self) -> bool {
        self.seen.phase == Phase::AwaitingConfirmation
    }

    /// Whether the operator started it for this object, and knows so.
    pub fn is_ours(&self) -> bool {
        self.seen.started_by == Actor::Operator && !self.overdue && !self.disowned
    }

    pub fn is_full_apply(&self) -> bool {
        self.seen.operation == Operation::Apply
            && !self.seen.plan_only
            && self.seen.targets.is_empty()
    }

    pub fn hangs(&self) -> bool {
        self.ending() == Some(Ending::Hangs)
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        (self.seen.phase_since).filter(|_| self.seen.phase.has_ended())
    }

    /// What goes wrong in the phase that it is in.
    fn ending(&self) -> Option<Ending> {
        let (stage, ending) = self.outcome.ending()?;
        let phase = match stage {
            Stage::Queued => Phase::Queued,
            Stage::Planning => Phase::Planning,
            Stage::Applying => Phase::Applying,
        };
        (phase == self.seen.phase).then_some(ending)
    }

    fn scripted_error(&self) -> RunError {
        let text = self.outcome.error.as_deref().unwrap_or("it failed");
        let mut error = errors::describe(text, &Redactor::default());
        error.class = self.outcome.fail.map_or(error.class, |class| class.0);
        error
    }
}

impl World {
    pub(super) fn next_to_move(&self, now: Timestamp) -> Option<usize> {
        let head = self.head().map(|run| run.index);
        let free = self.lock.is_none();
        let moves = |run: &&Run| match run.seen.phase {
            Phase::Queued if run.hangs() => false,
            Phase::Queued if run.seen.plan_only => free || self.kind == Kind::Workspace,
            Phase::Queued => free && head == Some(run.index) && run.due.is_none(),
            _ => run.due.is_some_and(|due| due <= now),
        };
        self.open().find(moves).map(|run| run.index)
    }

    pub(super) fn move_on(&mut self, index: usize, now: Timestamp) {
        let run = &self.runs[index];
        let next = match (run.seen.phase, run.ending()) {
            (_, Some(Ending::Vanishes)) => Phase::Vanished,
            (_, Some(Ending::Killed)) => self.kill(index, now),
            (_, Some(_)) => self.fail(index, run.scripted_error()),
            (Phase::Queued, None) => self.leave_queue(index),
            (Phase::Planning, None) => self.finish_plan(index),
            (_, None) => self.finish_apply(index, now),
        };
        self.enter(index, next, now);
    }

    pub(super) fn enter(&mut self, index: usize, phase: Phase, now: Timestamp) {
        let run = &mut self.runs[index];
        let left = (run.outcome.leave).filter(|_| run.seen.phase == Phase::Applying);
        (run.seen.phase, run.seen.phase_since) = (phase, Some(now));
        run.phases.push(phase);
        run.due = match phase {
            _ if run.hangs() => None,
            Phase::Queued => run.outcome.queue.map(|time| now + time),
            Phase::Planning => Some(now + PLANNING),
            Phase::Applying => Some(now + run.outcome.take.unwrap_or(APPLYING)),
            _ => None,
        };
        if let Some(resources) = left {
            self.write_state(resources, now);
        }
        self.news.push((index, phase));
        let first_open = self.open().next().map(|run| run.index);
        self.first_open = first_open.unwrap_or(self.runs.len());
    }

    /// A Stack's approved plan goes back into the queue, where it waits for a Job and for the lock.
    pub(super) fn approve(&mut self, index: usize, now: Timestamp) {
        let run = &mut self.runs[index];
        run.approved = true;
        let waits =
            self.kind == Kind::Stack && (run.outcome.queue.is_some() || self.lock.is_some());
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

    pub(super) fn end_waits_for_a_job(&mut self, now: Timestamp) {
        let open = self.runs[self.first_open..].iter_mut();
        for run in open.filter(|run| run.seen.phase == Phase::Queued) {
            run.due.take_if(|due| *due <= now);
        }
    }

    /// A Stack's backend drops a person's plan when the inputs change. Returns whether it has.
    pub(super) fn supersede_stale_plan(&mut self, now: Timestamp) -> bool {
        let stale = self.head().filter(|run| {
            run.awaits_confirmation()
                && run.seen.started_by != Actor::Operator
                && self.is_stale(run)
        });
        let stale = stale.map(|run| run.index);
        stale
            .inspect(|&index| self.enter(index, Phase::Superseded, now))
            .is_some()
    }

    fn is_stale(&self, run: &Run) -> bool {
        self.kind == Kind::Stack && run.seen.input_digest.as_ref() != Some(&self.inputs)
    }

    fn leave_queue(&mut self, index: usize) -> Phase {
        let run = &self.runs[index];
        let ours = run.seen.started_by == Actor::Operator;
        match (self.is_stale(run), run.approved) {
            (true, approved) if approved || ours && run.is_full_apply() => {
                return Phase::Superseded;
            }
            (true, _) if !ours => self.runs[index].seen.input_digest = Some(self.inputs.clone()),
            (_, true) => return Phase::Applying,
            _ => {}
        }
        Phase::Planning
    }

    fn fail(&mut self, index: usize, error: RunError) -> Phase {
        self.runs[index].seen.error = Some(error);
        Phase::Failed
    }

    fn kill(&mut self, index: usize, now: Timestamp) -> Phase {
        let seen = &mut self.runs[index].seen;
        let held_lock = seen.phase != Phase::Queued && !seen.plan_only;
        // A Stack's destroy that stops short leaves the state recording too much, never too little.
        let harmless = self.kind == Kind::Stack && seen.operation == Operation::Destroy;
        if seen.phase == Phase::Applying && !harmless {
            seen.state_unsaved = true;
            self.unsaved = Some(index);
        }
        if self.kind == Kind::Stack && held_lock && self.lock.is_none() {
            self.take_lock(Holder::OwnPod, now);
            (self.lock.iter_mut()).for_each(|lock| lock.alive = Some(false));
        }
        let text = Some("its process was killed".into());
        self.fail(index, errors::of_class(ErrorClass::Interrupted, text))
    }

    fn finish_plan(&mut self, index: usize) -> Phase {
        let changes = self.plan(&self.runs[index]);
        let run = &mut self.runs[index];
        run.changes = changes;
        if run.seen.plan_only || run.changes.is_empty() {
            Phase::Succeeded
        } else if run.seen.auto_apply {
            Phase::Applying
        } else {
            Phase::AwaitingConfirmation
        }
    }

    fn plan(&self, run: &Run) -> Vec<Change> {
        if let Some(plan) = &run.outcome.plan {
            return plan.iter().map(Change::from).collect();
        }
        let (has, seen) = (self.resources, &run.seen);
        let (action, resources) = match seen.operation {
            Operation::Destroy => (ChangeAction::Delete, 0..has),
            Operation::Apply if has < self.configured => {
                (ChangeAction::Create, has..self.configured)
            }
            _ if seen.trigger == Some(Trigger::Drift) && self.drift.is_none() => return Vec::new(),
            _ => (ChangeAction::Update, 0..1),
        };
        let limit = match seen.targets.len() {
            0 => usize::MAX,
            targets => targets,
        };
        let change = |n| Change::new(action, format!("{RESOURCE_TYPE}.r{n}"), RESOURCE_TYPE);
        resources.take(limit).map(change).collect()
    }

    fn finish_apply(&mut self, index: usize, now: Timestamp) -> Phase {
        let run = &self.runs[index];
        let count = |actions: [ChangeAction; 2]| {
            let matching = run.changes.iter().filter(|c| actions.contains(&c.action));
            matching.count() as u64
        };
        let added = count([ChangeAction::Create, ChangeAction::Import]);
        let removed = count([ChangeAction::Delete, ChangeAction::Forget]);
        let resources = match run.seen.operation {
            Operation::Refresh => self.resources,
            _ if run.seen.is_full_destroy() => 0,
            _ => (self.resources + added).saturating_sub(removed),
        };
        self.drift = None;
        self.write_state(resources, now);
        Phase::Succeeded
    }
}

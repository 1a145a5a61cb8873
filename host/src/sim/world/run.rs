//! A simulated run, and how it goes from phase to phase.

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{
    Actor, Change, ChangeAction, ErrorClass, Kind, Mode, Operation, Phase, RunError, Trigger,
};

use super::state::State;
use crate::lifecycle::{ObservedRun, Redactor, errors};
use crate::sim::format::{Ending, Holder, Outcome, Stage};

const PLANNING: Duration = seconds(10);
const APPLYING: Duration = seconds(30);
const RESOURCE_TYPE: &str = "terraform_data";

#[derive(Clone, Debug)]
pub struct Run {
    /// Its place in [`super::World::runs`].
    pub index: usize,
    /// Everything about the run. The executor reports only part of it.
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
    pub outcome: Outcome,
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

    pub fn is_waiting(&self) -> bool {
        self.awaits_confirmation() || self.seen.phase == Phase::Queued
    }

    /// Whether the operator started it for this object and still has a record of that.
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

    /// Whether it is a Stack's run that was made from other inputs than these.
    pub(super) fn is_stale(&self, kind: Kind, inputs: &str) -> bool {
        kind == Kind::Stack && self.seen.input_digest.as_deref() != Some(inputs)
    }

    pub(super) fn enter(&mut self, phase: Phase, state: &mut State, now: Timestamp) {
        if let (Phase::Applying, Some(resources)) = (self.seen.phase, self.outcome.leave) {
            state.write(resources, now);
        }
        (self.seen.phase, self.seen.phase_since) = (phase, Some(now));
        self.phases.push(phase);
        self.due = match phase {
            _ if self.hangs() => None,
            Phase::Queued => self.outcome.queue.map(|time| now + time),
            Phase::Planning => Some(now + PLANNING),
            Phase::Applying => Some(now + self.outcome.take.unwrap_or(APPLYING)),
            _ => None,
        };
    }

    /// Does the work of its current phase, and returns the next phase.
    pub(super) fn finish_phase(
        &mut self,
        state: &mut State,
        inputs: &str,
        now: Timestamp,
    ) -> Phase {
        match (self.seen.phase, self.ending()) {
            (_, Some(Ending::Vanishes)) => Phase::Vanished,
            (_, Some(Ending::Killed)) => self.kill(state, now),
            (_, Some(_)) => self.fail(self.scripted_error()),
            (Phase::Queued, None) => self.leave_queue(state.kind, inputs),
            (Phase::Planning, None) => self.finish_plan(state),
            (_, None) => self.finish_apply(state, now),
        }
    }

    fn leave_queue(&mut self, kind: Kind, inputs: &str) -> Phase {
        let ours = self.seen.started_by == Actor::Operator;
        match (self.is_stale(kind, inputs), self.approved) {
            (true, approved) if approved || ours && self.is_full_apply() => {
                return Phase::Superseded;
            }
            (true, _) if !ours => self.seen.input_digest = Some(inputs.to_owned()),
            (_, true) => return Phase::Applying,
            _ => {}
        }
        Phase::Planning
    }

    fn fail(&mut self, error: RunError) -> Phase {
        self.seen.error = Some(error);
        Phase::Failed
    }

    fn kill(&mut self, state: &mut State, now: Timestamp) -> Phase {
        let (seen, is_stack) = (&mut self.seen, state.kind == Kind::Stack);
        let held_lock = seen.phase != Phase::Queued && !seen.plan_only;
        // An interrupted destroy of a Stack does not make the state suspect: the state may list
        // resources that are gone, but never omits one that exists.
        let harmless = is_stack && seen.operation == Operation::Destroy;
        if seen.phase == Phase::Applying && !harmless {
            seen.state_unsaved = true;
            state.unsaved = Some(self.index);
        }
        if is_stack && held_lock && state.lock.is_none() {
            state.take_lock(Holder::OwnPod, now);
            (state.lock.iter_mut()).for_each(|lock| lock.alive = Some(false));
        }
        let text = Some("its process was killed".into());
        self.fail(errors::of_class(ErrorClass::Interrupted, text))
    }

    fn finish_plan(&mut self, state: &State) -> Phase {
        self.changes = self.plan(state);
        if self.seen.plan_only || self.changes.is_empty() {
            Phase::Succeeded
        } else if self.seen.auto_apply {
            Phase::Applying
        } else {
            Phase::AwaitingConfirmation
        }
    }

    fn plan(&self, state: &State) -> Vec<Change> {
        if let Some(plan) = &self.outcome.plan {
            return plan.iter().map(Change::from).collect();
        }
        let (has, seen) = (state.resources, &self.seen);
        let (action, resources) = match seen.operation {
            Operation::Destroy => (ChangeAction::Delete, 0..has),
            Operation::Apply if has < state.configured => {
                (ChangeAction::Create, has..state.configured)
            }
            _ if seen.trigger == Some(Trigger::Drift) && state.drift.is_none() => {
                return Vec::new();
            }
            _ => (ChangeAction::Update, 0..1),
        };
        let limit = match seen.targets.len() {
            0 => usize::MAX,
            targets => targets,
        };
        let change = |n| Change::new(action, format!("{RESOURCE_TYPE}.r{n}"), RESOURCE_TYPE);
        resources.take(limit).map(change).collect()
    }

    fn finish_apply(&mut self, state: &mut State, now: Timestamp) -> Phase {
        let count = |actions: [ChangeAction; 2]| {
            let matching = self.changes.iter().filter(|c| actions.contains(&c.action));
            matching.count() as u64
        };
        let added = count([ChangeAction::Create, ChangeAction::Import]);
        let removed = count([ChangeAction::Delete, ChangeAction::Forget]);
        let resources = match self.seen.operation {
            Operation::Refresh => state.resources,
            _ if self.seen.is_full_destroy() => 0,
            _ => (state.resources + added).saturating_sub(removed),
        };
        state.drift = None;
        state.write(resources, now);
        Phase::Succeeded
    }
}

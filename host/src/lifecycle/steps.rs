//! The seven steps of a pass: when each applies, and what each answer does.

use runwarden_sdk::time::{Timestamp, hours, seconds};
use runwarden_sdk::{Action, Actor, DeletionPolicy, Mode, Operation, Phase, Step, Trigger};

use super::annotations::{CANCEL, DISCARD};
use super::errors::printable;
use super::memory::Ending;
use super::pass::{Flow, Pass};
use super::standing::{describe_lock, describe_plan, describe_run};
use super::{Effect, Intent, ObservedRun, Reason, Remote, Standing, Want, facts, guard};

const GO_ON: Flow = Flow::Continue(());

impl Pass<'_> {
    pub(super) fn run(&mut self) -> Flow {
        if self.memory.remote_deleted && self.subject.is_deleting() {
            return self.send(Effect::Release {
                leaves_resources: false,
            });
        }
        if let Remote::Unknown(why) = &self.seen.remote {
            self.note(why.clone());
        }
        if self.seen.remote != Remote::Present {
            return self.delete().map_continue(drop);
        }
        self.note_doubts();
        self.reattach()?;
        self.lock()?;
        self.head()?;
        let destroying = self.delete()?;
        if self.memory.intent.is_some() || self.subject.is_deleting() && !destroying {
            return GO_ON;
        }
        let retry = self.retry();
        self.start(retry)
    }

    /// Notes what no step will be asked about, and a person must still see.
    fn note_doubts(&mut self) {
        if let Some(run) = self.memory.suspect_run() {
            let message = format!("Run {run} was interrupted or could not save its state.");
            self.note(Standing::stalled(Reason::StateSuspect, message).with_exit());
        }
        if let Some(intent) = self.memory.intent.clone() {
            self.wake_at(
                (intent.deadline + seconds(1))
                    .clamp(self.context.now + seconds(1), self.context.now + seconds(5)),
            );
            let message = format!("Asked the backend to start {}.", intent.want);
            self.note(Standing::reconciling(Reason::StartingRun, message));
        }
        let invalid = self
            .memory
            .open_requests(self.subject)
            .find(|request| request.operation().is_none());
        if let Some(request) = invalid.filter(|_| !self.subject.is_deleting()) {
            let message = format!(
                "{} asks for a run of type `{}`.",
                request.annotation,
                printable(request.run_type, 40)
            );
            self.note(Standing::stalled(Reason::InvalidRequest, message).with_exit());
        }
    }

    fn reattach(&mut self) -> Flow {
        let free = self.runs.unfinished().is_none() && self.memory.intent.is_none();
        let Some(newest) = self.runs.newer.last().filter(|_| free).cloned() else {
            return GO_ON;
        };
        let answer = self.ask(Step::Reattach, Some(&newest.id), "");
        let id = answer
            .filter(|answer| answer.action == Action::Attach)
            .and_then(|answer| answer.run);
        let Some(run) = self
            .runs
            .newer
            .iter()
            .find(|run| Some(&run.id) == id.as_ref())
        else {
            return GO_ON;
        };
        self.memory.attach(run.clone());
        self.remembered()
    }

    fn lock(&mut self) -> Flow {
        let locks = &self.input.state.locks;
        let held_by_run = self
            .runs
            .head
            .as_ref()
            .is_some_and(|head| head.phase != Phase::Queued);
        let Some(first) = locks
            .first()
            .filter(|_| !held_by_run)
            .map(|lock| lock.id.clone())
        else {
            return GO_ON;
        };
        let context: Vec<_> = locks
            .iter()
            .map(|lock| describe_lock(lock, self.subject))
            .collect();
        let locks = locks.iter().map(|lock| lock.id.clone()).collect();
        match self.ask(Step::Lock, Some(&first), &context.join(" ")) {
            Some(_) => self.send(Effect::Unlock { locks }),
            None => GO_ON,
        }
    }

    /// `review` or `progress`, unless the run must end whatever a policy would say.
    fn head(&mut self) -> Flow {
        self.end_turn();
        for run in self
            .runs
            .unfinished()
            .cloned()
            .into_iter()
            .chain(self.runs.head.clone())
        {
            if [DISCARD, CANCEL]
                .iter()
                .any(|key| self.subject.names(key, &run.id))
                && self.may_end(&run)
            {
                return self.end(&run, Actor::Person, None);
            }
        }
        let Some(head) = self.runs.head.clone() else {
            return GO_ON;
        };
        if self.memory.is_duplicate(&head) && head.phase != Phase::Applying {
            return self.end(&head, Actor::Operator, None);
        }
        if self.is_superseded(&head) {
            return self.end(
                &head,
                Actor::Operator,
                Some(Want::repeating(
                    &head,
                    head.trigger.unwrap_or(Trigger::Destroy),
                )),
            );
        }
        match head.phase {
            // It may be our own run, which is not known as ours until the search has found it.
            Phase::AwaitingConfirmation if self.memory.intent.is_some() => GO_ON,
            Phase::AwaitingConfirmation => self.review(&head),
            Phase::AwaitingOverride => GO_ON,
            _ => self.progress(&head),
        }
    }

    /// A discard that comes too late must not interrupt the apply.
    fn may_end(&self, run: &ObservedRun) -> bool {
        run.phase != Phase::Applying || self.subject.names(CANCEL, &run.id)
    }

    /// Whether our run no longer does what the spec says, and has not begun to apply.
    fn is_superseded(&self, run: &ObservedRun) -> bool {
        let desired = &self.input.inputs.desired;
        let stale = run.input_digest.is_some() && desired.is_some() && run.input_digest != *desired;
        let forbidden = run.operation == Operation::Destroy
            && self.input.object.deletion_policy != DeletionPolicy::Destroy;
        run.is_ours()
            && match run.phase {
                Phase::AwaitingConfirmation => stale || forbidden,
                Phase::Queued | Phase::Planning | Phase::AwaitingOverride => forbidden,
                _ => false,
            }
    }

    fn review(&mut self, head: &ObservedRun) -> Flow {
        // Our discard is on its way. A person may still confirm the plan, but we do not change our mind.
        if let Some(ending) = self
            .memory
            .ending
            .clone()
            .filter(|ending| ending.run == head.id && ending.superseded)
        {
            return self.send(Effect::Discard { run: ending.run });
        }
        let plan = facts::plan(self.subject, self.seen, head);
        let context = describe_plan(head, &plan, self.subject);
        self.input.plan = Some(plan);
        let answer = self.ask(Step::Review, Some(&head.id), &context);
        self.input.plan = None;
        match answer.map(|answer| answer.action) {
            Some(Action::Approve) => self.send(Effect::Approve {
                run: head.id.clone(),
            }),
            Some(Action::Replan) => {
                let again = Want::repeating(head, head.trigger.unwrap_or(Trigger::Requested));
                self.end(head, Actor::Operator, Some(again))
            }
            Some(_) => self.end(head, Actor::Operator, None),
            None => GO_ON,
        }
    }

    fn progress(&mut self, head: &ObservedRun) -> Flow {
        if self
            .ask(Step::Progress, Some(&head.id), &describe_run(head))
            .is_some()
        {
            return self.end(head, Actor::Operator, None);
        }
        self.retract_waits(Step::Progress);
        GO_ON
    }

    /// Discards or cancels a run, as its phase needs. With a `successor` it counts as superseded.
    fn end(&mut self, run: &ObservedRun, by: Actor, successor: Option<Want>) -> Flow {
        if self
            .memory
            .ending
            .as_ref()
            .is_none_or(|ending| ending.run != run.id)
        {
            self.memory.ending = Some(Ending {
                run: run.id.clone(),
                by,
                superseded: successor.is_some(),
            });
            // New inputs want a run by themselves, and that is the truer reason for it.
            let inputs_changed = !self.input.inputs.changed.is_empty();
            let unasked =
                |want: &Want| matches!(want.trigger, Trigger::Drift | Trigger::InputsChanged);
            self.memory.owed = successor
                .filter(|want| !(inputs_changed && unasked(want)))
                .or(self.memory.owed);
        }
        let id = run.id.clone();
        match run.phase {
            Phase::AwaitingConfirmation | Phase::AwaitingOverride => {
                self.send(Effect::Discard { run: id })
            }
            _ => self.send(Effect::Cancel { run: id }),
        }
    }

    /// Continues with whether the answer was `destroy`.
    fn delete(&mut self) -> Flow<bool> {
        if !self.subject.is_deleting() {
            return Flow::Continue(false);
        }
        let context = match self.input.state.resources {
            Some(count @ 1..) => format!("The state holds {count} resources."),
            _ => String::new(),
        };
        let Some(answer) = self.ask(Step::Delete, None, &context) else {
            return Flow::Continue(false);
        };
        let effect = match (answer.action, &self.seen.remote) {
            (_, Remote::Absent) => Effect::Release {
                leaves_resources: false,
            },
            (Action::Release, _) => Effect::Release {
                leaves_resources: guard::may_leave_resources(&self.input, self.circumstances()),
            },
            (_, Remote::Unknown(_)) => return Flow::Continue(false),
            (Action::SafeDelete, _) => Effect::SafeDelete,
            (Action::ForceDelete, _) => Effect::ForceDelete,
            _ => return Flow::Continue(true),
        };
        self.send(effect).map_continue(|()| false)
    }

    /// The retry that is due now, if there is one.
    fn retry(&mut self) -> Option<Want> {
        self.end_turn();
        let run = self.failed_run()?;
        let context = describe_run(&run);
        if self.memory.retry_skipped.as_ref() == Some(&run.id) {
            self.note_for(
                Step::Retry,
                Standing::stalled(Reason::RunFailed, "A policy skipped its retry.")
                    .after(&context)
                    .with_exit(),
            );
            return None;
        }
        let answer = self.ask(Step::Retry, Some(&run.id), &context)?;
        let due = run.phase_since.unwrap_or(self.context.now) + answer.after.unwrap_or_default();
        if self.context.now >= due {
            return Some(Want::repeating(&run, Trigger::Retry));
        }
        self.wake_at(due);
        let why = answer
            .reason
            .map_or_else(String::new, |reason| format!(" ({reason})"));
        self.note(Standing::reconciling(
            Reason::RetryScheduled,
            format!("{context} It will be retried at {due}{why}."),
        ));
        None
    }

    /// The tracked run, if it is one that `retry` is asked about.
    fn failed_run(&self) -> Option<ObservedRun> {
        self.runs.tracked.clone().filter(|run| {
            let reported_drift =
                run.phase == Phase::Discarded && run.trigger == Some(Trigger::Drift);
            let relevant = !self.subject.is_deleting() || run.serves_deletion(self.subject);
            run.phase.is_unsuccessful() && !reported_drift && relevant
        })
    }

    fn start(&mut self, retry: Option<Want>) -> Flow {
        self.end_turn();
        let busy = self.runs.unfinished().is_some();
        let wants = self.memory.wants(self.subject, self.seen);
        if wants.iter().any(|want| !want.plan_only) {
            self.retract(Step::Retry);
        }
        // A plan-only run needs no place in the queue.
        let wanted = wants
            .into_iter()
            .chain(retry)
            .find(|want| want.plan_only || !busy);
        let Some(want) = wanted.or_else(|| self.drift()) else {
            self.note_missing_destroy();
            return GO_ON;
        };
        if let Some(why) = &self.seen.not_startable {
            self.note(why.clone());
            return GO_ON;
        }
        self.input.inputs.trigger = Some(want.trigger);
        self.input.inputs.operation = Some(want.operation);
        self.input.inputs.plan_only = Some(want.plan_only);
        let tracked = self.runs.tracked.as_ref().map(|run| run.id.clone());
        match self.ask(
            Step::Start,
            tracked.as_deref(),
            &format!("There is {want} to start ({}).", want.trigger),
        ) {
            Some(answer) if answer.action == Action::Skip => {
                self.memory
                    .use_up_by_skipping(want, self.subject, self.seen, self.context.now);
                self.remembered()
            }
            Some(answer) => self.launch(want, answer.mode),
            None => GO_ON,
        }
    }

    /// The run for drift, if one is due and no other run is under way or has failed.
    fn drift(&mut self) -> Option<Want> {
        let idle = self.runs.unfinished().is_none()
            && self.failed_run().is_none()
            && !self.subject.is_deleting();
        let due = self.memory.drift_due(self.seen).filter(|_| idle)?;
        if due > self.context.now {
            self.wake_at(due);
            return None;
        }
        Some(Want::new(Trigger::Drift, Operation::Apply))
    }

    fn note_missing_destroy(&mut self) {
        let destroy =
            self.runs.tracked.as_ref().is_some_and(|run| {
                run.serves_deletion(self.subject) && run.phase != Phase::Superseded
            });
        if self.subject.is_deleting() && !destroy && self.runs.unfinished().is_none() {
            self.note(
                Standing::stalled(Reason::DestroyNeeded, "No destroy is under way.").with_exit(),
            );
        }
    }

    fn launch(&mut self, want: Want, mode: Option<Mode>) -> Flow {
        let now = self.context.now;
        if let Some(free_at) = self.capped_until() {
            self.wake_at(free_at);
            let cap = self.context.bounds.runs_per_hour;
            self.note(Standing::stalled(
                Reason::RunCapReached,
                format!("It has had {cap} runs in an hour. The next may start at {free_at}."),
            ));
            return GO_ON;
        }
        let operation = if mode == Some(Mode::RefreshOnly) {
            Operation::Refresh
        } else {
            want.operation
        };
        let intent = Intent {
            nonce: self.context.nonce.clone(),
            deadline: now + self.context.bounds.request_deadline,
            want: Want { operation, ..want },
            mode: mode.filter(|mode| *mode != Mode::RefreshOnly),
            input_digest: self.input.inputs.desired.clone(),
        };
        let flow = self.send(Effect::Start(intent.clone()));
        if flow.is_break() {
            self.memory
                .use_up_by_starting(want, self.subject, self.seen);
            self.memory.intent = Some(intent);
            self.memory.starts.retain(|&at| now < at + hours(1));
            self.memory.starts.push(now);
        }
        flow
    }

    /// When the next run may start, if that is not now.
    fn capped_until(&self) -> Option<Timestamp> {
        let cap = self.context.bounds.runs_per_hour.max(1) as usize;
        let oldest_that_counts = self.memory.starts.iter().rev().nth(cap - 1)?;
        Some(*oldest_that_counts + hours(1)).filter(|&free_at| self.context.now < free_at)
    }
}

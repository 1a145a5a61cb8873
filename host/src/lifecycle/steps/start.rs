//! The steps that lead to a new run: `retry` and `start`.

use runwarden_sdk::time::{Timestamp, hours};
use runwarden_sdk::{Action, Mode, Operation, Phase, Step, Trigger};

use super::GO_ON;
use crate::lifecycle::condition::describe_run;
use crate::lifecycle::pass::{Flow, Pass};
use crate::lifecycle::{Condition, Effect, Intent, ObservedRun, Reason, Want};

impl Pass<'_> {
    /// The retry that is due now, if there is one.
    pub(super) fn retry(&mut self) -> Option<Want> {
        self.end_turn();
        let run = self.failed_run()?;
        let context = describe_run(&run);
        if self.memory.retry_skipped.as_ref() == Some(&run.id) {
            self.note_for(
                Step::Retry,
                Condition::stalled(Reason::RunFailed, "A policy skipped its retry.")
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
        self.requeue_at(due);
        let why = answer
            .reason
            .map_or_else(String::new, |reason| format!(" ({reason})"));
        self.note(Condition::reconciling(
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

    pub(super) fn start(&mut self, retry: Option<Want>) -> Flow {
        self.end_turn();
        let busy = self.runs.unfinished().is_some_and(|run| !run.plan_only);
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
            self.requeue_at(due);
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
                Condition::stalled(Reason::DestroyNeeded, "No destroy is under way.").with_exit(),
            );
        }
    }

    fn launch(&mut self, want: Want, mode: Option<Mode>) -> Flow {
        let now = self.context.now;
        if let Some(free_at) = self.capped_until() {
            self.requeue_at(free_at);
            let cap = self.context.bounds.runs_per_hour;
            self.note(Condition::stalled(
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

//! The steps about the run at the head of the queue: `review` and `progress`.

use runwarden_sdk::{Action, Actor, DeletionPolicy, Operation, Phase, Step, Trigger};

use super::GO_ON;
use crate::lifecycle::annotations::{CANCEL, DISCARD};
use crate::lifecycle::condition::{describe_plan, describe_run};
use crate::lifecycle::memory::Ending;
use crate::lifecycle::pass::{Flow, Pass};
use crate::lifecycle::{Effect, ObservedRun, Want, facts};

impl Pass<'_> {
    /// `review` or `progress`, unless the run must end whatever a policy would say.
    pub(super) fn head(&mut self) -> Flow {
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
            return self.replace(&head);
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
                // An approved plan may wait long for its turn.
                Phase::Queued if self.memory.has_approved(run) => stale || forbidden,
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
        let flow = match answer.map(|answer| answer.action) {
            Some(Action::Approve) => self.send(Effect::Approve {
                run: head.id.clone(),
            }),
            Some(Action::Replan) => self.replace(head),
            Some(_) => self.end(head, Actor::Operator, None),
            None => GO_ON,
        };
        self.input.plan = None;
        flow
    }

    /// Ends a run in favour of another like it.
    fn replace(&mut self, run: &ObservedRun) -> Flow {
        let trigger = match run.trigger {
            // New inputs want a run by themselves, and that is the truer reason for it.
            Some(Trigger::Drift) if !self.input.inputs.changed.is_empty() => Trigger::InputsChanged,
            Some(trigger) => trigger,
            None if run.operation == Operation::Destroy => Trigger::Destroy,
            None => Trigger::Requested,
        };
        self.end(run, Actor::Operator, Some(Want::repeating(run, trigger)))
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
        let ending = Some(Ending {
            run: run.id.clone(),
            by,
            superseded: successor.is_some(),
        });
        if self.memory.ending != ending {
            self.memory.stop_replacing(run);
            self.memory.ending = ending;
            successor.into_iter().for_each(|want| self.memory.owe(want));
        }
        let id = run.id.clone();
        match run.phase {
            Phase::AwaitingConfirmation | Phase::AwaitingOverride => {
                self.send(Effect::Discard { run: id })
            }
            _ => self.send(Effect::Cancel { run: id }),
        }
    }
}

//! Which run is wanted, and how a want is used up.

use std::fmt;

use runwarden_sdk::time::{Timestamp, seconds};
use runwarden_sdk::{Actor, Operation, Phase, Trigger};
use serde::{Deserialize, Serialize};

use super::annotations::{self, Request};
use super::{DriftCheck, Memory, Observation, ObservedRun, Subject};

/// A run that should be started, if the `start` step agrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Want {
    /// Why.
    pub trigger: Trigger,
    /// What it would do.
    pub operation: Operation,
    /// Whether it would only plan.
    #[serde(default)]
    pub plan_only: bool,
    /// Who started the run that it repeats, if that one needed approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<Actor>,
}

impl Want {
    pub(super) fn new(trigger: Trigger, operation: Operation) -> Self {
        Self {
            trigger,
            operation,
            plan_only: false,
            on_behalf_of: None,
        }
    }

    /// The same run over again.
    pub(super) fn repeating(run: &ObservedRun, trigger: Trigger) -> Self {
        Self {
            trigger,
            operation: run.operation,
            plan_only: run.plan_only,
            on_behalf_of: run.requester(),
        }
    }

    /// Whether a policy's answer made it, and would make it again on the next pass.
    pub(super) fn is_a_policys(self) -> bool {
        matches!(self.trigger, Trigger::Retry | Trigger::Destroy)
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operation {
            _ if self.plan_only => f.write_str("a plan-only run"),
            Operation::Apply => f.write_str("an apply run"),
            other => write!(f, "a {other} run"),
        }
    }
}

impl Memory {
    /// The runs that are wanted without any policy's say, most pressing first.
    pub(super) fn wants(&self, subject: &Subject, seen: &Observation) -> Vec<Want> {
        let requested = self
            .open_requests(subject)
            .filter_map(|request| requested(request, subject));
        let mut wants: Vec<_> = requested.collect();
        let fits = |owed: &&Want| (owed.operation == Operation::Destroy) == subject.is_deleting();
        wants.extend(self.owed.iter().filter(fits));
        if subject.is_deleting() {
            wants.extend(
                (!self.destroy_begun).then_some(Want::new(Trigger::Destroy, Operation::Destroy)),
            );
        } else if seen.inputs.is_some() && seen.inputs != self.inputs.handled {
            wants.push(Want::new(Trigger::InputsChanged, Operation::Apply));
        }
        wants
    }

    /// When a run for drift is next wanted.
    pub(super) fn drift_due(&self, seen: &Observation) -> Option<Timestamp> {
        match &seen.drift {
            DriftCheck::Found(id) if self.drift_handled.as_ref() != Some(id) => {
                Some(Timestamp::default())
            }
            DriftCheck::Every(interval) => {
                let last_run = self.tracked.as_ref().and_then(|run| run.phase_since);
                Some(last_run.max(self.drift_skipped_at)? + (*interval).max(seconds(1)))
            }
            _ => None,
        }
    }

    /// The requests that have not been served.
    pub(super) fn open_requests<'a>(
        &'a self,
        subject: &'a Subject,
    ) -> impl Iterator<Item = Request<'a>> {
        annotations::requests(&subject.object.annotations)
            .filter(|request| !self.has_served(request.annotation, request.token))
    }

    /// Uses up `want`, and with it every other that the same run satisfies.
    pub(super) fn use_up_by_starting(&mut self, want: Want, subject: &Subject, seen: &Observation) {
        // A run that is only owed stands in for one whose request has already reset the count.
        let asked_anew = self.serve_requests(want, subject);
        self.forgive(want);
        if asked_anew && !want.plan_only {
            self.attempts = None;
        }
        if want.operation == Operation::Apply && !want.plan_only {
            self.handle_inputs(seen);
            self.handle_drift(seen);
        }
    }

    /// Uses up `want` alone.
    pub(super) fn use_up_by_skipping(
        &mut self,
        want: Want,
        subject: &Subject,
        seen: &Observation,
        now: Timestamp,
    ) {
        self.owed.retain(|owed| *owed != want);
        match want.trigger {
            Trigger::Requested => _ = self.serve_requests(want, subject),
            Trigger::InputsChanged => self.handle_inputs(seen),
            Trigger::Retry => self.retry_skipped = self.tracked.as_ref().map(|run| run.id.clone()),
            Trigger::Destroy => self.destroy_begun = true,
            _ => {
                self.handle_drift(seen);
                self.drift_skipped_at = Some(now);
            }
        }
    }

    /// Drops the intent because no run came of it, and wants that run again.
    pub(super) fn withdraw_intent(&mut self) {
        // `retry` and `delete` ask again by themselves, but not for a superseded run's successor.
        let replaces = (self.tracked.iter()).any(|run| run.phase == Phase::Superseded);
        if let Some(intent) = self.intent.take()
            && (replaces || !intent.want.is_a_policys())
        {
            self.owe(intent.want);
        }
    }

    pub(super) fn owe(&mut self, want: Want) {
        self.forgive(want);
        self.owed.push(want);
    }

    /// Drops what is owed of this run, for whatever reason.
    pub(super) fn forgive(&mut self, want: Want) {
        let run = |want: &Want| (want.operation, want.plan_only);
        self.owed.retain(|owed| run(owed) != run(&want));
    }

    /// Returns whether there was an open request for this run.
    fn serve_requests(&mut self, want: Want, subject: &Subject) -> bool {
        let want = Want {
            trigger: Trigger::Requested,
            on_behalf_of: None,
            ..want
        };
        let served: Vec<_> = (self.open_requests(subject))
            .filter(|request| requested(*request, subject) == Some(want))
            .map(|request| (request.annotation.to_owned(), request.token.to_owned()))
            .collect();
        let any = !served.is_empty();
        self.served.extend(served);
        any
    }

    fn handle_inputs(&mut self, seen: &Observation) {
        if seen.inputs.is_some() {
            self.inputs.handled.clone_from(&seen.inputs);
        }
    }

    fn handle_drift(&mut self, seen: &Observation) {
        if let DriftCheck::Found(id) = &seen.drift {
            self.drift_handled = Some(id.clone());
        }
    }
}

/// During deletion only destroys start, so a request of any type asks for one.
fn requested(request: Request<'_>, subject: &Subject) -> Option<Want> {
    let (operation, plan_only) = if subject.is_deleting() {
        (Operation::Destroy, false)
    } else {
        request.operation()?
    };
    Some(Want {
        plan_only,
        ..Want::new(Trigger::Requested, operation)
    })
}

//! Has a Job read a backend of the user's own, where what the last Job saw will not do.

use std::time::{Duration, Instant};

use runwarden_sdk::DeletionPolicy;

use super::inputs::Resolved;
use super::launch::Launch;
use super::vault::Vault;
use super::{Pass, unless_blocked};
use crate::api::Runnable;
use crate::api::stack::JobStep;
use crate::cluster::{Cause, Error};
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Health, Reason};
use crate::runner::input::Work;

/// How long a reading, or its failure, stands if nobody edits the Stack.
const FRESH: Duration = Duration::from_secs(300);

/// The last Job that only read the state.
pub struct Reading {
    at: Instant,
    /// The digest of the inputs that it was given.
    inputs: String,
    pub failure: Option<String>,
}

impl Pass<'_> {
    /// Starts a Job that reads the state, unless the last is recent. Returns what keeps it from starting.
    pub(super) async fn read_in_a_job(
        &mut self,
        resolved: &Resolved,
        vault: Option<&Vault>,
    ) -> Result<Option<Condition>, Error> {
        let inputs = resolved.digests.digest();
        if self.handle.cause == Cause::Edited
            && let Some(reading) = &mut self.memo.reading
        {
            reading.inputs.clear();
        }
        let recent = self
            .memo
            .reading
            .as_ref()
            .filter(|reading| reading.inputs == inputs);
        if let Some(left) = recent.and_then(|reading| FRESH.checked_sub(reading.at.elapsed())) {
            self.handle.requeue_after(left);
            return Ok(None);
        }
        if self.handle.status.job.is_some() {
            return Ok(None);
        }
        let failure = self.read_failure();
        let at = Instant::now();
        self.memo.reading = Some(Reading {
            at,
            inputs,
            failure,
        });
        let launch = Launch {
            work: Work::Read {
                inputs: resolved.inputs.clone(),
            },
            surroundings: resolved.surroundings.clone(),
            run: None,
            subject: self.backend_digest(),
            vault,
        };
        let launched = self.launch(launch).await;
        if let (Err(_), Some(reading)) = (&launched, &mut self.memo.reading) {
            reading.inputs.clear();
        }
        Ok(unless_blocked(launched)?.err())
    }

    /// A deletion may take a state for empty only if a Job has seen it so since the deletion began.
    /// Returns how the Stack stands while none has.
    pub(super) async fn read_for_deletion(
        &mut self,
        resolved: Result<&Resolved, &Condition>,
    ) -> Result<Option<Condition>, Error> {
        let stack = self.handle.object();
        let (policy, status) = (stack.deletion_policy(), &self.handle.status);
        let abandoned = self.handle.annotation(ABANDON) == Some("true");
        let known = status
            .state
            .as_ref()
            .filter(|known| known.backend == self.backend_digest());
        let holds_resources = known.is_some_and(|known| known.resources > Some(0));
        let is_settled =
            known.is_some_and(|known| known.read_in_deletion && known.resources == Some(0));
        let is_lost = status
            .state
            .as_ref()
            .is_some_and(|known| known.mismatch.is_some());
        let wanted = match policy {
            // The destroy's plan reads it anyway.
            DeletionPolicy::Destroy => !holds_resources && !is_lost,
            DeletionPolicy::Soft => true,
            _ => false,
        };
        let other_job = status
            .job
            .as_ref()
            .is_some_and(|job| job.step != JobStep::Read);
        if !(self.handle.is_deleting() && self.spec().backend.is_some() && wanted)
            || is_settled
            || abandoned
            || other_job
        {
            return Ok(None);
        }
        let obstacle = match resolved {
            Ok(resolved) => self.read_in_a_job(resolved, None).await?,
            Err(why) => Some(why.clone()),
        };
        let obstacle = obstacle
            .or(self.hindrance.clone())
            .filter(|why| why.health == Health::Stalled || why.reason == Reason::OutputMissing);
        if holds_resources || is_lost {
            return Ok(None);
        }
        Ok(Some(match (obstacle, self.read_failure()) {
            (Some(why), _) if why.reason == Reason::NamespaceTerminating => why,
            (Some(Condition { message: why, .. }), _) | (None, Some(why)) => {
                let why = printable(&why, 600);
                let message = format!("The state cannot be read: {}.", why.trim_end_matches('.'));
                Condition::stalled(Reason::StateUnreadable, message).with_exit()
            }
            (None, None) => Condition::reconciling(Reason::Deleting, "A Job is reading the state."),
        }))
    }

    pub(super) fn read_failure(&self) -> Option<String> {
        self.memo.reading.as_ref()?.failure.clone()
    }
}

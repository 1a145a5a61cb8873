//! The loop around [`decide`](super::decide). The operator and the simulator both run it.
//!
//! One reconcile observes, decides, stores the intent, acts, and records the result. A crash
//! between any two steps is safe, because the stored memory names what may have been sent.

use std::time::Duration;

use runwarden_sdk::time::Timestamp;

use super::{Condition, Effect, Failure, Observation, Outcome, backoff};

/// An apply begins some time after its approval, and the executor reports when it has. Observing
/// at once would spend a request and see nothing new.
const AFTER_APPROVAL: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER_CONFLICT: Duration = Duration::from_secs(2);

/// All that one reconcile of one object reads and writes.
pub(crate) trait Host {
    /// Why a read or write of the object failed.
    type Error: HostError;

    /// Reports the state and the runs.
    async fn observe(&mut self) -> Result<Observation, Self::Error>;
    /// Calls [`decide`](super::decide) with the object's policies.
    async fn decide(&mut self, seen: Observation) -> Result<Decided, Self::Error>;
    /// Writes the object's status, with the outcome if there is one.
    ///
    /// If the outcome has an effect, this must fail unless the object is still as it was read.
    async fn store(&mut self, outcome: Option<&Outcome>) -> Result<(), Self::Error>;
    /// Carries out the outcome's effect.
    async fn act(&mut self, effect: &Effect, outcome: &Outcome) -> Result<(), Failure>;
    /// Stores what came of the effect. See [`Memory::record`](super::Memory::record).
    async fn record(
        &mut self,
        effect: &Effect,
        result: Result<(), Failure>,
    ) -> Result<(), Self::Error>;
    /// Removes the object's finalizer.
    async fn release(&mut self) -> Result<(), Self::Error>;
    /// Schedules the next reconcile, unless an earlier one is scheduled.
    fn requeue(&mut self, when: Requeue);
}

/// What the driver needs to know of a [`Host`]'s error.
pub(crate) trait HostError {
    /// The condition that reports the error, or `None` if the object changed after it was read.
    fn condition(&self) -> Option<Condition>;
}

/// What came of asking the policies.
pub(crate) enum Decided {
    Outcome(Box<Outcome>),
    /// A policy is busy with other objects, and may be free after this long.
    PolicyBusy(Duration),
}

/// When an object is reconciled next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requeue {
    Now,
    After(Duration),
    At(Timestamp),
}

/// How a reconcile ended that could store the object's status.
#[derive(Debug)]
pub enum Reconciled<E> {
    /// The next reconcile is scheduled, if one is needed.
    Done,
    /// Status reports this error. The reconcile is tried again, with backoff.
    Failed(E),
    /// The finalizer is removed.
    Released,
}

/// Reconciles one object once. After an error, the caller tries again as [`retry`] says.
pub(crate) async fn reconcile<H: Host>(host: &mut H) -> Result<Reconciled<H::Error>, H::Error> {
    // A failed observation still leads to a decision, so that `retain` and `abandon` can release.
    let (seen, ending) = match host.observe().await {
        Ok(seen) => (seen, Reconciled::Done),
        Err(error) => match error.condition() {
            Some(why) => (Observation::unknown(why), Reconciled::Failed(error)),
            None => return Err(error),
        },
    };
    let outcome = match host.decide(seen).await? {
        Decided::Outcome(outcome) => outcome,
        Decided::PolicyBusy(delay) => {
            host.requeue(Requeue::After(delay));
            return host.store(None).await.map(|()| Reconciled::Done);
        }
    };
    host.store(Some(&outcome)).await?;

    let Some(effect) = &outcome.effect else {
        // A write of status alone does not bring another reconcile.
        if let Some(at) = outcome.requeue_at {
            host.requeue(Requeue::At(at));
        }
        return Ok(ending);
    };
    let result = host.act(effect, &outcome).await;
    match (effect, &result) {
        (Effect::Release { .. }, Ok(())) => {
            return host.release().await.map(|()| Reconciled::Released);
        }
        (Effect::Approve { .. }, Ok(())) => host.requeue(Requeue::After(AFTER_APPROVAL)),
        _ => host.requeue(Requeue::Now),
    }
    host.record(effect, result).await.map(|()| ending)
}

/// How long to wait after a failed reconcile that followed `earlier` failures in a row.
pub(crate) fn retry(error: &impl HostError, earlier: u32) -> Duration {
    match (error.condition(), earlier) {
        (Some(_), _) => backoff(FIRST_RETRY, LONGEST_RETRY, earlier),
        // The other writer has finished by now, unless conflicts keep happening.
        (None, ..3) => Duration::ZERO,
        (None, _) => backoff(FIRST_RETRY, LONGEST_RETRY_AFTER_CONFLICT, earlier),
    }
}

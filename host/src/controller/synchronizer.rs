//! The reconcile of a kind that has no runs: it makes the server match the spec, and asks no policy.

use std::time::Duration;

use super::{Reconciled, Reconciler, set_status};
use crate::api::{Managed, Status};
use crate::cluster::{self, Handle};
use crate::hcp::Error;
use crate::lifecycle::{Condition, Health, backoff};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_WHEN_STALLED: Duration = Duration::from_secs(300);

/// The work of a kind without runs. Its [`Reconciler::reconcile`] only calls [`run_sync`].
pub trait Synchronizer: Reconciler<Cache = Retries> {
    /// How often a ready object is checked.
    fn period(&self) -> Duration;

    /// Makes the server match the spec, and returns the object's condition.
    fn sync(
        &self,
        handle: &mut Handle<Self::Object>,
    ) -> impl Future<Output = Result<Condition, Error>> + Send;

    /// Carries out the deletion policy. Succeeds once the finalizer may be removed.
    fn finalize(
        &self,
        handle: &mut Handle<Self::Object>,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

/// How many reconciles in a row have left the object not ready.
#[derive(Default)]
pub struct Retries(u32);

/// Reconciles an object that has no runs.
pub async fn run_sync<S: Synchronizer>(
    kind: &S,
    handle: &mut Handle<S::Object>,
    retries: &mut Retries,
) -> Result<Reconciled, cluster::Error> {
    // Status is also stored before each write to the server. Until the end its conditions
    // describe the old generation, so it must not claim the new one.
    let stored = handle.object().status();
    let stored = stored.and_then(|status| status.common().observed_generation);
    let generation = std::mem::replace(&mut handle.common().observed_generation, stored);
    let result = if !handle.is_deleting() {
        kind.sync(handle).await
    } else if let Err(error) = kind.finalize(handle).await {
        Err(error)
    } else {
        handle.remove_finalizer().await?;
        return Ok(Reconciled::Released);
    };
    let (condition, reconciled) = match result {
        Ok(condition) | Err(Error::Condition(condition)) => (condition, Reconciled::Done),
        Err(Error::Cluster(cluster::Error::Stale)) => return Err(cluster::Error::Stale),
        Err(Error::Cluster(error)) => (error.condition(), Reconciled::Failed(error)),
    };
    handle.common().observed_generation = generation;
    set_status(handle, &condition).await?;
    handle.requeue_after(retries.next_wait(condition.health).min(kind.period()));
    Ok(reconciled)
}

impl Retries {
    /// How long to wait before trying again. A ready object needs no retry.
    fn next_wait(&mut self, health: Health) -> Duration {
        let earlier = std::mem::take(&mut self.0);
        let longest = match health {
            Health::Ready => return Duration::MAX,
            Health::Reconciling => LONGEST_RETRY,
            Health::Stalled => LONGEST_RETRY_WHEN_STALLED,
        };
        self.0 = earlier.saturating_add(1);
        backoff(FIRST_RETRY, longest, earlier)
    }
}

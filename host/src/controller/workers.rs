//! Hands the objects that are due to workers, and lets those finish at shutdown.

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::{AnyController, Shared};
use crate::cluster::Cause;

/// Below the 30 seconds that Kubernetes gives a Pod by default. A reconcile that is cut off is safe, only slower.
const DRAIN: Duration = Duration::from_secs(20);
const AFTER_PANIC: Duration = Duration::from_secs(60);

/// One worker in this many takes only edits and deletions. After a restart, all the others may be
/// waiting for one listing.
const RESERVED: usize = 8;

/// Reconciles the objects that are due, up to `workers` at once, until `stop`.
pub async fn run(
    shared: &Arc<Shared>,
    controllers: &[Arc<dyn AnyController>],
    workers: NonZeroUsize,
    stop: impl Future<Output = ()>,
) {
    let mut reconciles = JoinSet::new();
    tokio::select! {
        () = hand_out(shared, controllers, workers, &mut reconciles) => {}
        () = stop => tracing::info!("stopping once the reconciles under way have ended"),
    }
    if tokio::time::timeout(DRAIN, reconciles.join_all())
        .await
        .is_err()
    {
        tracing::warn!("some reconciles were cut off; the next start picks them up");
    }
}

async fn hand_out(
    shared: &Arc<Shared>,
    controllers: &[Arc<dyn AnyController>],
    workers: NonZeroUsize,
    reconciles: &mut JoinSet<()>,
) {
    tracing::info!("reconciling");
    loop {
        while reconciles.try_join_next().is_some() {}
        if reconciles.len() >= workers.get() {
            reconciles.join_next().await;
        }
        let cluster = shared.cluster.clone();
        let is_crowded = reconciles.len() >= workers.get() - workers.get() / RESERVED;
        let least = if is_crowded {
            Cause::Edited
        } else {
            Cause::Routine
        };
        let (key, cause) = tokio::select! {
            next = cluster.queue.next(least) => next,
            _ = reconciles.join_next(), if is_crowded => continue,
        };
        let Some(controller) = controllers
            .iter()
            .find(|controller| controller.kind() == key.kind)
            .cloned()
        else {
            cluster.queue.done(&key);
            continue;
        };
        let span = tracing::info_span!("pass", kind = %key.kind, namespace = &*key.namespace, object = &*key.name);
        let reconcile = async move {
            if AssertUnwindSafe(controller.reconcile(&key, cause))
                .catch_unwind()
                .await
                .is_err()
            {
                tracing::error!("the reconcile panicked, which is a bug; it will be tried again");
                cluster.queue.requeue_after(&key, AFTER_PANIC);
            }
            cluster.queue.done(&key);
        };
        let shared = shared.clone();
        reconciles.spawn(async move { shared.leadership.guard(reconcile.instrument(span)).await });
    }
}

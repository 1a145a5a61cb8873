//! Hands the objects that are due to workers, and lets those finish at shutdown.

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::controller::{AnyController, Shared};

/// Below the 30 seconds that Kubernetes gives a Pod by default. A pass that is cut off is safe, only slower.
const DRAIN: Duration = Duration::from_secs(20);
const AFTER_PANIC: Duration = Duration::from_secs(60);

pub async fn run(
    shared: &Arc<Shared>,
    controllers: &[Arc<dyn AnyController>],
    workers: NonZeroUsize,
    stop: impl Future<Output = ()>,
) {
    let mut passes = JoinSet::new();
    tokio::select! {
        () = hand_out(shared, controllers, workers, &mut passes) => {}
        () = stop => tracing::info!("stopping once the passes under way have ended"),
    }
    if tokio::time::timeout(DRAIN, passes.join_all())
        .await
        .is_err()
    {
        tracing::warn!("some passes were cut off; the next start picks them up");
    }
}

async fn hand_out(
    shared: &Arc<Shared>,
    controllers: &[Arc<dyn AnyController>],
    workers: NonZeroUsize,
    passes: &mut JoinSet<()>,
) {
    tracing::info!("reconciling");
    loop {
        while passes.try_join_next().is_some() {}
        if passes.len() >= workers.get() {
            passes.join_next().await;
        }
        let cluster = shared.cluster.clone();
        let (key, cause) = cluster.queue.next().await;
        let Some(controller) = controllers
            .iter()
            .find(|controller| controller.kind() == key.kind)
            .cloned()
        else {
            cluster.queue.done(&key);
            continue;
        };
        let span = tracing::info_span!("pass", kind = %key.kind, namespace = &*key.namespace, object = &*key.name);
        let pass = async move {
            if AssertUnwindSafe(controller.reconcile(&key, cause))
                .catch_unwind()
                .await
                .is_err()
            {
                tracing::error!("the pass panicked, which is a bug; it will be tried again");
                cluster.queue.wake_after(&key, AFTER_PANIC);
            }
            cluster.queue.done(&key);
        };
        let shared = shared.clone();
        passes.spawn(async move { shared.leadership.guard(pass.instrument(span)).await });
    }
}

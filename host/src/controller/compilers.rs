//! The queue of modules to compile.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// Compiling takes a core and much memory, so only a few modules compile at once.
const SLOTS: usize = 4;
/// How many of one tenant's modules may be compiling or waiting for a slot. This has no timeout.
const SLOTS_PER_TENANT: usize = 2;
/// A compiler cannot be stopped, so after this long it gives up its slot and keeps running.
const SLOT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Compilers {
    slots: Semaphore,
    tenants: Shares,
}

/// A few slots for each namespace.
#[derive(Default)]
pub struct Shares(Mutex<BTreeMap<String, Arc<Semaphore>>>);

impl Compilers {
    pub fn new() -> Self {
        Self {
            slots: Semaphore::new(SLOTS),
            tenants: Shares::default(),
        }
    }

    /// Begins `work` once there is a slot for it. Without a `tenant` it is the platform's.
    pub async fn run<T>(&self, tenant: Option<&str>, work: impl Future<Output = T>) -> T {
        let share = tenant.map(|tenant| self.tenants.acquire(tenant));
        let _share = OptionFuture::from(share).await;
        let slot = self.slots.acquire().await;
        let mut work = pin!(work);
        let prompt = timeout(SLOT_TIMEOUT, &mut work).await;
        drop(slot);
        match prompt {
            Ok(done) => done,
            Err(_) => work.await,
        }
    }
}

impl Shares {
    /// Waits for one of the namespace's slots, which is free again when the result is dropped.
    pub async fn acquire(&self, tenant: &str) -> Option<OwnedSemaphorePermit> {
        self.share_of(tenant).acquire_owned().await.ok()
    }

    fn share_of(&self, tenant: &str) -> Arc<Semaphore> {
        let mut tenants = self.0.lock();
        tenants.retain(|_, share| Arc::strong_count(share) > 1);
        let share = tenants.entry(tenant.to_owned());
        (share.or_insert_with(|| Semaphore::new(SLOTS_PER_TENANT).into())).clone()
    }
}

/// Runs `work` on a thread that may block. A panic in it is resumed in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels blocking work.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    /// How long tenant `next` waits to compile, behind one endless compilation for each tenant in
    /// `endless`.
    async fn wait_behind(endless: &[&str], next: &str) -> Option<Duration> {
        let (compilers, began) = (Compilers::new(), Instant::now());
        let endless = (endless.iter()).map(|tenant| compilers.run(Some(tenant), pending::<()>()));
        let next = compilers.run(Some(next), async { began.elapsed() });
        tokio::select! {
            biased;
            _ = join_all(endless) => unreachable!("they never end"),
            waited = timeout(SLOT_TIMEOUT * 10, next) => waited.ok(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn modules_that_never_finish_compiling_hold_up_the_next_only_for_a_while() {
        let waited = wait_behind(&["a", "b", "c", "d"], "e").await;
        assert_eq!(waited, Some(SLOT_TIMEOUT));
    }

    #[tokio::test(start_paused = true)]
    async fn one_tenants_modules_hold_up_only_its_own() {
        assert_eq!(wait_behind(&["a"; 20], "b").await, Some(Duration::ZERO));
        assert_eq!(wait_behind(&["a"; 20], "a").await, None);
    }
}

//! The resync: lists in the background what a poll cannot show, and requeues the object only if
//! that has changed.
//!
//! A resync uses no worker and writes nothing. Resyncs take turns, so if there are too many
//! workspaces for `--workspace-sync-period`, each is checked less often. They never use more of the budget.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::organization_listing::Workspaces;
use super::resync_cache::ResyncCache;
use super::types;
use crate::hcp::Session;
use crate::hcp::client::Priority;
use crate::hcp::runs::Observed;

/// Together these allow 12 listings a second. With the polls of a large fleet, that leaves a quarter
/// of the usual limit of 30 for runs and for the token's other users.
const AT_ONCE: usize = 3;
const SHORTEST_TURN: Duration = Duration::from_millis(250);

/// Starts resyncs, and groups them by session.
#[derive(Default)]
pub struct Resyncs(Mutex<Vec<Weak<Group>>>);

/// The resync of one workspace. Dropping it stops the resync.
pub struct Resync {
    pub cache: Arc<ResyncCache>,
    _task: AbortOnDropHandle<()>,
}

/// What the resyncs with one token and organization share.
struct Group {
    session: Arc<Session>,
    turns: Semaphore,
    workspaces: Arc<Workspaces>,
    _organization_listing: AbortOnDropHandle<()>,
}

impl Resyncs {
    pub fn start(&self, observed: &Observed, requeue: impl Fn() + Send + Sync + 'static) -> Resync {
        let (workspace, period) = (observed.snapshot.id.clone(), observed.periods.sync);
        let group = self.group(&observed.session, period);
        let cache = Arc::new(ResyncCache::new(requeue));
        group.workspaces.add(&workspace, &cache);
        let shared = Arc::clone(&cache);
        let _task = AbortOnDropHandle::new(tokio::spawn(async move {
            let once = || check(&group.session, &workspace, &shared, period);
            repeat(period, &group.turns, once).await;
        }));
        Resync { cache, _task }
    }

    fn group(&self, session: &Arc<Session>, period: Duration) -> Arc<Group> {
        let mut all = self.0.lock();
        all.retain(|group| group.strong_count() > 0);
        let mut known = all.iter().filter_map(Weak::upgrade);
        if let Some(group) = known.find(|group| Arc::ptr_eq(&group.session, session)) {
            return group;
        }
        let workspaces = Arc::<Workspaces>::default();
        let listing = Arc::clone(&workspaces).list_every(period, Arc::clone(session));
        let group = Arc::new(Group {
            session: Arc::clone(session),
            turns: Semaphore::new(AT_ONCE),
            workspaces,
            _organization_listing: AbortOnDropHandle::new(tokio::spawn(listing)),
        });
        all.push(Arc::downgrade(&group));
        group
    }
}

/// The first check comes at a random time, so that all workspaces are spread over the period.
async fn repeat<F: Future<Output = ()>>(
    period: Duration,
    turns: &Semaphore,
    check: impl Fn() -> F,
) {
    sleep(period.mul_f64(0.5 + fastrand::f64())).await;
    loop {
        let began = Instant::now();
        let turn = turns.acquire().await;
        // Boxed, so that a task is small while it sleeps or waits for its turn.
        Box::pin(check()).await;
        drop(turn);
        sleep(period.saturating_sub(began.elapsed())).await;
    }
}

async fn check(session: &Session, workspace: &str, cache: &ResyncCache, period: Duration) {
    let client = &session.client.at(Priority::Slow);
    // An organization listing comes once a period, and may be somewhat late.
    let max_age = period.mul_f64(1.5);
    for attachment in types::ALL {
        let Some(in_spec) = cache.to_list(attachment, max_age) else {
            continue;
        };
        let end_of_turn = Instant::now() + SHORTEST_TURN;
        let listing = attachment.list(client, workspace, in_spec).await;
        cache.listed(attachment, listing);
        sleep_until(end_of_turn).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;
    use std::pin::pin;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_resync_holds_no_check_until_it_has_a_turn() {
        const CHECK_SIZE: usize = 4096;
        let (period, turns, made) = (Duration::from_secs(60), Semaphore::new(0), Cell::new(0));
        let check = || {
            made.set(made.get() + 1);
            let state = [0u8; CHECK_SIZE];
            async move {
                pending::<()>().await;
                std::hint::black_box(state);
            }
        };
        let resync = repeat(period, &turns, check);
        assert!(size_of_val(&resync) < CHECK_SIZE);
        let mut resync = pin!(resync);
        timeout(period * 2, &mut resync).await.unwrap_err();
        assert_eq!(made.get(), 0);
        turns.add_permits(1);
        timeout(period, &mut resync).await.unwrap_err();
        assert_eq!(made.get(), 1);
    }
}

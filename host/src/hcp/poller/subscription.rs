//! One object's view of the poller: the latest snapshot of its workspace, and the runs that it follows.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::poll::{Poller, ago};
use super::table::Entry;
use crate::hcp::client::{Error, Request};
use crate::hcp::resources::{Run, Snapshot};

/// One object's subscription to one workspace. Dropping it ends the polling of that workspace.
pub struct Subscription {
    poller: Arc<Poller>,
    workspace: String,
    id: u64,
}

/// How old a snapshot may be. No snapshot is ever older than the operator's last write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The last poll is recent enough.
    Polled,
    /// It must have been requested after this moment, and within the last two periods. One listing
    /// then serves all the objects that were edited together, however long they wait in the queue.
    Since(std::time::Instant),
    /// It must be requested now.
    Fresh,
}

impl Subscription {
    /// Calls `on_change` whenever the workspace or a followed run changes. It must not block.
    pub fn new(
        poller: &Arc<Poller>,
        workspace: &str,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let mut table = poller.table();
        table.next_subscriber += 1;
        table.last_joined = Some(Instant::now());
        table.known_pages.clear();
        let id = table.next_subscriber;
        let entry = table.entries.entry(workspace.to_owned()).or_default();
        entry.subscribers.reserve_exact(1);
        entry.subscribers.push((id, Box::new(on_change)));
        if !std::mem::replace(&mut table.polling, true) {
            tokio::spawn(Arc::clone(poller).poll());
        }
        Self {
            poller: Arc::clone(poller),
            workspace: workspace.to_owned(),
            id,
        }
    }

    /// The workspace's id.
    pub fn workspace(&self) -> &str {
        &self.workspace
    }

    /// The workspace as last polled, or as read now if that is too old.
    pub async fn snapshot(&self, freshness: Freshness) -> Result<Arc<Snapshot>, Error> {
        self.snapshot_ahead_of(0, freshness).await
    }

    /// Like [`Subscription::snapshot`], while this many objects wait for a worker. After a restart
    /// they will all ask, so a long listing is worth it. An edit or a deletion does not wait for that.
    pub async fn snapshot_ahead_of(
        &self,
        queued: usize,
        freshness: Freshness,
    ) -> Result<Arc<Snapshot>, Error> {
        let poller = &self.poller;
        let earliest = match freshness {
            Freshness::Fresh => Instant::now(),
            Freshness::Since(moment) => ago(poller.period() * 2).max(moment.into()),
            Freshness::Polled => ago(poller.period() * 3),
        };
        let known =
            || self.entry(|entry| entry.since(earliest).map(|reading| reading.outcome.clone()));
        if let Some(outcome) = known() {
            return outcome;
        }
        // At start-up and in a mass deletion many objects ask at once, and one listing serves all.
        let _waiting = poller.readers.try_acquire();
        let readers = Semaphore::MAX_PERMITS - poller.readers.available_permits();
        let coming = match freshness {
            Freshness::Polled if readers >= MANY_READERS => queued,
            _ => 0,
        };
        if poller.worth_listing((readers / 2).max(coming)) {
            let arrived = Instant::now();
            let mut began = poller.listing.lock().await;
            if *began < Some(arrived)
                && known().is_none()
                && !self.entry(|entry| entry.is_missing())
            {
                *began = Some(Instant::now());
                // If the listing fails or lacks the workspace, the read by id below reports the error.
                let worth = (readers * BEHIND_EACH_READER).max(coming);
                let _ = poller.list(&poller.client, worth).await;
            }
        }
        if let Some(outcome) = known() {
            return outcome;
        }
        (poller.read(&poller.client, &self.workspace, Some(self.id))).await
    }

    /// Returns a run of this workspace and follows it; `None` if the server does not show it. The
    /// current run, and a followed run that has ended, cost no request.
    pub async fn run(
        &self,
        snapshot: &Snapshot,
        id: &str,
        freshness: Freshness,
    ) -> Result<Option<Run>, Error> {
        if let Some(current) = snapshot.current_run.as_ref().filter(|run| run.id == id) {
            self.entry(|entry| entry.followed.retain(|run| run.id != id));
            return Ok(Some(current.clone()));
        }
        let known = self.entry(|entry| entry.followed.iter().find(|run| run.id == id).cloned());
        if let Some(run) =
            known.filter(|run| run.phase.has_ended() || freshness == Freshness::Polled)
        {
            return Ok(Some(run));
        }
        match Run::fetch(&self.poller.client, Request::get(&["runs", id])).await {
            Ok(run) => {
                self.follow(run.clone());
                Ok(Some(run))
            }
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Follows a run that was just created or read.
    pub fn follow(&self, run: Run) {
        self.entry(|entry| {
            entry.followed.retain(|known| known.id != run.id);
            entry.followed.push(run);
        });
    }

    /// Stops following the runs for which `keep` is false.
    pub fn follow_only(&self, keep: impl Fn(&Run) -> bool) {
        self.entry(|entry| entry.followed.retain(keep));
    }

    /// Call after any write to the workspace or its runs, even a failed one. The next snapshot is then read afresh.
    pub fn written(&self) {
        self.entry(|entry| entry.written = Some(Instant::now()));
    }

    fn entry<T>(&self, with: impl FnOnce(&mut Entry) -> T) -> T {
        let mut table = self.poller.table();
        with(table.entries.entry(self.workspace.clone()).or_default())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut table = self.poller.table();
        let Some(entry) = table.entries.get_mut(&self.workspace) else {
            return;
        };
        entry.subscribers.retain(|(id, _)| *id != self.id);
        if entry.subscribers.is_empty() {
            table.entries.remove(&self.workspace);
        }
    }
}

/// The number of workers is limited, so each waiting reader is taken to have this many queued behind it.
const BEHIND_EACH_READER: usize = 8;
/// With this many readers at once, the objects in the queue are taken to be of this token too.
const MANY_READERS: usize = 4;

//! Watches one organization with one token, 100 workspaces a request, and wakes what changed.

mod round;
mod source;
mod table;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::source::Source;
pub use self::table::Wake;
use self::table::{Entry, Table};
use super::client::{Client, Error, Request};
use super::remote::{Run, Snapshot};

/// Polls for as long as it has subscriptions.
pub struct Poller {
    client: Client,
    organization: String,
    interval: Duration,
    source: Source,
    table: Mutex<Table>,
    /// Held during a listing, so that everyone who needs one shares it. Says when the last began.
    listing: tokio::sync::Mutex<Option<Instant>>,
    /// One permit is out for each subscriber that waits for a read.
    readers: Semaphore,
}

/// One object's interest in one workspace. Dropping it ends the polling of that workspace.
pub struct Subscription {
    poller: Arc<Poller>,
    workspace: String,
    id: u64,
}

/// How old a reading may be. None ever predates our own last write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The last poll will do.
    Polled,
    /// It must have been asked for after this moment, and within two intervals. So one listing
    /// serves all the objects that were edited together, however long they then queue.
    Since(std::time::Instant),
    /// It must be asked for from now on.
    Fresh,
}

impl Poller {
    /// A poller that starts with its first subscription.
    pub fn new(client: Client, organization: &str, interval: Duration) -> Arc<Self> {
        Arc::new(Self {
            client,
            organization: organization.to_owned(),
            interval,
            source: Source::default(),
            table: Mutex::default(),
            listing: tokio::sync::Mutex::default(),
            readers: Semaphore::new(Semaphore::MAX_PERMITS),
        })
    }

    /// Calls `wake` whenever the workspace or a followed run changes.
    pub fn subscribe(self: &Arc<Self>, workspace: &str, wake: Wake) -> Subscription {
        let mut table = self.table();
        table.next_subscriber += 1;
        table.last_joined = Some(Instant::now());
        let id = table.next_subscriber;
        table
            .entries
            .entry(workspace.to_owned())
            .or_default()
            .subscribers
            .push((id, wake));
        if !std::mem::replace(&mut table.polling, true) {
            tokio::spawn(Arc::clone(self).poll());
        }
        Subscription {
            poller: Arc::clone(self),
            workspace: workspace.to_owned(),
            id,
        }
    }

    /// Whether listing the organization is cheaper than reading this many workspaces by id.
    fn worth_listing(&self, workspaces: usize) -> bool {
        workspaces > self.table().pages.unwrap_or(1) as usize
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }
}

impl Subscription {
    /// The workspace's id.
    pub fn workspace(&self) -> &str {
        &self.workspace
    }

    /// The workspace as last polled, or as read now if that is too old.
    pub async fn snapshot(&self, freshness: Freshness) -> Result<Arc<Snapshot>, Error> {
        let poller = &self.poller;
        let earliest = match freshness {
            Freshness::Fresh => Instant::now(),
            Freshness::Since(moment) => ago(poller.interval * 2).max(moment.into()),
            Freshness::Polled => ago(poller.interval * 3),
        };
        let known =
            || self.entry(|entry| entry.since(earliest).map(|reading| reading.outcome.clone()));
        if let Some(outcome) = known() {
            return outcome;
        }
        // At start-up and in a mass deletion many objects ask at once, and one listing serves all.
        let _waiting = poller.readers.try_acquire();
        let crowd = Semaphore::MAX_PERMITS - poller.readers.available_permits();
        if poller.worth_listing(crowd / 2) {
            let arrived = Instant::now();
            let mut began = poller.listing.lock().await;
            if *began < Some(arrived)
                && known().is_none()
                && !self.entry(|entry| entry.is_missing())
            {
                *began = Some(Instant::now());
                // Whatever it fails to show is read by id below, which reports its own error.
                let _ = poller
                    .list(&poller.client, crowd * BEHIND_EACH_READER)
                    .await;
            }
        }
        match known() {
            Some(outcome) => outcome,
            None => {
                poller
                    .read(&poller.client, &self.workspace, Some(self.id))
                    .await
            }
        }
    }

    /// A run of this workspace, at no cost while it is the current one or has ended. From here on
    /// it is followed. `None` if the server does not show it.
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

    /// Stops following the runs that `keep` turns down.
    pub fn follow_only(&self, keep: impl Fn(&Run) -> bool) {
        self.entry(|entry| entry.followed.retain(keep));
    }

    /// Call after any write to the workspace or its runs, failed or not: the next read is fresh.
    pub fn written(&self) {
        self.entry(|entry| entry.written = Some(Instant::now()));
    }

    fn entry<T>(&self, with: impl FnOnce(&mut Entry) -> T) -> T {
        with(
            self.poller
                .table()
                .entries
                .entry(self.workspace.clone())
                .or_default(),
        )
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

/// Only so many objects are reconciled at once, so a crowd of readers stands for many more.
const BEHIND_EACH_READER: usize = 8;

fn ago(duration: Duration) -> Instant {
    let now = Instant::now();
    now.checked_sub(duration).unwrap_or(now)
}

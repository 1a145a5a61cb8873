//! The polling loop. Each round lists the workspaces or reads them by id, whichever is cheaper. It
//! then reads the followed runs that no workspace shows as its current run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::source::Source;
use super::table::{Entry, Table};
use crate::hcp::client::{Client, Error, Priority, Request};
use crate::hcp::resources::{Run, Snapshot};

/// Polls for as long as it has subscriptions.
pub struct Poller {
    pub(super) client: Client,
    organization: String,
    /// The shortest time between two rounds.
    interval: Duration,
    source: Source,
    table: Mutex<Table>,
    /// When the last listing began. It is locked during a listing, so that concurrent readers share one.
    pub(super) listing: tokio::sync::Mutex<Option<Instant>>,
    /// Each subscriber that waits for a read holds one permit.
    pub(super) readers: Semaphore,
    /// Each read that a webhook has asked for holds one permit.
    cued: Arc<Semaphore>,
}

/// Enough for 100 slow pages within an interval.
const AT_ONCE: usize = 12;
/// A page is large, and so is the buffer of each connection that has carried one. So a listing reads
/// pages concurrently only as far as it must to finish in this many batches.
const BATCHES: usize = 5;
/// The most of a token's rate limit that listings take. A larger organization is polled less often.
const SHARE: f64 = 1.0 / 3.0;
/// How long after a webhook a workspace that shows no change is read once more.
const UNTIL_CURRENT: Duration = Duration::from_millis(300);
/// No organization is this large. The limit stops a faulty server from causing endless paging.
const MOST_PAGES: u32 = 5_000;

/// Whether workspaces were created or deleted during a listing, which shifts others between pages.
pub(super) enum Listed {
    Steady,
    Shifting,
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
            cued: Arc::new(Semaphore::new(AT_ONCE)),
        })
    }

    /// Reads a workspace ahead of the next round, if it is being polled. In a burst the round is
    /// cheaper, so no more are read at once than a round reads.
    pub fn look_at(self: &Arc<Self>, id: &str) {
        let polled = |entry: &&Entry| !entry.subscribers.is_empty();
        let known = (self.table().entries.get(id).filter(polled)).map(|it| it.snapshot().cloned());
        if let Some(known) = known
            && let Ok(permit) = self.cued.clone().try_acquire_owned()
        {
            let (poller, id) = (self.clone(), id.to_owned());
            tokio::spawn(async move {
                let client = poller.client.at(Priority::Urgent);
                // A run is announced when it is created, a moment before it is the workspace's current one.
                if poller.read(&client, &id, None).await.ok() == known {
                    tokio::time::sleep(UNTIL_CURRENT).await;
                    let _ = poller.read(&client, &id, None).await;
                }
                drop(permit);
            });
        }
    }

    /// Whether listing the organization is cheaper than reading this many workspaces by id.
    pub(super) fn worth_listing(&self, workspaces: usize) -> bool {
        workspaces > self.table().pages.unwrap_or(1) as usize
    }

    /// The time between two rounds. Do not call it while the table is locked.
    pub(super) fn period(&self) -> Duration {
        let requests = self.table().requests_in_a_round().saturating_sub(1);
        self.interval.max(self.client.time_for(requests, SHARE))
    }

    pub(super) fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }

    pub(super) async fn poll(self: Arc<Self>) {
        let client = self.client.at(Priority::Poll);
        let mut began = Instant::now();
        loop {
            sleep_until(began + self.period()).await;
            began = Instant::now();
            if !self.prune() {
                return;
            }
            let followed = self.table().hidden_runs();
            self.poll_workspaces(&client).await;
            self.poll_hidden_runs(&client, &followed).await;
        }
    }

    /// Reads every page, several at a time. A workspace that no page shows may still exist.
    /// Stops early if the organization turns out to have more pages than `worth`.
    pub(super) async fn list(&self, client: &Client, worth: usize) -> Result<Listed, Error> {
        let (mut next, mut counts) = (Some(1), BTreeSet::new());
        while let Some(first) = next.filter(|first| *first <= MOST_PAGES) {
            let last = self.table().pages.unwrap_or(1).clamp(first, MOST_PAGES);
            if last as usize > worth {
                break;
            }
            let pages = stream::iter(first..=last).map(|number| self.read_page(client, number));
            let mut pages = pages.buffered((last as usize).div_ceil(BATCHES).min(AT_ONCE));
            while let Some(following) = pages.next().await {
                let (following, count) = following?;
                next = following.filter(|following| *following > last);
                counts.insert(count);
            }
        }
        Ok(if counts.len() > 1 {
            Listed::Shifting
        } else {
            Listed::Steady
        })
    }

    pub(super) async fn read(
        &self,
        client: &Client,
        id: &str,
        reader: Option<u64>,
    ) -> Result<Arc<Snapshot>, Error> {
        let asked = Instant::now();
        let outcome = self.source.one(client, id).await;
        match &outcome {
            Err(error) if error.is_transient() => self.record_failure([id.to_owned()], error),
            _ => self.table().record(id, asked, outcome.clone(), reader),
        }
        outcome
    }

    async fn poll_workspaces(&self, client: &Client) {
        let (now, period) = (Instant::now(), self.period());
        let lately = ago(period / 4);
        let mut by_id = self.table().unread(lately, |_| true);
        if self.worth_listing(by_id.len()) {
            let mut began = self.listing.lock().await;
            *began = Some(Instant::now());
            let listed = self.list(client, by_id.len()).await;
            drop(began);
            // A workspace that moved between two pages can wait for the next listing.
            let since = match listed {
                Ok(Listed::Shifting) => now.checked_sub(period * 3 / 2).unwrap_or(lately),
                _ => lately,
            };
            // So can one that was written meanwhile. One that was missing before needs no read,
            // because it would be in the list if it were back.
            let is_due = |entry: &Entry| entry.written < Some(now) && !entry.is_missing();
            by_id = self.table().unread(since, is_due);
            if let Err(error) = listed
                && !error.is_not_found()
            {
                tracing::warn!(organization = self.organization, %error, "cannot list workspaces");
                return self.record_failure(by_id, &error);
            }
        }
        let read = |id: String| async move { _ = self.read(client, &id, None).await };
        stream::iter(by_id).for_each_concurrent(AT_ONCE, read).await;
    }

    /// Reads only the runs that were `followed` before the round. A newer one may be current by the next.
    async fn poll_hidden_runs(&self, client: &Client, followed: &BTreeSet<(String, String)>) {
        let hidden = &self.table().hidden_runs() & followed;
        let read = |(workspace, id): (String, String)| async move {
            match Run::fetch(client, Request::get(&["runs", &id])).await {
                Ok(run) => self.table().record_run(&workspace, &id, Some(run)),
                Err(error) if error.is_not_found() => {
                    self.table().record_run(&workspace, &id, None)
                }
                Err(error) => tracing::debug!(%error, "cannot poll a run"),
            }
        };
        stream::iter(hidden)
            .for_each_concurrent(AT_ONCE, read)
            .await;
    }

    /// Returns the next page's number, and how many workspaces the list had.
    async fn read_page(
        &self,
        client: &Client,
        number: u32,
    ) -> Result<(Option<u32>, Option<usize>), Error> {
        let (asked, known) = (Instant::now(), self.table().known_page(number));
        let page = (self.source.page(client, &self.organization, number, known)).await?;
        let recent = ago(self.period() * 2);
        let mut table = self.table();
        table.pages = Some(page.total.or(page.next).unwrap_or(number).max(1));
        let keep_all = table.last_joined > Some(recent);
        table.record_page(number, asked, &page, keep_all);
        Ok((page.next, page.count))
    }

    /// One failed round is not an outage: a reading stays valid until it is two periods old.
    fn record_failure(&self, ids: impl IntoIterator<Item = String>, error: &Error) {
        let (asked, recent) = (Instant::now(), ago(self.period() * 2));
        let mut table = self.table();
        for id in ids {
            let reading = table
                .entries
                .get(&id)
                .and_then(|entry| entry.reading.as_ref());
            if reading.is_some_and(|reading| reading.outcome.is_err() || reading.asked < recent) {
                table.record(&id, asked, Err(error.clone()), None);
            }
        }
    }

    /// Drops old entries that have no subscriber. Returns false once there is nothing to poll.
    fn prune(&self) -> bool {
        let recent = ago(self.period() * 3);
        let mut table = self.table();
        table
            .entries
            .retain(|_, entry| !entry.subscribers.is_empty() || entry.since(recent).is_some());
        table.polling = !table.entries.is_empty();
        table.polling
    }
}

pub(super) fn ago(duration: Duration) -> Instant {
    let now = Instant::now();
    now.checked_sub(duration).unwrap_or(now)
}

//! What a poller knows: the latest reading of each workspace, and whom to notify when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use tokio::time::Instant;

use super::source::Page;
use crate::hcp::client::Error;
use crate::hcp::resources::{Run, Snapshot};

type Outcome = Result<Arc<Snapshot>, Error>;
type OnChange = Box<dyn Fn() + Send + Sync>;

/// The result of reading one workspace, and when it was requested.
#[derive(Clone)]
pub struct Reading {
    pub asked: Instant,
    pub outcome: Outcome,
}

#[derive(Default)]
pub struct Table {
    pub entries: BTreeMap<String, Entry>,
    /// How many pages the organization's list had when it was last read.
    pub pages: Option<u32>,
    /// When an object last subscribed. While objects keep subscribing, a listing also keeps the
    /// workspaces that have no subscriber yet.
    pub last_joined: Option<Instant>,
    /// What each page last showed of the workspaces that have an entry. Clear it when an object subscribes.
    pub known_pages: BTreeMap<u32, Page<Weak<Snapshot>>>,
    pub polling: bool,
    pub next_subscriber: u64,
}

#[derive(Default)]
pub struct Entry {
    pub subscribers: Vec<(u64, OnChange)>,
    pub reading: Option<Reading>,
    /// When we last wrote to the workspace. A read that began earlier may predate the write.
    pub written: Option<Instant>,
    /// Unfinished runs to poll by id while they are not the current run.
    pub followed: Vec<Run>,
}

impl Table {
    /// Stores a reading unless a later one is there, and notifies all but its `reader` if it differs.
    pub fn record(&mut self, id: &str, asked: Instant, outcome: Outcome, reader: Option<u64>) {
        let mut reading = Reading { asked, outcome };
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let known = entry.reading.as_ref();
        if known.is_some_and(|known| known.asked > reading.asked)
            || entry.written > Some(reading.asked)
        {
            return;
        }
        let differs = known.is_none_or(|known| match (&known.outcome, &reading.outcome) {
            (Err(old), Err(new)) => old.status() != new.status(),
            (old, new) => old != new,
        });
        // Replacing a whole fleet's equal snapshots at every poll would fragment the heap.
        if let (false, Some(old)) = (differs, entry.snapshot()) {
            reading.outcome = Ok(Arc::clone(old));
        }
        entry.reading = Some(reading);
        if differs {
            entry.notify(reader);
        }
    }

    /// Stores the readings of a page. With `keep_all`, a workspace gets an entry if it has none.
    pub fn record_page(&mut self, number: u32, asked: Instant, page: &Page, keep_all: bool) {
        let mut known = Vec::new();
        for snapshot in &page.snapshots {
            let id = &snapshot.id;
            if keep_all {
                self.entries.entry(id.clone()).or_default();
            }
            self.record(id, asked, Ok(snapshot.clone()), None);
            known.extend(self.entries.get(id).map(|entry| {
                let stored = entry.snapshot().filter(|stored| *stored == snapshot);
                Arc::downgrade(stored.unwrap_or(snapshot))
            }));
        }
        match self.last_joined < Some(asked) {
            true => self.known_pages.insert(number, page.with(known)),
            false => self.known_pages.remove(&number),
        };
    }

    /// What a page last showed, unless any of that has been replaced since.
    pub fn known_page(&self, number: u32) -> Option<Page> {
        let page = self.known_pages.get(&number)?;
        let snapshots: Option<_> = page.snapshots.iter().map(Weak::upgrade).collect();
        Some(page.with(snapshots?))
    }

    /// Stores a followed run's progress; `None` if the server no longer shows it.
    pub fn record_run(&mut self, workspace: &str, id: &str, run: Option<Run>) {
        let Some(entry) = self.entries.get_mut(workspace) else {
            return;
        };
        let Some(index) = entry.followed.iter().position(|known| known.id == id) else {
            return;
        };
        match run {
            Some(run) if run == entry.followed[index] => return,
            Some(run) => entry.followed[index] = run,
            None => drop(entry.followed.remove(index)),
        }
        entry.notify(None);
    }

    /// The subscribed workspaces that nobody has read since `since`, of those that are `wanted`.
    pub fn unread(&self, since: Instant, wanted: impl Fn(&Entry) -> bool) -> Vec<String> {
        let unread = self.entries.iter().filter(|(_, entry)| {
            !entry.subscribers.is_empty() && entry.since(since).is_none() && wanted(entry)
        });
        unread.map(|(id, _)| id.clone()).collect()
    }

    /// About how many requests it takes to read every workspace, by page or by id.
    pub fn requests_in_a_round(&self) -> u32 {
        let workspaces = u32::try_from(self.entries.len()).unwrap_or(u32::MAX);
        self.pages.unwrap_or(1).min(workspaces)
    }

    /// Workspace and run ids of the unfinished runs that no snapshot shows.
    pub fn hidden_runs(&self) -> BTreeSet<(String, String)> {
        let runs = self.entries.iter().flat_map(|(workspace, entry)| {
            let current = entry
                .snapshot()
                .and_then(|snapshot| snapshot.current_run.as_ref());
            (entry.followed.iter())
                .filter(move |run| {
                    !run.phase.has_ended() && current.is_none_or(|current| current.id != run.id)
                })
                .map(|run| (workspace.clone(), run.id.clone()))
        });
        runs.collect()
    }
}

impl Entry {
    /// The stored reading, if its request was sent after both `earliest` and our last write.
    pub fn since(&self, earliest: Instant) -> Option<&Reading> {
        let earliest = earliest.max(self.written.unwrap_or(earliest));
        self.reading
            .as_ref()
            .filter(|reading| reading.asked >= earliest)
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.reading.as_ref()?.outcome.as_ref().ok()
    }

    pub fn is_missing(&self) -> bool {
        matches!(&self.reading, Some(Reading { outcome: Err(error), .. }) if error.is_not_found())
    }

    fn notify(&self, except: Option<u64>) {
        let others = self
            .subscribers
            .iter()
            .filter(|(id, _)| Some(*id) != except);
        others.for_each(|(_, on_change)| on_change());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use super::*;

    fn subscribed() -> (Table, impl Fn() -> usize) {
        let notified = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&notified);
        let on_change: OnChange = Box::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
        let mut table = Table::default();
        table
            .entries
            .entry("ws".into())
            .or_default()
            .subscribers
            .push((1, on_change));
        (table, move || notified.load(Ordering::Relaxed))
    }

    fn in_project(project: &str) -> Outcome {
        let snapshot = Snapshot {
            project_id: Some(project.into()),
            ..Snapshot::default()
        };
        Ok(Arc::new(snapshot))
    }

    #[test]
    fn only_a_change_notifies_and_never_the_reader_itself() {
        let (mut table, notified) = subscribed();
        table.record("ws", Instant::now(), in_project("a"), Some(1));
        table.record("ws", Instant::now(), in_project("a"), None);
        assert_eq!(notified(), 0);
        table.record("ws", Instant::now(), in_project("b"), None);
        assert_eq!(notified(), 1);
    }

    #[test]
    fn a_page_is_known_only_while_it_shows_what_is_stored() {
        let (mut table, _) = subscribed();
        let snapshots = ["ws", "unwatched"].map(|id| {
            Arc::new(Snapshot {
                id: id.into(),
                ..Snapshot::default()
            })
        });
        let page = Page::<()>::default().with(snapshots.into());
        table.record_page(1, Instant::now(), &page, false);
        drop(page);
        assert_eq!(table.known_page(1).unwrap().snapshots.len(), 1);

        table.record("ws", Instant::now(), in_project("new"), None);

        assert!(table.known_page(1).is_none());
    }

    #[test]
    fn a_slow_page_cannot_undo_a_later_read_or_our_own_write() {
        let (mut table, notified) = subscribed();
        let [first, second, third, fourth] =
            [1, 2, 3, 4].map(|n| Instant::now() + Duration::from_secs(n));
        table.record("ws", second, in_project("new"), Some(1));
        table.record("ws", first, in_project("old"), None);
        table.entries.get_mut("ws").unwrap().written = Some(fourth);
        table.record("ws", third, in_project("before the write"), None);
        assert_eq!(notified(), 0);
        assert!(table.entries["ws"].since(first).is_none());
    }
}

//! Counts what all objects are doing, and keeps two decisions from taking the same place.
//!
//! An object counts as its stored status says, which a watch reports for every shard. This process
//! adds what the watch cannot show yet: its own last write, and a *reservation* for a run that it
//! has decided on and not stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use parking_lot::Mutex;
use runwarden_sdk::Fleet;
use runwarden_sdk::time::Timestamp;

use super::tally::Tally;
use super::{Cause, Key, Queue};
use crate::lifecycle::{Activity, Reliance};

/// How long a kind that cannot be listed keeps the other kinds from their decisions. Its own
/// objects wait for the same list, so none of them is starting a run.
const PATIENCE: Duration = Duration::from_secs(120);

/// What every object adds to the fleet's counts.
#[derive(Default)]
pub struct FleetIndex(Mutex<State>);

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Entry>,
    namespaces: BTreeMap<Arc<str>, Tally>,
    cluster: Tally,
    waiters: BTreeMap<Key, Waiter>,
    arrivals: u64,
    unlisted: BTreeSet<&'static str>,
    first_asked: Option<Instant>,
}

#[derive(Default, PartialEq)]
struct Entry {
    watched: Option<Stored>,
    /// What this process last read or wrote, while the watch is behind that.
    written: Option<Box<Stored>>,
    reserved: Option<Timestamp>,
}

/// An object's activity at one `resourceVersion`.
#[derive(PartialEq)]
pub struct Stored {
    version: u64,
    activity: Activity,
}

/// An object that a policy keeps waiting, and how many runs were at work when it said so.
struct Waiter {
    arrival: u64,
    namespace: u32,
    cluster: Option<u32>,
    is_woken: bool,
}

impl Stored {
    /// An object that has been let go counts for nothing, although other finalizers may keep it.
    pub fn new(metadata: &ObjectMeta, finalizer: &str, activity: Option<Activity>) -> Self {
        let is_held = metadata
            .finalizers
            .iter()
            .flatten()
            .any(|it| it == finalizer);
        let version = metadata.resource_version.as_ref();
        Self {
            version: version.and_then(|it| it.parse().ok()).unwrap_or_default(),
            activity: activity.filter(|_| is_held).unwrap_or_default(),
        }
    }
}

impl FleetIndex {
    /// The counts are incomplete until this kind is [listed](Self::listed).
    pub fn expect(&self, kind: &'static str) {
        self.0.lock().unlisted.insert(kind);
    }

    /// Every object of this kind has been [watched](Self::watched).
    pub fn listed(&self, kind: &str) {
        self.0.lock().unlisted.remove(kind);
    }

    /// Whether every object is counted.
    pub fn is_complete(&self) -> bool {
        let mut state = self.0.lock();
        state.unlisted.is_empty()
            || state.first_asked.get_or_insert_with(Instant::now).elapsed() > PATIENCE
    }

    /// Takes an object from the watch, or with `None` its deletion.
    pub fn watched(&self, key: &Key, stored: Option<Stored>, queue: &Queue) {
        self.0.lock().update(key, queue, |entry| {
            let version = stored.as_ref().map(|it| it.version);
            entry.written.take_if(|it| Some(it.version) <= version);
            entry.watched = stored;
        });
    }

    /// Takes an object as this process has just read or written it.
    pub fn written(&self, key: &Key, stored: Stored, queue: &Queue) {
        self.0.lock().update(key, queue, |entry| {
            let is_ahead = entry.watched.iter().all(|it| it.version < stored.version);
            entry.written = is_ahead.then(|| stored.into());
        });
    }

    /// What the other objects are doing.
    pub fn others(&self, key: &Key, now: Timestamp) -> Fleet {
        self.0.lock().others(key, now)
    }

    /// Reserves a place for the object's run. Fails if a count that the decision may have relied on
    /// has risen since it was `seen`, unless the object has had a place all along.
    pub fn confirm(
        &self,
        key: &Key,
        (seen, reliance): (&Fleet, Reliance),
        now: Timestamp,
        queue: &Queue,
    ) -> bool {
        let mut state = self.0.lock();
        let (namespace, cluster) = state.running(key);
        let has_risen = reliance.namespace && namespace > seen.namespace.running
            || reliance.cluster && seen.cluster.iter().any(|it| cluster > it.running);
        let is_valid = !has_risen || state.activity(key).running_since.is_some();
        if is_valid {
            state.update(key, queue, |entry| entry.reserved = Some(now));
        }
        is_valid
    }

    /// Reserves a place before deciding, and returns what the other objects are doing. That stays
    /// true enough however long the decision takes, because every later one counts this place.
    pub fn reserve(&self, key: &Key, now: Timestamp, queue: &Queue) -> Fleet {
        let mut state = self.0.lock();
        state.update(key, queue, |entry| entry.reserved = Some(now));
        state.others(key, now)
    }

    /// Ends the object's reservation. If its run was stored, it counts from there.
    pub fn release(&self, key: &Key, queue: &Queue) {
        (self.0.lock()).update(key, queue, |entry| entry.reserved = None);
    }

    /// Notes whether a decision on these counts has left the object waiting.
    ///
    /// A place that is freed wakes one object. Nothing tells whether that one waits for a place or
    /// for something else, so its decision wakes the next, until all have seen the lower count.
    pub fn decided(&self, key: &Key, (seen, reliance): (&Fleet, Reliance), queue: &Queue) {
        let mut state = self.0.lock();
        let before = state.waiters.remove(key);
        let mut wakes = before.as_ref().is_some_and(|it| it.is_woken);
        if reliance.waits {
            state.arrivals += 1;
            let cluster = seen.cluster.as_ref().filter(|_| reliance.cluster);
            let waiter = Waiter {
                arrival: before.map_or(state.arrivals, |it| it.arrival),
                namespace: seen.namespace.running,
                cluster: cluster.map(|it| it.running),
                is_woken: false,
            };
            wakes |= waiter.has_missed(state.running(key));
            state.waiters.insert(key.clone(), waiter);
        }
        if wakes {
            state.wake_one(queue);
        }
    }

    /// Drops what this process knows of an object beyond the watch.
    pub(super) fn forget(&self, key: &Key, queue: &Queue) {
        let mut state = self.0.lock();
        if state.waiters.remove(key).is_some_and(|it| it.is_woken) {
            state.wake_one(queue);
        }
        state.update(key, queue, |it| (it.written, it.reserved) = (None, None));
    }
}

impl State {
    fn activity(&self, key: &Key) -> Activity {
        let entry = self.objects.get(key);
        entry.map(Entry::activity).unwrap_or_default()
    }

    /// How many objects are at work in the object's namespace, and in the cluster.
    fn running(&self, key: &Key) -> (u32, u32) {
        let namespace = self.namespaces.get(&key.namespace);
        (namespace.map_or(0, Tally::running), self.cluster.running())
    }

    fn others(&self, key: &Key, now: Timestamp) -> Fleet {
        let (own, mut fleet) = (self.activity(key), Fleet::default());
        if let Some(namespace) = self.namespaces.get(&key.namespace) {
            fleet.namespace = namespace.without(&own, now);
        }
        fleet.cluster = Some(self.cluster.without(&own, now));
        fleet
    }

    fn update(&mut self, key: &Key, queue: &Queue, change: impl FnOnce(&mut Entry)) {
        let entry = self.objects.entry(key.clone()).or_default();
        let before = entry.activity();
        change(entry);
        let after = entry.activity();
        if *entry == Entry::default() {
            self.objects.remove(key);
        }
        if before == after {
            return;
        }
        self.cluster.replace(&before, &after);
        let namespace = self.namespaces.entry(key.namespace.clone()).or_default();
        namespace.replace(&before, &after);
        if namespace.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        if before.running_since.is_some() && after.running_since.is_none() {
            self.wake_one(queue);
        }
    }

    /// Requeues the object that has waited longest, of those that saw more runs than there are now.
    fn wake_one(&mut self, queue: &Queue) {
        let asleep = self.waiters.iter().filter(|(_, it)| !it.is_woken);
        let due = asleep.filter(|(key, it)| it.has_missed(self.running(key)));
        let first = due.min_by_key(|(_, it)| it.arrival).map(|it| it.0.clone());
        if let Some(key) = first {
            queue.requeue(&key, Cause::Progress);
            self.waiters.entry(key).and_modify(|it| it.is_woken = true);
        }
    }
}

impl Entry {
    fn activity(&self) -> Activity {
        let stored = self.written.as_deref().or(self.watched.as_ref());
        let mut activity = stored.map(|it| it.activity.clone()).unwrap_or_default();
        activity.running_since = activity.running_since.or(self.reserved);
        activity
    }
}

impl Waiter {
    fn has_missed(&self, (namespace, cluster): (u32, u32)) -> bool {
        namespace < self.namespace || self.cluster.is_some_and(|seen| cluster < seen)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use runwarden_sdk::{ErrorClass, Fleet};

    use super::*;

    const TENANT: Reliance = Reliance {
        namespace: true,
        cluster: false,
        waits: false,
    };

    #[derive(Default)]
    struct Rig(FleetIndex, Queue);

    fn key(name: &str) -> Key {
        let (namespace, name) = name.split_once('/').unwrap_or(("team", name));
        Key::new("Stack", namespace, name)
    }

    fn now() -> Timestamp {
        Timestamp::from_unix(1000)
    }

    fn at(version: u64, is_running: bool) -> Stored {
        let running_since = is_running.then(now);
        let activity = Activity {
            running_since,
            failures: Vec::new(),
        };
        Stored { version, activity }
    }

    impl Rig {
        fn seen(&self, by: &str) -> Fleet {
            self.0.others(&key(by), now())
        }

        fn confirm(&self, name: &str, seen: &Fleet, reliance: Reliance) -> bool {
            self.0.confirm(&key(name), (seen, reliance), now(), &self.1)
        }

        fn decide(&self, name: &str, waits: bool) {
            let reliance = Reliance { waits, ..TENANT };
            (self.0).decided(&key(name), (&self.seen(name), reliance), &self.1);
        }

        fn woken(&self) -> Vec<String> {
            let next = std::iter::from_fn(|| self.1.next(Cause::Routine).now_or_never());
            let done = next.inspect(|(key, _)| self.1.done(key));
            done.map(|(key, _)| key.name.to_string()).collect()
        }
    }

    #[test]
    fn of_two_decisions_on_the_same_counts_the_second_must_be_made_again() {
        let rig = Rig::default();
        let idle = rig.seen("a");
        assert!(rig.confirm("a", &idle, TENANT));

        assert!(!rig.confirm("b", &idle, TENANT));
        let platform = Reliance {
            cluster: true,
            ..TENANT
        };
        assert!(!rig.confirm("other/b", &idle, platform));
        assert!(rig.confirm("other/b", &idle, TENANT));

        assert_eq!(rig.0.reserve(&key("b"), now(), &rig.1).namespace.running, 1);
        assert_eq!(rig.seen("c").namespace.running, 2);
        assert!(rig.confirm("a", &idle, TENANT), "it has its place already");
    }

    #[test]
    fn a_place_outlasts_a_slow_watch_but_not_a_failed_write_or_its_object() {
        let (rig, a) = (Rig::default(), key("a"));
        let running = || rig.seen("b").namespace.running;
        rig.0.reserve(&a, now(), &rig.1);
        rig.0.written(&a, at(1, false), &rig.1);
        rig.0.release(&a, &rig.1);
        assert_eq!(running(), 0);

        rig.0.written(&a, at(3, true), &rig.1);
        rig.0.watched(&a, Some(at(2, false)), &rig.1);
        assert_eq!(running(), 1);

        rig.0.watched(&a, None, &rig.1);
        rig.0.forget(&a, &rig.1);
        let state = rig.0.0.lock();
        assert!(state.objects.is_empty() && state.namespaces.is_empty());
        assert!(state.cluster.is_empty());
    }

    #[tokio::test]
    async fn a_freed_place_is_offered_in_order_of_arrival_until_one_takes_it() {
        let rig = Rig::default();
        rig.0.watched(&key("busy"), Some(at(1, true)), &rig.1);
        ["z", "y", "x"].iter().for_each(|it| rig.decide(it, true));
        assert!(rig.woken().is_empty());

        rig.0.watched(&key("busy"), Some(at(2, false)), &rig.1);
        assert_eq!(rig.woken(), ["z"]);
        rig.decide("z", true);
        assert_eq!(rig.woken(), ["y"]);
        assert!(rig.confirm("y", &rig.seen("y"), TENANT));
        rig.decide("y", false);

        assert!(rig.woken().is_empty());
    }

    #[test]
    fn failures_count_for_others_until_they_leave_the_window() {
        let (rig, mut failed) = (Rig::default(), at(1, false));
        failed.activity.failures = vec![(now(), ErrorClass::Quota); 2];
        rig.0.expect("Stack");
        rig.0.watched(&key("a"), Some(failed), &rig.1);
        assert!(!rig.0.is_complete());
        rig.0.listed("Stack");
        assert!(rig.0.is_complete());

        assert_eq!(rig.seen("b").namespace.failures[ErrorClass::Quota], 2);
        assert_eq!(rig.seen("a").namespace.failures.total(), 0);
        let elsewhere = rig.seen("other/b");
        assert_eq!(elsewhere.namespace.failures.total(), 0);
        assert_eq!(elsewhere.cluster.unwrap().failures.total(), 2);
        let later = rig.0.others(&key("b"), now() + Fleet::WINDOW);
        assert_eq!(later.namespace.failures.total(), 0);
    }
}

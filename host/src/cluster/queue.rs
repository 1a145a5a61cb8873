//! The work queue. It gives each object to one worker at a time, the most urgent first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Key;

/// Why an object needs a reconcile, least urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A timer, start-up, or a change to something that many objects share.
    Routine,
    /// The object's run or state has changed.
    Progress,
    /// Someone created, edited or deleted the object.
    Edited,
}

/// A queue without duplicates, with one timer for each object.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    slots: BTreeMap<Key, Slot>,
    /// In the order in which workers get them.
    ready: BTreeMap<Position, Key>,
    timers: BTreeSet<(Instant, Key)>,
    arrivals: u64,
}

type Position = (Reverse<Cause>, u64);

#[derive(Default)]
struct Slot {
    due: Option<Position>,
    timer: Option<Instant>,
    running: bool,
}

impl Queue {
    /// Queues the object. If it is being reconciled, it is reconciled again afterwards.
    pub fn requeue(&self, key: &Key, cause: Cause) {
        self.state.lock().requeue(key, cause);
        self.changed.notify_one();
    }

    /// Queues the object after at most `delay`. The next reconcile, whatever its cause, clears the
    /// timer.
    pub fn requeue_after(&self, key: &Key, delay: Duration) {
        let Some(at) = Instant::now().checked_add(delay) else {
            return;
        };
        let state = &mut *self.state.lock();
        let slot = state.slots.entry(key.clone()).or_default();
        if slot.timer.is_none_or(|earlier| at < earlier) {
            if let Some(later) = slot.timer.replace(at) {
                state.timers.remove(&(later, key.clone()));
            }
            state.timers.insert((at, key.clone()));
            self.changed.notify_one();
        }
    }

    /// Waits for the next object that is at least this urgent. That object is not returned again
    /// until [`Queue::done`].
    ///
    /// Only one task may call this at a time.
    pub async fn next(&self, least: Cause) -> (Key, Cause) {
        loop {
            let next_timer = match self.state.lock().take(Instant::now(), least) {
                Ok(due) => return due,
                Err(next_timer) => next_timer,
            };
            let changed = self.changed.notified();
            match next_timer {
                Some(at) => drop(tokio::time::timeout_at(at, changed).await),
                None => changed.await,
            }
        }
    }

    /// Marks the object's reconcile as finished.
    pub fn done(&self, key: &Key) {
        let state = &mut *self.state.lock();
        let Some(slot) = state.slots.get_mut(key) else {
            return;
        };
        slot.running = false;
        if let Some(position) = slot.due {
            state.ready.insert(position, key.clone());
            self.changed.notify_one();
        } else if slot.timer.is_none() {
            state.slots.remove(key);
        }
    }

    /// How many objects wait for a worker.
    pub fn depth(&self) -> usize {
        self.state.lock().ready.len()
    }
}

impl State {
    fn requeue(&mut self, key: &Key, cause: Cause) {
        let slot = self.slots.entry(key.clone()).or_default();
        if matches!(slot.due, Some((Reverse(earlier), _)) if earlier >= cause) {
            return;
        }
        self.arrivals += 1;
        let position = (Reverse(cause), self.arrivals);
        if let Some(earlier) = slot.due.replace(position) {
            self.ready.remove(&earlier);
        }
        if !slot.running {
            self.ready.insert(position, key.clone());
        }
    }

    /// Takes the most urgent object. If none is ready, the error says when the next timer fires.
    fn take(&mut self, now: Instant, least: Cause) -> Result<(Key, Cause), Option<Instant>> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.slots.entry(key.clone()).or_default().timer = None;
            self.requeue(&key, Cause::Routine);
        }
        let first = self.ready.first_entry().filter(|it| it.key().0.0 >= least);
        let Some(((Reverse(cause), _), key)) = first.map(|it| it.remove_entry()) else {
            return Err(self.timers.first().map(|(at, _)| *at));
        };
        let slot = self.slots.entry(key.clone()).or_default();
        (slot.due, slot.running) = (None, true);
        if let Some(at) = slot.timer.take() {
            self.timers.remove(&(at, key.clone()));
        }
        Ok((key, cause))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn key(name: &str) -> Key {
        Key::new("Workspace", "team", name)
    }

    fn drain(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next(Cause::Routine).now_or_never())
            .map(|(key, _)| key.name.to_string())
            .collect()
    }

    #[tokio::test]
    async fn edits_go_first_and_nothing_is_handed_out_twice() {
        let queue = Queue::default();
        for name in ["a", "b", "c", "a"] {
            queue.requeue(&key(name), Cause::Routine);
        }
        queue.requeue(&key("c"), Cause::Edited);
        assert_eq!(drain(&queue), ["c", "a", "b"]);
    }

    #[tokio::test]
    async fn a_requeue_during_a_reconcile_waits_for_its_end() {
        let queue = Queue::default();
        queue.requeue(&key("a"), Cause::Routine);
        assert_eq!(drain(&queue), ["a"]);
        queue.requeue(&key("a"), Cause::Edited);
        assert!(drain(&queue).is_empty());
        queue.done(&key("a"));
        assert_eq!(drain(&queue), ["a"]);
    }

    #[test]
    fn a_worker_that_is_reserved_for_edits_takes_nothing_else() {
        let (queue, key) = (Queue::default(), Key::new("Stack", "team", "demo"));
        queue.requeue(&key, Cause::Progress);
        assert_eq!(queue.next(Cause::Edited).now_or_never(), None);

        queue.requeue(&key, Cause::Edited);

        let next = queue.next(Cause::Edited).now_or_never();
        assert_eq!(next, Some((key, Cause::Edited)));
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_fires_and_only_once() {
        let queue = Queue::default();
        let start = Instant::now();
        for seconds in [60, 5, 30] {
            queue.requeue_after(&key("a"), Duration::from_secs(seconds));
        }
        let (due, _) = queue.next(Cause::Routine).await;
        assert_eq!(start.elapsed().as_secs(), 5);
        queue.done(&due);
        assert!(
            tokio::time::timeout(Duration::from_secs(600), queue.next(Cause::Routine))
                .await
                .is_err()
        );
    }
}

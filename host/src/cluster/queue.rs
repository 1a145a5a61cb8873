//! The objects that are due a pass. Each is handed out to one worker at a time, the urgent first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Key;

/// Why an object is due a pass, least urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A timer, start-up, or a change to something that many objects share.
    Routine,
    /// Its run or its state has moved on.
    Progress,
    /// Someone created, edited or deleted it.
    Edited,
}

/// A queue without duplicates, with one timer for each object.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    stirred: Notify,
}

#[derive(Default)]
struct State {
    slots: BTreeMap<Key, Slot>,
    /// In the order of handing out.
    ready: BTreeMap<Place, Key>,
    timers: BTreeSet<(Instant, Key)>,
    arrivals: u64,
}

type Place = (Reverse<Cause>, u64);

#[derive(Default)]
struct Slot {
    due: Option<Place>,
    timer: Option<Instant>,
    running: bool,
}

impl Queue {
    /// Has the object get a pass soon, and after the one that may be under way.
    pub fn requeue(&self, key: &Key, cause: Cause) {
        self.state.lock().requeue(key, cause);
        self.stirred.notify_one();
    }

    /// Has the object get a pass no later than this. The next pass, whatever its cause, clears the timer.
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
            self.stirred.notify_one();
        }
    }

    /// Waits for an object that is due. It is not handed out again until [`Queue::done`]. For one caller at a time.
    pub async fn next(&self) -> (Key, Cause) {
        loop {
            let next_timer = match self.state.lock().take(Instant::now()) {
                Ok(due) => return due,
                Err(next_timer) => next_timer,
            };
            let stirred = self.stirred.notified();
            match next_timer {
                Some(at) => drop(tokio::time::timeout_at(at, stirred).await),
                None => stirred.await,
            }
        }
    }

    /// Ends the object's pass.
    pub fn done(&self, key: &Key) {
        let state = &mut *self.state.lock();
        let Some(slot) = state.slots.get_mut(key) else {
            return;
        };
        slot.running = false;
        if let Some(place) = slot.due {
            state.ready.insert(place, key.clone());
            self.stirred.notify_one();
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
        if slot
            .due
            .is_some_and(|(Reverse(earlier), _)| earlier >= cause)
        {
            return;
        }
        self.arrivals += 1;
        let place = (Reverse(cause), self.arrivals);
        if let Some(earlier) = slot.due.replace(place) {
            self.ready.remove(&earlier);
        }
        if !slot.running {
            self.ready.insert(place, key.clone());
        }
    }

    /// The most urgent object, or else when the next timer fires.
    fn take(&mut self, now: Instant) -> Result<(Key, Cause), Option<Instant>> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.slots.entry(key.clone()).or_default().timer = None;
            self.requeue(&key, Cause::Routine);
        }
        let Some(((Reverse(cause), _), key)) = self.ready.pop_first() else {
            return Err(self.timers.first().map(|(at, _)| *at));
        };
        let before = self.slots.insert(
            key.clone(),
            Slot {
                running: true,
                ..Slot::default()
            },
        );
        if let Some(at) = before.and_then(|slot| slot.timer) {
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
        std::iter::from_fn(|| queue.next().now_or_never())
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
    async fn a_wake_during_a_pass_waits_for_its_end() {
        let queue = Queue::default();
        queue.requeue(&key("a"), Cause::Routine);
        assert_eq!(drain(&queue), ["a"]);
        queue.requeue(&key("a"), Cause::Edited);
        assert!(drain(&queue).is_empty());
        queue.done(&key("a"));
        assert_eq!(drain(&queue), ["a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_fires_and_only_once() {
        let queue = Queue::default();
        let start = Instant::now();
        for seconds in [60, 5, 30] {
            queue.requeue_after(&key("a"), Duration::from_secs(seconds));
        }
        let (due, _) = queue.next().await;
        assert_eq!(start.elapsed().as_secs(), 5);
        queue.done(&due);
        assert!(
            tokio::time::timeout(Duration::from_secs(600), queue.next())
                .await
                .is_err()
        );
    }
}

//! Lets the first cue for a thing through at once, and any that follow it as one, after a gap.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Past this many different cues at once, more are dropped.
const MAX_HELD: usize = 4096;

pub struct Throttle<T> {
    held: Mutex<BTreeMap<T, Slot>>,
    changed: Notify,
}

struct Slot {
    /// The earliest time at which it may be let through.
    opens: Instant,
    gap: Duration,
    is_wanted: bool,
}

impl<T> Default for Throttle<T> {
    fn default() -> Self {
        Self {
            held: Mutex::default(),
            changed: Notify::new(),
        }
    }
}

impl<T: Clone + Ord> Throttle<T> {
    pub fn push(&self, cue: T, gap: Duration) {
        let (mut held, now) = (self.held.lock(), Instant::now());
        held.retain(|_, slot| slot.is_wanted || slot.opens > now);
        if held.len() < MAX_HELD {
            let slot = held.entry(cue).or_insert(Slot {
                opens: now,
                gap,
                is_wanted: true,
            });
            slot.is_wanted = true;
            self.changed.notify_one();
        }
    }

    /// Only one task may call this at a time.
    pub async fn next(&self) -> T {
        loop {
            match self.take(Instant::now()) {
                Ok(cue) => return cue,
                Err(Some(opens)) => drop(timeout_at(opens, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// A cue that is due, or else when the next will be.
    fn take(&self, now: Instant) -> Result<T, Option<Instant>> {
        let mut held = self.held.lock();
        let wanted = held.iter_mut().filter(|(_, slot)| slot.is_wanted);
        match wanted.min_by_key(|(_, slot)| slot.opens) {
            Some((cue, slot)) if slot.opens <= now => {
                (slot.opens, slot.is_wanted) = (now + slot.gap, false);
                Ok(cue.clone())
            }
            first => Err(first.map(|(_, slot)| slot.opens)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_gives_one_look_now_and_one_after_the_gap_and_delays_no_other() {
        let (throttle, began, gap) = (Throttle::default(), Instant::now(), Duration::from_secs(2));
        throttle.push("a", gap);
        assert_eq!(throttle.next().await, "a");
        (0..100).for_each(|_| throttle.push("a", gap));
        throttle.push("b", gap);

        assert_eq!(
            (throttle.next().await, began.elapsed()),
            ("b", Duration::ZERO)
        );
        assert_eq!((throttle.next().await, began.elapsed()), ("a", gap));
        assert!(
            tokio::time::timeout(gap * 9, throttle.next())
                .await
                .is_err()
        );
    }
}

//! Taking turns at one policy, or at all of one namespace, so that slow ones tie up a few threads
//! however many objects ask them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How many calls of one policy run at once. Two, so that one object alone cannot block it.
pub const LANES: u32 = 2;
/// How many calls of one tenant's policies run at once, out of the sandbox's 32.
pub const NAMESPACE_LANES: u32 = 4;
/// How long a caller waits for a lane. A usual call takes a thousandth of this.
const PATIENCE: Duration = Duration::from_millis(100);
/// A step that applies is asked once a minute anyway.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// The lanes of one policy or namespace.
#[derive(Debug)]
pub struct Turns {
    lanes: u32,
    state: Mutex<State>,
    freed: Condvar,
}

/// The right to make one call.
pub struct Turn {
    turns: Arc<Turns>,
    began: Instant,
}

#[derive(Debug, Default)]
struct State {
    running: u32,
    /// Callers that wait in [`Turns::take`], and in [`Turns::take_again`].
    arriving: u32,
    returning: u32,
    last_call: Duration,
    /// When the last caller that was sent away is to come back.
    booked_until: Option<Instant>,
}

impl Turns {
    /// Lets this many calls run at once.
    pub fn new(lanes: u32) -> Arc<Self> {
        Arc::new(Self {
            lanes,
            state: Mutex::default(),
            freed: Condvar::new(),
        })
    }

    /// A turn, or else how long to stay away. Those sent away come back as fast as they can be served.
    pub fn take(self: &Arc<Self>) -> Result<Turn, Duration> {
        let is_full = |state: &mut State| state.running + state.returning >= self.lanes;
        let mut state = self.state.lock();
        state.arriving += 1;
        self.freed.wait_while_for(&mut state, is_full, PATIENCE);
        state.arriving -= 1;
        if is_full(&mut state) {
            return Err(state.book(Instant::now()));
        }
        Ok(self.begin(&mut state))
    }

    /// The next turn, for a caller that has had one in this pass and would otherwise waste it.
    pub fn take_again(self: &Arc<Self>) -> Turn {
        let mut state = self.state.lock();
        state.returning += 1;
        (self.freed).wait_while(&mut state, |state| state.running >= self.lanes);
        state.returning -= 1;
        self.begin(&mut state)
    }

    fn begin(self: &Arc<Self>, state: &mut State) -> Turn {
        state.running += 1;
        Turn {
            turns: self.clone(),
            began: Instant::now(),
        }
    }
}

impl State {
    fn book(&mut self, now: Instant) -> Duration {
        let ahead = self.booked_until.unwrap_or(now).duration_since(now);
        let delay = (ahead + self.last_call.max(PATIENCE) / LANES).min(LONGEST_DELAY);
        self.booked_until = Some(now + delay);
        delay
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        state.running -= 1;
        state.last_call = self.began.elapsed();
        // Notifying is a system call, which a lone caller need not pay for.
        if state.arriving + state.returning > 0 {
            self.turns.freed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_freed_lane_goes_to_a_returning_caller_before_a_new_one() {
        let turns = Turns::new(LANES);
        let mut taken: Vec<_> = (0..LANES).map(|_| turns.take().unwrap()).collect();
        assert!(turns.take().is_err());

        let same = turns.clone();
        let returning = thread::spawn(move || same.take_again());
        while turns.state.lock().returning == 0 {
            thread::yield_now();
        }
        taken.pop();
        assert!(turns.take().is_err());

        drop(returning.join().unwrap());
        assert!(turns.take().is_ok());
    }

    #[test]
    fn those_sent_away_come_back_one_by_one_and_within_a_minute() {
        let mut state = State {
            last_call: Duration::from_secs(25) * LANES,
            ..State::default()
        };
        let now = Instant::now();
        let delays = [0, 0, 0, 1000].map(|later| state.book(now + Duration::from_secs(later)));
        assert_eq!(delays.map(|delay| delay.as_secs()), [25, 50, 60, 25]);
    }
}

//! Limits concurrent calls of one policy, and of all the policies in one namespace. Slow policies
//! then occupy only a few threads, however many objects ask them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How many calls of one policy run at once. It is two so that a single object cannot block the
/// policy.
pub const POLICY_CALLS: u32 = 2;
/// How many calls of one tenant's policies run at once, out of the sandbox's 32.
pub const NAMESPACE_CALLS: u32 = 4;
/// How long a caller waits for a permit. A typical call takes a thousandth of this.
const MAX_WAIT: Duration = Duration::from_millis(100);
/// The longest delay before a refused caller retries. A step that applies is asked once a minute
/// anyway.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// A limit on the concurrent calls of one policy or one namespace.
#[derive(Debug)]
pub struct Limiter {
    limit: u32,
    state: Mutex<State>,
    freed: Condvar,
}

/// The right to make one call.
pub struct Permit {
    limiter: Arc<Limiter>,
    began: Instant,
}

#[derive(Debug, Default)]
struct State {
    running: u32,
    /// Callers that wait in [`Limiter::acquire`], and in [`Limiter::reacquire`].
    arriving: u32,
    returning: u32,
    last_call: Duration,
    /// When the most recently refused caller will retry.
    last_retry: Option<Instant>,
}

impl Limiter {
    /// Lets this many calls run at once.
    pub fn new(limit: u32) -> Arc<Self> {
        Arc::new(Self {
            limit,
            state: Mutex::default(),
            freed: Condvar::new(),
        })
    }

    /// A permit, or else how long to wait before retrying. Retries are spaced at the rate at which
    /// calls finish.
    pub fn acquire(self: &Arc<Self>) -> Result<Permit, Duration> {
        let is_full = |state: &mut State| state.running + state.returning >= self.limit;
        let mut state = self.state.lock();
        state.arriving += 1;
        self.freed.wait_while_for(&mut state, is_full, MAX_WAIT);
        state.arriving -= 1;
        if is_full(&mut state) {
            return Err(state.schedule_retry(Instant::now()));
        }
        Ok(self.begin(&mut state))
    }

    /// Waits for the next permit, ahead of new callers. This is for a reconcile that has already
    /// called the policy, whose earlier calls would be wasted by a refusal.
    pub fn reacquire(self: &Arc<Self>) -> Permit {
        let mut state = self.state.lock();
        state.returning += 1;
        (self.freed).wait_while(&mut state, |state| state.running >= self.limit);
        state.returning -= 1;
        self.begin(&mut state)
    }

    fn begin(self: &Arc<Self>, state: &mut State) -> Permit {
        state.running += 1;
        Permit {
            limiter: self.clone(),
            began: Instant::now(),
        }
    }
}

impl State {
    fn schedule_retry(&mut self, now: Instant) -> Duration {
        let ahead = self.last_retry.unwrap_or(now).duration_since(now);
        let delay = (ahead + self.last_call.max(MAX_WAIT) / POLICY_CALLS).min(MAX_DELAY);
        self.last_retry = Some(now + delay);
        delay
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.running -= 1;
        state.last_call = self.began.elapsed();
        // Notifying is a system call, so skip it when no caller is waiting.
        if state.arriving + state.returning > 0 {
            self.limiter.freed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_freed_permit_goes_to_a_returning_caller_before_a_new_one() {
        let limiter = Limiter::new(POLICY_CALLS);
        let mut taken: Vec<_> = (0..POLICY_CALLS)
            .map(|_| limiter.acquire().unwrap())
            .collect();
        assert!(limiter.acquire().is_err());

        let same = limiter.clone();
        let returning = thread::spawn(move || same.reacquire());
        while limiter.state.lock().returning == 0 {
            thread::yield_now();
        }
        taken.pop();
        assert!(limiter.acquire().is_err());

        drop(returning.join().unwrap());
        assert!(limiter.acquire().is_ok());
    }

    #[test]
    fn refused_callers_retry_one_by_one_and_within_a_minute() {
        let mut state = State {
            last_call: Duration::from_secs(25) * POLICY_CALLS,
            ..State::default()
        };
        let now = Instant::now();
        let delays =
            [0, 0, 0, 1000].map(|later| state.schedule_retry(now + Duration::from_secs(later)));
        assert_eq!(delays.map(|delay| delay.as_secs()), [25, 50, 60, 25]);
    }
}

//! A request budget: at most `limit` requests reach the server in any `window`.
//!
//! A request arrives at some unknown moment between its sending and its reply, so a slot is held
//! until one window after the reply. That keeps to the limit however the network delays requests
//! and however the server counts them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::metrics::METRICS;

/// The order in which waiting requests are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Deletions, and whatever a person or a webhook asked for.
    Urgent,
    /// Polling for changes.
    Poll,
    /// Periodic checks of what cannot be polled.
    Slow,
}

/// One rate limit of one token.
#[derive(Debug)]
pub struct Budget {
    window: Duration,
    state: Mutex<State>,
}

/// The right to send one request. Drop it when the reply has begun to arrive.
#[derive(Debug)]
pub struct Slot {
    budget: Arc<Budget>,
    id: u64,
}

impl Priority {
    fn as_str(self) -> &'static str {
        match self {
            Self::Urgent => "urgent",
            Self::Poll => "poll",
            Self::Slow => "slow",
        }
    }
}

impl Budget {
    /// A budget of `limit` requests per `window`.
    pub fn new(limit: usize, window: Duration) -> Arc<Self> {
        let state = State {
            limit: limit.max(1),
            ..State::default()
        };
        Arc::new(Self {
            window,
            state: Mutex::new(state),
        })
    }

    /// Waits for a slot. Dropping the future gives up its place in the queue.
    pub async fn acquire(self: &Arc<Self>, priority: Priority) -> Slot {
        let (began, (grant, mut granted)) = (Instant::now(), oneshot::channel());
        self.state.lock().lanes[priority as usize].push_back(grant);
        loop {
            // Those who wait keep the time, so a budget with room has no timer.
            if let Ok(Ok(slot)) = timeout_at(self.hand_out(), &mut granted).await {
                METRICS.hcp_waited(priority.as_str(), began.elapsed());
                return slot;
            }
        }
    }

    /// Takes a slot only if that leaves `reserve` more free.
    pub fn try_acquire(self: &Arc<Self>, reserve: usize) -> Option<Slot> {
        let mut state = self.state.lock();
        (state.free() > reserve).then(|| self.take(&mut state))
    }

    /// Hands out no slot for this long. The server asks for that with a 429.
    pub fn pause(&self, duration: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Some(Instant::now() + duration));
    }

    /// How long this many requests take, one after another, if they get this share of the budget.
    pub fn time_for(&self, requests: u32, share: f64) -> Duration {
        let limit = self.state.lock().limit as f64;
        self.window.mul_f64(f64::from(requests) / (limit * share))
    }

    /// Follows the limit that the server announces.
    pub fn set_limit(self: &Arc<Self>, limit: usize) {
        self.state.lock().limit = limit.max(1);
        self.hand_out();
    }

    /// Gives the free slots to those who wait. Returns the earliest that another can be free.
    fn hand_out(self: &Arc<Self>) -> Instant {
        let (mut granted, mut state) = (Vec::new(), self.state.lock());
        while state.free() > 0
            && let Some(waiter) = state.next_waiter()
        {
            granted.push((waiter, self.take(&mut state)));
        }
        let now = Instant::now();
        let freed = state
            .held
            .values()
            .copied()
            .fold(now + self.window, Ord::min);
        let next = state.paused_until.filter(|it| *it > now).unwrap_or(freed);
        drop(state);
        for (waiter, slot) in granted {
            // If the waiter has just given up, the send fails and drops the slot, which frees it.
            let _ = waiter.send(slot);
        }
        next
    }

    fn take(self: &Arc<Self>, state: &mut State) -> Slot {
        state.last_id += 1;
        let (budget, id) = (Arc::clone(self), state.last_id);
        (state.held).insert(id, Instant::now() + LONGEST_TRANSIT + self.window);
        Slot { budget, id }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(until) = self.budget.state.lock().held.get_mut(&self.id) {
            *until = (Instant::now() + self.budget.window).min(*until);
        }
    }
}

/// A request unanswered for this long has arrived or never will, so its slot is freed.
/// On a busy machine, or after a lost packet, one can take several seconds to arrive.
const LONGEST_TRANSIT: Duration = Duration::from_secs(10);

/// Under sustained pressure polling still gets every fourth slot, and slow checks one in sixteen.
const POLL_TURN: u64 = 4;
const SLOW_TURN: u64 = 16;

#[derive(Debug, Default)]
struct State {
    limit: usize,
    /// Until when each slot is taken, by its id.
    held: BTreeMap<u64, Instant>,
    last_id: u64,
    paused_until: Option<Instant>,
    lanes: [VecDeque<oneshot::Sender<Slot>>; 3],
    turn: u64,
}

impl State {
    fn free(&mut self) -> usize {
        let now = Instant::now();
        self.held.retain(|_, until| *until > now);
        match self.paused_until {
            Some(until) if now < until => 0,
            _ => self.limit.saturating_sub(self.held.len()),
        }
    }

    fn next_waiter(&mut self) -> Option<oneshot::Sender<Slot>> {
        let turn = self.turn + 1;
        let favoured = if turn % SLOW_TURN == SLOW_TURN - 1 {
            Priority::Slow
        } else if turn.is_multiple_of(POLL_TURN) {
            Priority::Poll
        } else {
            Priority::Urgent
        };
        for priority in [favoured, Priority::Urgent, Priority::Poll, Priority::Slow] {
            while let Some(waiter) = self.lanes[priority as usize].pop_front() {
                if !waiter.is_closed() {
                    self.turn = turn;
                    return Some(waiter);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{sleep, sleep_until};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn order_served(queued: Vec<Priority>) -> Vec<Priority> {
        let budget = Budget::new(1, SECOND);
        budget.pause(SECOND);
        let mut served = join_all(queued.into_iter().map(async |priority| {
            budget.acquire(priority).await;
            (Instant::now(), priority)
        }))
        .await;
        served.sort_by_key(|(at, _)| *at);
        served.into_iter().map(|(_, priority)| priority).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn no_window_sees_more_than_the_limit_however_requests_are_delayed() {
        let budget = Budget::new(30, SECOND);
        let mut arrivals = join_all((0..300u64).map(async |n| {
            let _slot = budget.acquire(Priority::Poll).await;
            sleep(Duration::from_millis(n * 37 % 400)).await;
            Instant::now()
        }))
        .await;
        arrivals.sort();
        assert!(arrivals.windows(31).all(|run| run[30] - run[0] >= SECOND));
        assert!(
            arrivals[299] - arrivals[0] < 14 * SECOND,
            "the budget is also used"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_resumes_after_a_stall_gets_no_more_than_the_limit() {
        let (budget, resumes) = (Budget::new(30, SECOND), Instant::now() + 8 * SECOND);
        let queued = join_all((0..60).map(async |_| {
            let _slot = budget.acquire(Priority::Poll).await;
            sleep_until(resumes).await;
            Instant::now() < resumes + SECOND
        }));
        assert_eq!(queued.await.into_iter().filter(|soon| *soon).count(), 30);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_are_never_answered_do_not_starve_the_rest() {
        let (budget, start) = (Budget::new(1, SECOND), Instant::now());
        let _hung = budget.acquire(Priority::Slow).await;
        budget.acquire(Priority::Urgent).await;
        assert_eq!(start.elapsed(), LONGEST_TRANSIT + SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_requests_go_before_polling_and_polling_before_slow_checks() {
        use Priority::{Poll, Slow, Urgent};
        assert_eq!(
            order_served(vec![Slow, Poll, Urgent]).await,
            [Urgent, Poll, Slow]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_urgent_requests_starves_nobody() {
        let mut queued = vec![Priority::Urgent; 40];
        queued.extend([Priority::Poll, Priority::Slow]);
        let served = order_served(queued).await;
        assert!(served[..4].contains(&Priority::Poll));
        assert!(served[..16].contains(&Priority::Slow));
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_holds_every_request_until_it_ends() {
        let budget = Budget::new(30, SECOND);
        let start = Instant::now();
        budget.pause(Duration::from_millis(2500));
        assert!(budget.try_acquire(0).is_none());
        budget.acquire(Priority::Urgent).await;
        assert_eq!(start.elapsed(), Duration::from_millis(2500));
    }

    #[tokio::test(start_paused = true)]
    async fn optional_requests_leave_the_reserve_alone() {
        let budget = Budget::new(3, SECOND);
        assert!(budget.try_acquire(2).is_some());
        assert!(budget.try_acquire(2).is_none());
        assert!(budget.try_acquire(0).is_some());
    }
}

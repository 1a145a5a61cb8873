//! Waiting for a condition to come true.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// Polls `check` until it gives `true`, `Some` or `Ok`, and returns what it gave.
///
/// `what` completes the sentence "gave up waiting until ...". The text of the last `Err` is shown
/// on failure. The wait lasts 90 seconds, or `RUNWARDEN_TEST_TIMEOUT` seconds, and ends at once
/// if a process that this test depends on dies.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, check: impl FnMut() -> O) -> O::Value {
    eventually_within(patience(), what, check)
}

/// [`eventually`], for the rare wait that is longer by design.
#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        let seen = match check().into_result() {
            Ok(value) => return value,
            Err(seen) => seen,
        };
        if let Some(death) = first_death() {
            panic!("gave up waiting until {what}: {death}");
        }
        assert!(
            start.elapsed() < limit,
            "gave up waiting until {what}, after {limit:?}\n{seen}"
        );
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
}

/// Polls `look` every few milliseconds, for as long as [`eventually`] would. `None` if it never finds
/// anything. For a check that asks no server.
pub(crate) fn poll<T>(look: impl FnMut() -> Option<T>) -> Option<T> {
    poll_within(patience(), look)
}

/// [`poll`], for no longer than `limit`.
pub(crate) fn poll_within<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        let found = look();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// What a check passed to [`eventually`] may return.
pub trait Outcome {
    /// What the wait yields.
    type Value;

    /// The value, or a description of what was seen instead.
    fn into_result(self) -> Result<Self::Value, String>;
}

/// Makes every later [`eventually`] on this thread fail as soon as `death` reports something.
pub(crate) fn depend_on(death: impl Fn() -> Option<String> + 'static) {
    NEEDED.with_borrow_mut(|needed| needed.push(Box::new(death)));
}

type Death = Box<dyn Fn() -> Option<String>>;

thread_local! {
    static NEEDED: RefCell<Vec<Death>> = const { RefCell::new(Vec::new()) };
}

fn first_death() -> Option<String> {
    NEEDED.with_borrow(|needed| needed.iter().find_map(|death| death()))
}

fn patience() -> Duration {
    let seconds = std::env::var("RUNWARDEN_TEST_TIMEOUT").map_or(90, |text| {
        text.parse()
            .expect("RUNWARDEN_TEST_TIMEOUT is a whole number of seconds")
    });
    Duration::from_secs(seconds)
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: std::fmt::Display> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| format!("last seen: {seen:#}"))
    }
}

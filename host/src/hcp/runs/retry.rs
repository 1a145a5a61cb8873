//! When to try again after the server has refused or failed a request.

use std::time::{Duration, Instant};

use crate::api::remote_runs::RemoteRuns;
use crate::cluster::{Cause, Handle};
use crate::lifecycle::{Condition, Health, Observation, backoff};

/// The longest wait before a write that the server refused is tried again.
pub const LONGEST_DELAY: Duration = Duration::from_secs(300);
const LONGEST_TRANSIENT_DELAY: Duration = Duration::from_secs(30);

/// The flags that say how long to wait.
#[derive(Clone, Copy)]
pub struct Periods {
    /// `--poll-interval`.
    pub poll: Duration,
    /// The kind's sync period.
    pub sync: Duration,
    /// `--request-deadline`.
    pub request_deadline: Duration,
}

impl Periods {
    /// Reports that the workspace cannot be observed, and counts that in `failures`. Unless a
    /// person must act, it is tried again.
    pub fn unobserved(
        self,
        handle: &Handle<impl RemoteRuns>,
        failures: &mut u32,
        why: Condition,
    ) -> Observation {
        if why.health != Health::Stalled {
            handle.requeue_after(backoff(self.poll, self.poll * 64, *failures));
        }
        *failures = failures.saturating_add(1);
        Observation::unknown(why)
    }

    /// How long to wait after a failure that followed `earlier` failures in a row.
    pub fn backoff(self, why: &Condition, earlier: u32) -> Duration {
        let longest = match why.health {
            Health::Stalled => LONGEST_DELAY,
            _ => LONGEST_TRANSIENT_DELAY,
        };
        backoff(self.poll, longest.min(self.sync), earlier)
    }
}

/// The last failed attempt at a `T`, why it failed, and when to repeat it.
#[derive(Default)]
pub struct Retry<T>(Option<Box<(T, Condition, Instant)>>);

impl<T: PartialEq> Retry<T> {
    /// Whether to make this attempt now. A failure is forgotten when the attempt differs, when the
    /// wait is over, or when the object has been edited.
    pub fn is_due(&mut self, handle: &Handle<impl RemoteRuns>, attempt: &T) -> bool {
        self.0.take_if(|last| {
            let (failed, _, at) = &**last;
            failed != attempt || *at <= Instant::now() || handle.cause == Cause::Edited
        });
        self.0.is_none()
    }

    /// Waits for the sync period after a refusal, and for the poll interval after any other failure.
    pub fn failed(&mut self, attempt: T, why: Condition, periods: Periods) {
        let delay = match why.health {
            Health::Stalled => periods.sync,
            _ => periods.poll,
        };
        self.0 = Some(Box::new((attempt, why, Instant::now() + delay)));
    }

    /// If an attempt has failed, requeues the object for the next one and returns the cause.
    pub fn requeue(&self, handle: &Handle<impl RemoteRuns>) -> Option<Condition> {
        let (_, why, at) = self.0.as_deref()?;
        handle.requeue_after(at.saturating_duration_since(Instant::now()));
        Some(why.clone())
    }
}

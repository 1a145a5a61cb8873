//! `retry-by-class`: retries each class of error on its own schedule.

use std::collections::BTreeMap;

use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::settings::{Word, require};

/// Retries the operator's failed runs, waiting twice as long each time.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RetryByClass {
    /// Overrides of the default schedule, by error class.
    classes: BTreeMap<Word<ErrorClass>, Schedule>,
    /// The longest delay before jitter, so that a retry comes soon after the cause is fixed.
    max_delay: Duration,
    /// Up to this percentage is added to each delay, so that many objects do not retry at once.
    jitter_percent: u32,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Schedule {
    retries: Option<u32>,
    delay: Option<Duration>,
}

impl Default for RetryByClass {
    fn default() -> Self {
        Self {
            classes: BTreeMap::new(),
            max_delay: minutes(30),
            jitter_percent: 20,
        }
    }
}

impl Policy for RetryByClass {
    fn validate(&self) -> Result<(), String> {
        require(self.jitter_percent <= 100, "`jitterPercent` is 100 at most")?;
        self.classes.iter().try_for_each(|(Word(class), schedule)| {
            require(
                schedule.delay.is_none_or(|delay| delay <= self.max_delay),
                format!(
                    "the delay for {class} is longer than `maxDelay`, which is {}; raise that",
                    self.max_delay
                ),
            )
        })
    }

    fn retry(&self, input: &Input) -> Retry {
        // `standard` decides on someone else's run, a run that was ended on purpose, and a suspect
        // state.
        let run = input.runs.tracked.as_ref();
        let Some(run) = run.filter(|_| input.is_ours_to_retry()) else {
            return Retry::pass();
        };
        let class = run.failure().unwrap_or_default();
        let (retries, first_delay) = self.schedule(class);
        let attempts = input.runs.attempts.max(1);
        if retries == 0 {
            Retry::hold(format!("errors of class {class} are not retried"))
        } else if attempts > retries {
            Retry::hold(format!("it has failed {attempts} times"))
        } else {
            let delay = first_delay.doubled(attempts - 1).min(self.max_delay);
            Retry::after(delay.jittered(self.jitter_percent, input.seed))
                .because(format!("{class}: retry {attempts} of {retries}"))
        }
    }
}

impl RetryByClass {
    /// How many retries, and the delay before the first.
    fn schedule(&self, class: ErrorClass) -> (u32, Duration) {
        let (retries, delay) = usual_schedule(class);
        let set = self.classes.get(&Word(class)).copied().unwrap_or_default();
        (set.retries.unwrap_or(retries), set.delay.unwrap_or(delay))
    }
}

/// How many retries a class gets by default, and the delay before the first.
pub(crate) fn usual_schedule(class: ErrorClass) -> (u32, Duration) {
    use ErrorClass::*;
    match class {
        Throttled => (8, minutes(1)),
        Network | Timeout | Locked | Interrupted | EventualConsistency => (5, seconds(30)),
        Quota => (3, minutes(15)),
        Conflict | Leftovers => (3, minutes(1)),
        Auth => (2, minutes(2)),
        Configuration | Denied => (0, minutes(1)),
        _ => (3, seconds(30)),
    }
}

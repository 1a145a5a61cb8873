//! `retry-budget`: gives each class of error its own budget of retries.

use std::collections::BTreeMap;

use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::retry_by_class::usual_schedule;
use crate::settings::{Word, require};

/// Retries the operator's failed runs until one class has used up its budget, and never sooner than
/// the provider asks.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RetryBudget {
    /// How many failures of a class are retried, in place of its default.
    budgets: BTreeMap<Word<ErrorClass>, u32>,
    /// How many failures are retried in all.
    total: Option<u32>,
    /// The delay after a class's first failure, in place of each class's default.
    delay: Option<Duration>,
    /// The longest delay before jitter, unless the provider asks for a longer one.
    max_delay: Duration,
    /// Up to this percentage is added to each delay, so that many objects do not retry at once.
    jitter_percent: u32,
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self {
            budgets: BTreeMap::new(),
            total: None,
            delay: None,
            max_delay: minutes(30),
            jitter_percent: 20,
        }
    }
}

impl Policy for RetryBudget {
    fn validate(&self) -> Result<(), String> {
        require(self.jitter_percent <= 100, "`jitterPercent` is 100 at most")?;
        let longest = self.max_delay;
        require(
            self.delay.is_none_or(|delay| delay <= longest),
            format!("`delay` is longer than `maxDelay`, which is {longest}; raise that"),
        )
    }

    fn retry(&self, input: &Input) -> Retry {
        // `standard` decides on someone else's run, a run that was ended on purpose, and a suspect
        // state.
        let run = input.runs.tracked.as_ref();
        let Some(run) = run.filter(|_| input.is_ours_to_retry()) else {
            return Retry::pass();
        };
        let class = run.failure().unwrap_or_default();
        let (usual_budget, usual_delay) = usual_schedule(class);
        let budget = *self.budgets.get(&Word(class)).unwrap_or(&usual_budget);
        let failures = &input.runs.failures;
        let (spent, spent_in_all) = (failures[class].max(1), failures.total().max(1));
        if budget == 0 {
            return Retry::hold(format!("errors of class {class} are not retried"));
        } else if spent > budget {
            return Retry::hold(format!(
                "the budget of {budget} for {class} errors is spent"
            ));
        } else if let Some(total) = self.total.filter(|total| spent_in_all > *total) {
            return Retry::hold(format!("the budget of {total} for all errors is spent"));
        }

        let first = self.delay.unwrap_or(usual_delay);
        let backoff = first.doubled(spent - 1).min(self.max_delay);
        let asked = run.error.as_ref().and_then(|error| error.retry_after());
        let mut reason = format!("{class}: retry {spent} of {budget}");
        if let Some(asked) = asked.filter(|asked| *asked > backoff) {
            reason += &format!(", after the {asked} that the provider asks for");
        }
        let delay = backoff.max(asked.unwrap_or_default());
        Retry::after(delay.jittered(self.jitter_percent, input.seed)).because(reason)
    }
}

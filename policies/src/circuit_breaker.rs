//! `circuit-breaker`: holds runs back while many are failing, and caps how many are at work.

use runwarden_sdk::FleetCounts;
use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::Standard;
use crate::settings::{Word, require};

/// Only a fallback under a cap: an object is also requeued when a place is freed.
const A_WHILE: Duration = minutes(1);

/// Makes retries wait while the fleet fails. It only ever answers `wait`, so it permits nothing.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CircuitBreaker {
    /// Whose runs count.
    scope: Scope,
    /// This many recent failures open the breaker.
    failures: u32,
    /// The classes that count: those that many objects can have for one reason.
    classes: Vec<Word<ErrorClass>>,
    /// Whether an open breaker also holds back the runs that no person asked for.
    pause_starts: bool,
    /// How many objects may have a run at work.
    max_running: Option<u32>,
    /// After this long, one run is let through to see whether things have got better.
    max_wait: Duration,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Namespace,
    Cluster,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        use ErrorClass::*;
        Self {
            scope: Scope::Namespace,
            failures: 10,
            classes: [Throttled, Network, Timeout, Auth, Quota].map(Word).into(),
            pause_starts: false,
            max_running: None,
            max_wait: hours(1),
        }
    }
}

impl Policy for CircuitBreaker {
    fn validate(&self) -> Result<(), String> {
        require(self.failures > 0, "`failures` is 1 at least")?;
        require(self.max_running != Some(0), "`maxRunning` is 1 at least")?;
        require(self.max_wait >= A_WHILE, "`maxWait` is 1m at least")?;
        require(
            !self.classes.is_empty() || self.max_running.is_some(),
            "with no `classes` and no `maxRunning`, nothing is held back",
        )
    }

    fn review(&self, input: &Input) -> Review {
        // A plan that is discarded takes no place, and may be what blocks a deletion.
        if self.max_running.is_none() || (Standard {}).review(input).action == Action::Discard {
            return Review::pass();
        }
        let mut head = input.runs.head.iter();
        let is_asked = head.any(|run| run.trigger == Some(Trigger::Requested))
            || input.plan.iter().any(|plan| plan.approved);
        match self.counts(input) {
            Ok(counts) => (self.why_full(counts, input, is_asked))
                .map_or_else(Review::pass, |why| Review::wait(A_WHILE).because(why)),
            Err(why) => Review::hold(why),
        }
    }

    fn retry(&self, input: &Input) -> Retry {
        // Waiting would hide that these need a person.
        let is_lasting = matches!(
            input.error_class(),
            Some(ErrorClass::Configuration | ErrorClass::Denied)
        );
        if !input.is_ours_to_retry() || is_lasting || self.has_waited_to_retry(input) {
            return Retry::pass();
        }
        match self.counts(input) {
            Ok(counts) => (self.why_open(counts, input))
                .map_or_else(Retry::pass, |why| Retry::wait(pause(input)).because(why)),
            Err(why) => Retry::hold(why),
        }
    }

    fn start(&self, input: &Input) -> Start {
        if input.inputs.plan_only == Some(true) {
            return Start::pass();
        }
        let is_paused = match input.inputs.trigger {
            Some(Trigger::Requested | Trigger::Destroy) => false,
            Some(Trigger::Retry) => !self.has_waited_to_retry(input),
            _ => self.pause_starts,
        };
        let counts = match self.counts(input) {
            _ if !is_paused && self.max_running.is_none() => return Start::pass(),
            Ok(counts) => counts,
            Err(why) => return Start::hold(why),
        };
        if let Some(why) = self.why_open(counts, input).filter(|_| is_paused) {
            return Start::wait(pause(input)).because(why);
        }
        let is_asked = input.inputs.trigger == Some(Trigger::Requested);
        (self.why_full(counts, input, is_asked))
            .map_or_else(Start::pass, |why| Start::wait(A_WHILE).because(why))
    }
}

impl CircuitBreaker {
    /// Its name in `policy.yaml`.
    pub const NAME: &str = "circuit-breaker";

    fn counts<'a>(&self, input: &'a Input) -> Result<&'a FleetCounts, &'static str> {
        match self.scope {
            Scope::Namespace => Ok(&input.fleet.namespace),
            Scope::Cluster => (input.fleet.cluster.as_ref())
                .ok_or("only a platform policy sees the cluster, so set `scope: namespace`"),
        }
    }

    fn why_open(&self, counts: &FleetCounts, input: &Input) -> Option<String> {
        let counted = counts.failures.iter();
        let counted = counted.filter(|(class, _)| self.classes.contains(&Word(*class)));
        let failed = counted.fold(0u32, |sum, (_, count)| sum.saturating_add(count));
        let (place, window) = (self.place(), seconds(input.fleet.window_seconds));
        (failed >= self.failures).then(|| {
            format!("the breaker is open: {failed} runs in {place} failed in the last {window}")
        })
    }

    /// Runs that hang must not keep a person's request or a deletion waiting for good. The run that
    /// is let through is then the latest start, so the next one waits again.
    fn why_full(&self, counts: &FleetCounts, input: &Input, is_asked: bool) -> Option<String> {
        let (running, cap) = (counts.running, self.max_running?);
        let is_stuck = counts.last_start_seconds.map(seconds) >= Some(self.max_wait);
        let may_exceed = is_stuck && (is_asked || input.object.is_deleting());
        (running >= cap && !may_exceed).then(|| {
            let place = self.place();
            format!("{running} of at most {cap} runs are at work in {place}")
        })
    }

    /// Failures that nothing holds back, such as people's runs, could keep the breaker open for ever.
    fn has_waited_to_retry(&self, input: &Input) -> bool {
        let run = input.runs.tracked.as_ref();
        run.and_then(|run| run.time_in_phase()) >= Some(self.max_wait)
    }

    fn place(&self) -> &'static str {
        match self.scope {
            Scope::Namespace => "the namespace",
            Scope::Cluster => "the cluster",
        }
    }
}

/// Differs from object to object, so that they do not all go at once when the breaker closes.
fn pause(input: &Input) -> Duration {
    seconds(30).jittered(100, input.seed)
}

//! `cancel-hung`: cancels a run that stays too long in one phase.

use runwarden_sdk::Run;
use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::settings::{Word, require};
use crate::standard::doubt;

/// Gives each phase of a run a time limit. `null` is no limit.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CancelHung {
    queued: Option<Duration>,
    planning: Option<Duration>,
    applying: Option<Duration>,
    /// Only runs that these actors started are cancelled.
    started_by: Vec<Word<Actor>>,
    /// How many times the operator's own run is retried after a policy cancels it.
    retries: u32,
}

impl Default for CancelHung {
    fn default() -> Self {
        Self {
            queued: None,
            planning: Some(hours(1)),
            applying: Some(hours(4)),
            started_by: vec![Word(Actor::Operator)],
            retries: 0,
        }
    }
}

impl Policy for CancelHung {
    fn validate(&self) -> Result<(), String> {
        let limits = [self.queued, self.planning, self.applying];
        require(
            limits.iter().any(Option::is_some),
            "give one of `queued`, `planning` and `applying` a limit",
        )?;
        require(
            !limits.contains(&Some(seconds(0))),
            "a limit of 0s would cancel every run; write null for no limit",
        )?;
        require(
            !self.started_by.is_empty(),
            "with an empty `startedBy` no run is cancelled; list operator, backend or person",
        )
    }

    fn progress(&self, input: &Input) -> Progress {
        let watched = |run: &&Run| self.started_by.contains(&Word(run.started_by));
        let Some(run) = input.runs.head.as_ref().filter(watched) else {
            return Progress::pass();
        };
        let phase = run.phase;
        match (self.limit(phase), run.time_in_phase()) {
            (Some(limit), Some(spent)) if spent >= limit => {
                Progress::cancel().because(format!("it has been {phase} for {limit}"))
            }
            (Some(limit), Some(spent)) => {
                Progress::wait(limit - spent).because(format!("it may be {phase} for {limit}"))
            }
            _ => Progress::pass(),
        }
    }

    fn retry(&self, input: &Input) -> Retry {
        let cancelled_by_a_policy = input.runs.tracked.as_ref().is_some_and(|run| {
            run.is_ours() && run.phase == Phase::Cancelled && run.ended_by == Some(Actor::Operator)
        });
        let attempts = input.runs.attempts.max(1);
        if cancelled_by_a_policy && attempts <= self.retries && doubt(input).is_none() {
            Retry::after(minutes(1)).because(format!("retry {attempts} of {}", self.retries))
        } else {
            Retry::pass()
        }
    }
}

impl CancelHung {
    fn limit(&self, phase: Phase) -> Option<Duration> {
        match phase {
            Phase::Queued => self.queued,
            Phase::Planning => self.planning,
            Phase::Applying => self.applying,
            _ => None,
        }
    }
}

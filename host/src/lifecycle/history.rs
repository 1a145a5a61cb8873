//! The runs before the tracked one, in a form that is small enough to keep in status.

use runwarden_sdk::{ErrorClass, Phase, Run};
use serde::{Deserialize, Serialize};

use super::{ObservedRun, errors};

/// How many runs a policy is shown, the tracked one included.
pub const MAX_HISTORY: usize = 20;
/// How many bytes of a run's targets are kept.
const MAX_TARGETS: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct History {
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<ObservedRun>,
    /// How many resources the tracked destroy left. The next destroy changes the state's count, so
    /// that cannot tell afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftovers: Option<u64>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the run that was tracked until now. Returns the class of its failure, if it failed.
    pub fn push(&mut self, mut run: ObservedRun) -> Option<ErrorClass> {
        if let Some(count) = self.leftovers.take() {
            run.fail_for_leftovers(count);
        }
        let failure = run.failure();
        self.runs.retain(|it| it.id != run.id);
        self.insert(self.runs.len(), run);
        failure
    }

    /// Takes note of a run that is older than the tracked one: it was passed over, or has ended late.
    pub fn notice(&mut self, seen: &ObservedRun, corrected: impl FnOnce() -> ObservedRun) {
        if !seen.phase.has_ended() || seen.plan_only {
            return;
        }
        match self.runs.iter_mut().find(|it| it.id == seen.id) {
            Some(known) if known.phase.has_ended() => {}
            Some(known) => {
                let ended = corrected();
                (known.phase, known.phase_since) = (ended.phase, ended.phase_since);
                known.ended_by = ended.ended_by;
                known.error = ended.error.map(errors::essence);
            }
            None => {
                let place = (self.runs).partition_point(|it| it.sort_key() < seen.sort_key());
                if place > 0 || self.runs.len() < MAX_HISTORY - 1 {
                    self.insert(place, corrected());
                }
            }
        }
    }

    fn insert(&mut self, place: usize, mut run: ObservedRun) {
        run.error = run.error.map(errors::essence);
        run.nonce = None;
        shorten_targets(&mut run.targets);
        self.runs.insert(place, run);
        let excess = self.runs.len().saturating_sub(MAX_HISTORY - 1);
        self.runs.drain(..excess);
    }
}

/// The tracked run as `runs.history` shows it, now and after it has been replaced.
pub fn history_entry(tracked: &Run) -> Run {
    let mut run = tracked.clone();
    run.error = run.error.map(errors::essence);
    shorten_targets(&mut run.targets);
    run
}

/// How a run ended, if it failed: the tracked one is judged by what is remembered of its leftovers.
pub(super) fn failure_of_tracked(history: &History, run: &ObservedRun) -> Option<ErrorClass> {
    let left = history.leftovers.filter(|_| run.phase == Phase::Succeeded);
    left.map(|_| ErrorClass::Leftovers).or(run.failure())
}

/// A list that is cut ends in `…`, so that it passes neither for whole nor for empty.
fn shorten_targets(targets: &mut Vec<String>) {
    let sizes = targets.iter().scan(0, |size, target| {
        *size += target.len() + 3;
        Some(*size)
    });
    let fitting = sizes.take_while(|size| *size <= MAX_TARGETS).count();
    if fitting < targets.len() {
        targets.truncate(fitting);
        targets.push("…".into());
    }
}

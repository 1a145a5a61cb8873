//! What the lifecycle asks a backend to do, and how the result is remembered.

use std::fmt;

use runwarden_sdk::Mode;
use runwarden_sdk::time::{Duration, Timestamp, minutes, seconds};
use serde::{Deserialize, Serialize};

use super::{Condition, Memory, ObservedRun, Reason, Want};

/// A backend accepts a request before it shows the result. This long passes before it is sent again.
const SETTLING: Duration = seconds(10);

/// The one thing that a pass asks of its backend.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Create a run that carries the intent's nonce and never applies by itself. Send it once.
    Start(Intent),
    /// Confirm this run's plan.
    Approve {
        /// The run's id.
        run: String,
    },
    /// Turn this run's plan down.
    Discard {
        /// The run's id.
        run: String,
    },
    /// Interrupt this run, or take it out of the queue.
    Cancel {
        /// The run's id.
        run: String,
    },
    /// Release these locks and no others.
    Unlock {
        /// The locks' ids.
        locks: Vec<String>,
    },
    /// Delete the state if, and only if, the backend finds it empty.
    SafeDelete,
    /// Delete the state whatever it holds.
    ForceDelete,
    /// Clean up all but the state. The driver then removes the finalizer.
    Release {
        /// Whether state that may hold resources stays behind.
        leaves_resources: bool,
    },
}

/// The record, written before a run is created, by which that run is found again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// What the run must carry. No other intent has it.
    pub nonce: String,
    /// The request must not leave after this. Once it has passed, a search that finds nothing is final.
    pub deadline: Timestamp,
    /// What the run does, and why.
    pub want: Want,
    /// `no-refresh`, if a policy chose that. `refresh-only` shows as the want's operation.
    #[serde(default)]
    pub mode: Option<Mode>,
    /// The digest of the inputs that it is made from.
    #[serde(default)]
    pub input_digest: Option<String>,
}

/// Why a backend did not carry out an effect. Each holds words for status, free of secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// It was not done, for a reason that passes by itself.
    #[error("{0}")]
    Busy(String),
    /// It was not done, and will not be until someone changes something.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have been done: the reply was lost, or was a server error.
    #[error("{0}")]
    Uncertain(String),
}

/// An effect that was, or was about to be, sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sent {
    effect: String,
    at: Timestamp,
    /// How many times in a row it has failed.
    #[serde(default)]
    failures: u32,
    #[serde(default)]
    failure: Option<Failure>,
}

impl Effect {
    /// A fixed word for its sort, fit for a metric's label.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start(_) => "start",
            Self::Approve { .. } => "approve",
            Self::Discard { .. } => "discard",
            Self::Cancel { .. } => "cancel",
            Self::Unlock { .. } => "unlock",
            Self::SafeDelete => "safe-delete",
            Self::ForceDelete => "force-delete",
            Self::Release { .. } => "release",
        }
    }

    /// How the object stands while the effect is under way.
    pub(super) fn condition(&self) -> Condition {
        let reason = match self {
            Self::Start(_) => Reason::StartingRun,
            Self::Approve { .. } | Self::Discard { .. } | Self::Cancel { .. } => {
                Reason::RunInProgress
            }
            Self::Unlock { .. } => Reason::Locked,
            Self::SafeDelete | Self::ForceDelete | Self::Release { .. } => Reason::Deleting,
        };
        Condition::reconciling(reason, format!("Asked the backend to {self}."))
    }
}

/// Completes "asked the backend to ...".
impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(intent) => write!(f, "start {}", intent.want),
            Self::Approve { run } | Self::Discard { run } | Self::Cancel { run } => {
                write!(f, "{} {run}", self.name())
            }
            Self::Unlock { locks } => write!(f, "release lock {}", locks.join(", ")),
            Self::SafeDelete => f.write_str("delete the empty state"),
            Self::ForceDelete => f.write_str("delete the state by force"),
            Self::Release { .. } => f.write_str("let the object go"),
        }
    }
}

impl Memory {
    /// Takes in the result of the effect that the last pass returned.
    pub fn record(&mut self, effect: &Effect, result: Result<(), Failure>) {
        let Some(sent) = self.sent.get_mut(effect.name()) else {
            return;
        };
        sent.failures = if result.is_ok() {
            0
        } else {
            sent.failures.saturating_add(1)
        };
        sent.failure = result.err();
        match (effect, &sent.failure) {
            (Effect::SafeDelete | Effect::ForceDelete, None) => self.remote_deleted = true,
            (Effect::Start(_), Some(Failure::Busy(_) | Failure::Refused(_))) => {
                self.starts.pop();
                self.withdraw_intent();
            }
            _ => {}
        }
    }

    /// Whether a delete of ours may have reached the backend, which is evidence for a later 404.
    pub fn may_have_deleted(&self) -> bool {
        [Effect::SafeDelete, Effect::ForceDelete]
            .iter()
            .filter_map(|effect| self.sent.get(effect.name()))
            .any(|sent| matches!(sent.failure, None | Some(Failure::Uncertain(_))))
    }

    /// Notes that the effect is about to be sent. Returns how the object stands meanwhile.
    pub(super) fn sending(&mut self, effect: &Effect, now: Timestamp) -> Condition {
        let earlier = self.last_sent(effect);
        // Trying a failed effect again is no news, and status should not flicker with it.
        let condition = earlier.map_or_else(|| effect.condition(), |sent| sent.condition(effect));
        let failures = earlier.map_or(0, |sent| sent.failures);
        let sent = Sent {
            effect: effect.to_string(),
            at: now,
            failures,
            failure: None,
        };
        self.sent.insert(effect.name().to_owned(), sent);
        condition
    }

    /// If it is too soon to send this effect again: until when, and how the object stands till then.
    pub(super) fn too_soon(
        &self,
        effect: &Effect,
        now: Timestamp,
    ) -> Option<(Timestamp, Condition)> {
        let sent = self.last_sent(effect)?;
        let backoff = |first: Duration, most: Duration| {
            first.doubled(sent.failures.saturating_sub(1)).min(most)
        };
        let pause = match (&sent.failure, effect) {
            // The intent keeps a start from being repeated, and a release leaves no object to ask about.
            (None, Effect::Start(_) | Effect::Release { .. }) => return None,
            (None, _) => SETTLING,
            (Some(Failure::Busy(_) | Failure::Uncertain(_)), _) => backoff(seconds(2), seconds(30)),
            (Some(Failure::Refused(_)), _) => backoff(seconds(5), minutes(5)),
        };
        (now < sent.at + pause).then(|| (sent.at + pause, sent.condition(effect)))
    }

    /// Whether we have asked the backend to confirm this run's plan.
    pub(super) fn has_approved(&self, run: &ObservedRun) -> bool {
        let run = run.id.clone();
        self.last_sent(&Effect::Approve { run }).is_some()
    }

    /// When this very effect was last sent, whatever came of it.
    pub(super) fn sent_at(&self, effect: &Effect) -> Option<Timestamp> {
        self.last_sent(effect).map(|sent| sent.at)
    }

    fn last_sent(&self, effect: &Effect) -> Option<&Sent> {
        self.sent
            .get(effect.name())
            .filter(|sent| sent.effect == effect.to_string())
    }
}

impl Sent {
    fn condition(&self, effect: &Effect) -> Condition {
        match &self.failure {
            None => effect.condition(),
            Some(Failure::Refused(why)) => Condition::stalled(
                Reason::BackendRefused,
                format!("The backend refused to {effect}: {why}"),
            ),
            Some(failure) => Condition::reconciling(
                Reason::BackendBusy,
                format!("Could not {effect} yet: {failure}"),
            ),
        }
    }
}

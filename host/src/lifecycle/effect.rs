//! What the lifecycle asks a backend to do, and how the result is remembered.

use std::fmt;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Mode, Operation, Trigger};
use serde::{Deserialize, Serialize};

use super::{ObservedRun, Reason};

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
    pub want: WantedRun,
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

    /// The reason in the object's condition while the effect is under way.
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Start(_) => Reason::StartingRun,
            Self::Approve { .. } | Self::Discard { .. } | Self::Cancel { .. } => {
                Reason::RunInProgress
            }
            Self::Unlock { .. } => Reason::Locked,
            Self::SafeDelete | Self::ForceDelete | Self::Release { .. } => Reason::Deleting,
        }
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

/// A run that should be started, if the `start` step agrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WantedRun {
    /// Why.
    pub trigger: Trigger,
    /// What it would do.
    pub operation: Operation,
    /// Whether it would only plan.
    #[serde(default)]
    pub plan_only: bool,
    /// Who started the run that it repeats, if that one needed approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<Actor>,
}

impl WantedRun {
    pub(super) fn new(trigger: Trigger, operation: Operation) -> Self {
        Self {
            trigger,
            operation,
            plan_only: false,
            on_behalf_of: None,
        }
    }

    /// The same run over again.
    pub(super) fn repeating(run: &ObservedRun, trigger: Trigger) -> Self {
        Self {
            trigger,
            operation: run.operation,
            plan_only: run.plan_only,
            on_behalf_of: run.requester(),
        }
    }

    /// Whether a policy's answer made it, and would make it again on the next pass.
    pub(super) fn is_from_policy(self) -> bool {
        matches!(self.trigger, Trigger::Retry | Trigger::Destroy)
    }
}

impl fmt::Display for WantedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operation {
            _ if self.plan_only => f.write_str("a plan-only run"),
            Operation::Apply => f.write_str("an apply run"),
            other => write!(f, "a {other} run"),
        }
    }
}

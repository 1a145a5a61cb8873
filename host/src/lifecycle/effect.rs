//! What the lifecycle asks an executor to do, and how that can fail.

use std::fmt;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Mode, Operation, Trigger};
use serde::{Deserialize, Serialize};

use super::{Condition, Health, ObservedRun, Reason};

/// The one action that a reconcile asks of its executor.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Create a run that carries the intent's nonce and never applies by itself. Send it once.
    Start(Intent),
    /// Confirm this run's plan.
    Approve {
        /// The run's id.
        run: String,
    },
    /// Reject this run's plan.
    Discard {
        /// The run's id.
        run: String,
    },
    /// Interrupt this run, or take it out of the queue.
    Cancel {
        /// The run's id.
        run: String,
    },
    /// Drop this run's plan, which someone else made from inputs that have since changed.
    Supersede {
        /// The run's id.
        run: String,
    },
    /// Release these locks and no others.
    Unlock {
        /// The locks' ids.
        locks: Vec<String>,
    },
    /// Delete the state only if the executor finds it empty.
    SafeDelete,
    /// Delete the state whatever it holds.
    ForceDelete,
    /// Delete the Kubernetes object, unless it has changed. The controller does this for every kind.
    Expire,
    /// Clean up everything except the state. The driver then removes the finalizer.
    Release {
        /// Whether state that may hold resources stays behind.
        leaves_resources: bool,
    },
}

/// The record that is stored before a run is created, so that the run can be found after a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// A unique value that the run must carry.
    pub nonce: String,
    /// The request must not be sent after this time. A later search that finds no run is then
    /// final.
    pub deadline: Timestamp,
    /// What the run does, and why.
    pub want: WantedRun,
    /// `no-refresh`, if a policy chose it. `refresh-only` is stored as the operation in `want`.
    #[serde(default)]
    pub mode: Option<Mode>,
    /// The digest of the inputs that the run is made from.
    #[serde(default)]
    pub input_digest: Option<String>,
    /// The run's id, once the server has replied with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// Why an executor did not carry out an effect. Each message goes into status, so it must hold no
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// It was not done, for a temporary reason.
    #[error("{0}")]
    Busy(String),
    /// It was not done, and will not be until someone changes something.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have been done: the reply was lost, or was a server error.
    #[error("{0}")]
    Uncertain(String),
}

impl From<Condition> for Failure {
    fn from(why: Condition) -> Self {
        match why.health {
            Health::Stalled => Self::Refused(why.message),
            _ => Self::Busy(why.message),
        }
    }
}

impl Effect {
    /// The effect's type. It is a metric's label, and a key in the stored memory.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start(_) => "start",
            Self::Approve { .. } => "approve",
            Self::Discard { .. } => "discard",
            Self::Cancel { .. } => "cancel",
            Self::Supersede { .. } => "supersede",
            Self::Unlock { .. } => "unlock",
            Self::SafeDelete => "safe-delete",
            Self::ForceDelete => "force-delete",
            Self::Expire => "expire",
            Self::Release { .. } => "release",
        }
    }

    /// The reason in the object's condition while the effect is under way.
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Start(_) => Reason::StartingRun,
            Self::Approve { .. }
            | Self::Discard { .. }
            | Self::Cancel { .. }
            | Self::Supersede { .. } => Reason::RunInProgress,
            Self::Unlock { .. } => Reason::Locked,
            Self::SafeDelete | Self::ForceDelete | Self::Expire | Self::Release { .. } => {
                Reason::Deleting
            }
        }
    }
}

/// Completes "a request to ...". This text is stored in the memory and compared, so it must not
/// change.
impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(intent) => write!(f, "start {}", intent.want),
            Self::Approve { run }
            | Self::Discard { run }
            | Self::Cancel { run }
            | Self::Supersede { run } => {
                write!(f, "{} {run}", self.name())
            }
            Self::Unlock { locks } => write!(f, "release lock {}", locks.join(", ")),
            Self::SafeDelete => f.write_str("delete the empty state"),
            Self::ForceDelete => f.write_str("delete the state by force"),
            Self::Expire => f.write_str("delete the expired object"),
            Self::Release { .. } => f.write_str("let the object go"),
        }
    }
}

/// A run that should be started, if the `start` step agrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WantedRun {
    /// Why it is wanted.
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

    /// A run that does the same as `run`.
    pub(super) fn repeating(run: &ObservedRun, trigger: Trigger) -> Self {
        Self {
            trigger,
            operation: run.operation,
            plan_only: run.plan_only,
            on_behalf_of: run.requester(),
        }
    }

    /// Whether a policy's answer asked for it, and so would ask again in the next reconcile.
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

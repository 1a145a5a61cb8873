//! The document that a policy writes on stdout.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::time::Duration;

/// A policy's answer to one step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// What to do.
    pub action: Action,
    /// With `wait`, when to ask again. With `retry`, how long after the run's end to retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Duration>,
    /// The reason for the answer. It is shown in the object's status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With `attach`, the id of the run to track.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// With `start`, how to plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// What a policy can ask for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Any step: leave the decision to the other policies, and then to `standard`.
    #[default]
    Pass,
    /// Any step: do nothing yet, and ask again after the time in `after`.
    Wait,
    /// Any step: do nothing, and show the object as stalled.
    Hold,
    /// `reattach`: track the run named in `run`.
    Attach,
    /// `reattach`: track none of the newer runs, for now.
    Ignore,
    /// `lock`: release the locks.
    Unlock,
    /// `review`: apply the plan.
    Approve,
    /// `review`: reject the plan.
    Discard,
    /// `review`: drop the plan and make a new one.
    Replan,
    /// `progress`: interrupt the run.
    Cancel,
    /// `delete`: start a destroy run.
    Destroy,
    /// `delete`: delete the state only if it is empty.
    SafeDelete,
    /// `delete`: delete the state whatever it holds.
    ForceDelete,
    /// `delete`: remove the finalizer and keep the state.
    Release,
    /// `retry`: start the run again.
    Retry,
    /// `start`: start the wanted run.
    Start,
    /// `start`: drop this request for a run.
    Skip,
    /// `validate`: the settings are invalid.
    Reject,
}

/// How a run plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// Only bring the state up to date with the infrastructure.
    RefreshOnly,
    /// Trust the state and do not read the infrastructure first.
    NoRefresh,
}

impl Answer {
    /// An answer with this action, and no reason or delay.
    pub fn new(action: Action) -> Self {
        Self {
            action,
            ..Self::default()
        }
    }

    /// Sets the reason, which is shown in the object's status.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Sets the delay of a `wait` or a `retry`.
    #[must_use]
    pub fn after(mut self, delay: impl Into<Duration>) -> Self {
        self.after = Some(delay.into());
        self
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Displays as in `retry after 30s (throttled)`.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.action)?;
        self.run.iter().try_for_each(|run| write!(f, " {run}"))?;
        self.mode.iter().try_for_each(|mode| write!(f, " {mode}"))?;
        self.after
            .iter()
            .try_for_each(|after| write!(f, " after {after}"))?;
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, " ({reason})"))
    }
}

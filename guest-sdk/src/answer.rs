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
    /// Why, in words for whoever reads the object's status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With `attach`, the id of the run to follow.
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
    /// Any step: no opinion.
    #[default]
    Pass,
    /// Any step: ask again in `after`.
    Wait,
    /// Any step: do nothing, and show the object as stalled.
    Hold,
    /// `reattach`: follow the run named in `run`.
    Attach,
    /// `reattach`: follow none of the newer runs, for now.
    Ignore,
    /// `lock`: release the locks.
    Unlock,
    /// `review`: apply the plan.
    Approve,
    /// `review`: turn the plan down.
    Discard,
    /// `review`: drop the plan and make a new one.
    Replan,
    /// `progress`: interrupt the run.
    Cancel,
    /// `delete`: have a destroy run.
    Destroy,
    /// `delete`: delete the state if the backend finds it empty.
    SafeDelete,
    /// `delete`: delete the state whatever it holds.
    ForceDelete,
    /// `delete`: let the object go and keep the state.
    Release,
    /// `retry`: have the run again.
    Retry,
    /// `start`: start the wanted run.
    Start,
    /// `start`: do without the wanted run.
    Skip,
    /// `validate`: the settings are wrong.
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
    /// An answer with no more than its action.
    pub fn new(action: Action) -> Self {
        Self {
            action,
            ..Self::default()
        }
    }

    /// The same answer with a reason.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// The same answer with a delay.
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

/// For people: `retry after 30s (throttled)`.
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

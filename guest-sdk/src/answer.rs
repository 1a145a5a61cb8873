//! The document that a policy writes on stdout.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::finding::{self, Finding};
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
    /// With `expire`, how long the warning lasts. With `run`, when to ask again once it is served.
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
    /// With `run`, the type of run. The default is `apply`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#type: Option<RunType>,
    /// With `run`, the occasion that the run is for, such as a date. Each new value gets one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    /// What the policy has noticed. Findings are recorded and shown, whichever answer wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// How many more findings there were than `findings` holds.
    #[serde(default, rename = "omittedFindings", skip_serializing_if = "is_zero")]
    pub omitted_findings: u64,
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
    /// `start`: drop this request for a run. `idle`: let no policy run or expire the object.
    Skip,
    /// `validate`: the settings are invalid.
    Reject,
    /// `idle`: ask for one run for `slot`.
    Run,
    /// `idle`: warn, and then delete the object.
    Expire,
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

/// The type of run that a policy asks for, as in the annotation `runwarden.io/run-type`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "ScheduledRunType"))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunType {
    /// Plan and, once the plan is approved, apply.
    #[default]
    Apply,
    /// Only plan.
    Plan,
    /// Only bring the state up to date with the infrastructure.
    Refresh,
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

    /// Adds findings.
    #[must_use]
    pub fn with_findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }

    /// Keeps the findings that fit, the most severe first, and counts the rest in
    /// `omitted_findings`. The SDK and the operator do this to every answer.
    pub fn trim_findings(&mut self) {
        let dropped = finding::trim(&mut self.findings);
        self.omitted_findings = self.omitted_findings.saturating_add(dropped);
    }

    /// Sets the delay of a `wait` or a `retry`.
    #[must_use]
    pub fn after(mut self, delay: impl Into<Duration>) -> Self {
        self.after = Some(delay.into());
        self
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl fmt::Display for RunType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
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
        self.r#type.iter().try_for_each(|it| write!(f, " {it}"))?;
        self.slot.iter().try_for_each(|it| write!(f, " for {it}"))?;
        self.after
            .iter()
            .try_for_each(|after| write!(f, " after {after}"))?;
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, " ({reason})"))
    }
}

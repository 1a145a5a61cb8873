//! The state of a simulation, which a scenario's `expect` is compared with.

use std::fmt;

use runwarden_sdk::time::Duration;
use runwarden_sdk::{Actor, ErrorClass, Mode, Operation, Phase, Trigger};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Word;
use crate::lifecycle::{Findings, Health, Reason};

/// The object, its state and its runs. The fields mean what those of [`super::Expect`] do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Summary {
    pub runs: Vec<RunSummary>,
    pub max_attempts: u32,
    pub status: Status,
    pub reason: Option<Word<Reason>>,
    pub message: Option<String>,
    pub policy: Option<String>,
    pub state: StateFate,
    pub resources: u64,
    pub locked: bool,
    pub copy: Option<Status>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// One run. The fields mean what those of [`super::ExpectedRun`] do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct RunSummary {
    pub operation: Operation,
    pub phase: Phase,
    pub started_by: Actor,
    pub ended_by: Option<Actor>,
    pub trigger: Option<Trigger>,
    pub plan_only: bool,
    pub mode: Option<Mode>,
    pub error: Option<ErrorClass>,
    pub at: Duration,
    pub after: Option<Duration>,
    pub ended_at: Option<Duration>,
}

/// Which of an object's conditions is true, or that it is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Status {
    /// Nothing is left to do.
    Ready,
    /// Something is in progress, or is waiting normally.
    Reconciling,
    /// Nothing will happen until someone acts.
    Stalled,
    /// Its deletion has finished.
    Gone,
}

/// What has become of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StateFate {
    /// It is still there.
    Kept,
    /// It has been deleted.
    Deleted,
}

impl From<Health> for Status {
    fn from(health: Health) -> Self {
        match health {
            Health::Ready => Self::Ready,
            Health::Reconciling => Self::Reconciling,
            Health::Stalled => Self::Stalled,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for StateFate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

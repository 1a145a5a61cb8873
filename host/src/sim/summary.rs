//! How things stand in a simulation: what a scenario's `expect` is compared with.

use runwarden_sdk::time::Duration;
use runwarden_sdk::{Actor, ErrorClass, Mode, Operation, Phase, Trigger};
use serde::Serialize;

use super::Simulation;
use super::format::{StateFate, Status, Word};
use super::world::Run;
use crate::lifecycle::Reason;

/// The object, its state and its runs. The fields mean what those of [`super::format::Expect`] do.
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
}

/// One run. The fields mean what those of [`super::format::ExpectedRun`] do.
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

impl Simulation<'_> {
    /// How things stand now.
    pub fn summary(&self) -> Summary {
        let (operator, world) = (&self.operator, &self.world);
        let status = operator.status.clone().filter(|_| !self.is_gone());
        let (condition, policy) = status.unzip();
        Summary {
            runs: world.runs.iter().map(|run| self.summarize(run)).collect(),
            max_attempts: self.audit.max_attempts,
            status: match &condition {
                Some(condition) => condition.health.into(),
                None if self.is_gone() => Status::Gone,
                None => Status::Reconciling,
            },
            reason: condition.as_ref().map(|condition| Word(condition.reason)),
            message: condition.map(|condition| condition.message),
            policy: policy.flatten(),
            state: if world.exists {
                StateFate::Kept
            } else {
                StateFate::Deleted
            },
            resources: world.resources,
            locked: world.lock.is_some(),
            copy: self.status_of_copy(),
        }
    }

    fn summarize(&self, run: &Run) -> RunSummary {
        let seen = &run.seen;
        let created_at = seen.created_at.unwrap_or_default();
        let previous = self.world.runs[..run.index].last().and_then(Run::ended_at);
        RunSummary {
            operation: seen.operation,
            phase: seen.phase,
            started_by: seen.started_by,
            ended_by: seen.ended_by,
            trigger: seen.trigger,
            plan_only: seen.plan_only,
            mode: match seen.operation {
                Operation::Refresh => Some(Mode::RefreshOnly),
                _ => run.mode,
            },
            error: seen.error.as_ref().map(|error| error.class),
            at: self.elapsed(created_at),
            after: previous.map(|end| created_at.since(end)),
            ended_at: run.ended_at().map(|end| self.elapsed(end)),
        }
    }
}

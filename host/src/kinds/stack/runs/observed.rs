//! Describes a Stack's Runs to the lifecycle.

use kube::ResourceExt;
use runwarden_sdk::{Actor, Commit, Operation, Phase};

use super::{RunQueue, admission};
use crate::api::run::Run;
use crate::api::stack::StackStatus;
use crate::cluster;
use crate::lifecycle::{Intent, ObservedRun, errors};

/// The Runs in the queue but for previews, and any deleted Run whose apply left its state unsaved.
pub fn observed(queue: &RunQueue, status: &StackStatus) -> Vec<ObservedRun> {
    let pending = status.lifecycle.memory.intent.as_ref();
    let own = queue.iter().filter(|run| !run.is_preview());
    let mut runs = Vec::from_iter(own.filter_map(|run| describe(run, pending)));
    if let Some(ended) = &status.interrupted
        && ended.state_unsaved
        && let Some(id) = ended.job.run.clone().filter(|id| queue.find(id).is_none())
    {
        runs.push(ObservedRun {
            id,
            order: ended.job.number.try_into().unwrap_or_default(),
            operation: Operation::Apply,
            phase: Phase::Vanished,
            state_unsaved: true,
            ..ObservedRun::default()
        });
    }
    runs
}

/// One Run, once it has been admitted.
pub fn describe(run: &Run, pending: Option<&Intent>) -> Option<ObservedRun> {
    let (status, created) = (run.status.as_ref()?, run.creation_timestamp());
    let nonce = admission::nonce(run, pending).cloned();
    Some(ObservedRun {
        id: run.name_any(),
        order: status.number.try_into().ok()?,
        operation: run.spec.operation.into(),
        phase: status.phase,
        phase_since: status.phase_since.as_ref().and_then(|at| at.parse().ok()),
        created_at: created.map(|time| cluster::timestamp(time.0)),
        started_by: nonce.as_ref().map_or(Actor::Person, |_| Actor::Operator),
        plan_only: run.spec.plan_only,
        targets: run.spec.targets.clone(),
        input_digest: status.plan.as_ref().and(status.input_digest.clone()),
        commit: (status.commit.as_ref()).map(|id| Commit::new(id, status.author.clone())),
        error: (status.error_class).map(|class| errors::of_class(class, status.message.clone())),
        nonce,
        state_unsaved: status.state_unsaved,
        ..ObservedRun::default()
    })
}

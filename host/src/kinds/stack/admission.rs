//! Telling a Run from another that it resembles. Whoever creates a Run chooses its name and
//! annotations, and must not get by them an approval, or the trust that the operator's runs have.

use kube::ResourceExt;
use runwarden_sdk::Mode;

use super::runs::NONCE;
use crate::api::run::{Operation, Run, RunSpec};
use crate::api::stack::{Stack, StackStatus};
use crate::lifecycle::Intent;
use crate::lifecycle::annotations::{self, ACKNOWLEDGE, APPROVE};

/// Why the Run cannot join the queue.
pub fn refusal(run: &Run, stack: &Stack, status: &StackStatus) -> Option<&'static str> {
    let (name, memory) = (run.name_any(), &status.lifecycle.memory);
    let interrupted = status.interrupted.iter().map(|ended| &ended.job);
    let of_jobs = (status.job.iter().chain(interrupted)).map(|job| job.run.as_deref());
    let mut taken = [
        annotations::value(stack.annotations(), APPROVE),
        annotations::value(stack.annotations(), ACKNOWLEDGE),
        memory.tracked.as_ref().map(|run| run.id.as_str()),
        memory.speculative.as_deref(),
        memory.suspect_run(),
    ]
    .into_iter()
    .chain(of_jobs);
    taken.any(|id| id == Some(&name)).then_some(
        "The Stack's status or annotations already use this name. \
         Create the Run under another name, as with generateName.",
    )
}

/// The nonce that a Run carries, unless it is that of the pending intent, which asks for another spec.
pub fn nonce<'a>(run: &'a Run, pending: Option<&Intent>) -> Option<&'a String> {
    let nonce = run.annotations().get(NONCE)?;
    let imitated =
        |intent: &Intent| intent.nonce == *nonce && run.spec != spec_for(intent, &run.spec.stack);
    (!pending.is_some_and(imitated)).then_some(nonce)
}

/// The spec of the Run that answers an intent.
pub fn spec_for(intent: &Intent, stack: &str) -> RunSpec {
    RunSpec {
        stack: stack.to_owned(),
        operation: match intent.want.operation {
            runwarden_sdk::Operation::Destroy => Operation::Destroy,
            runwarden_sdk::Operation::Refresh => Operation::Refresh,
            _ => Operation::Apply,
        },
        plan_only: intent.want.plan_only,
        no_refresh: intent.mode == Some(Mode::NoRefresh),
        targets: Vec::new(),
    }
}

//! Tells the operator's Runs from Runs that imitate them.
//!
//! Whoever creates a Run chooses its name and annotations. Neither may win the Run an approval, or
//! the trust that the operator's own Runs have.

use kube::ResourceExt;
use runwarden_sdk::{Actor, Mode};

use crate::api::run::{Operation, Run, RunSpec};
use crate::api::stack::Stack;
use crate::cluster::Handle;
use crate::kinds::stack::names;
use crate::lifecycle::annotations::{ACKNOWLEDGE, APPROVE};
use crate::lifecycle::{Intent, Memory};

/// The annotation that holds the nonce of the intent that a Run was created for.
const NONCE: &str = "runwarden.io/nonce";
/// The annotation that holds the digest of that intent's inputs.
pub const INPUTS: &str = "runwarden.io/inputs";

/// The Run for an intent. Its name comes from the nonce, so one intent can never create two Runs.
pub fn run_for(handle: &Handle<Stack>, intent: &Intent) -> Run {
    let stack = &handle.key.name;
    let mut run = Run::new("", spec_for(intent, stack));
    run.metadata = names::metadata(handle, &names::run(stack, &intent.nonce));
    let annotations = run.annotations_mut();
    annotations.insert(NONCE.to_owned(), intent.nonce.clone());
    if let Some(digest) = &intent.input_digest {
        annotations.insert(INPUTS.to_owned(), digest.clone());
    }
    run
}

/// Whether the operator started the Run. A nonce alone proves nothing, because it can be copied.
pub fn is_ours(run: &Run, memory: &Memory) -> bool {
    let nonce = nonce(run, memory.intent.as_ref());
    let mut tracked = memory.tracked.iter();
    tracked.any(|it| it.id == run.name_any() && it.started_by == Actor::Operator)
        || memory.intent.iter().any(|it| Some(&it.nonce) == nonce)
}

/// Why the Run cannot join the queue.
pub fn refusal(run: &Run, handle: &Handle<Stack>) -> Option<&'static str> {
    if run.is_preview() && !(run.spec.plan_only && run.spec.operation == Operation::Apply) {
        return Some("A Run of another ref must have planOnly, and the operation apply.");
    }
    let (name, status, memory) = (run.name_any(), &handle.status, handle.memory());
    let interrupted = status.interrupted.iter().map(|ended| &ended.job);
    let of_jobs = (status.job.iter().chain(interrupted)).map(|job| job.run.as_deref());
    let mut taken = [
        handle.annotation(APPROVE),
        handle.annotation(ACKNOWLEDGE),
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

/// A Run's nonce. The pending intent's nonce is ignored on a Run whose spec differs from the intent.
pub fn nonce<'a>(run: &'a Run, pending: Option<&Intent>) -> Option<&'a String> {
    let nonce = run.annotations().get(NONCE)?;
    let imitated =
        |intent: &Intent| intent.nonce == *nonce && run.spec != spec_for(intent, &run.spec.stack);
    (!pending.is_some_and(imitated)).then_some(nonce)
}

fn spec_for(intent: &Intent, stack: &str) -> RunSpec {
    RunSpec {
        stack: stack.to_owned(),
        operation: match intent.want.operation {
            runwarden_sdk::Operation::Destroy => Operation::Destroy,
            runwarden_sdk::Operation::Refresh => Operation::Refresh,
            _ => Operation::Apply,
        },
        plan_only: intent.want.plan_only,
        no_refresh: intent.mode == Some(Mode::NoRefresh),
        ..RunSpec::default()
    }
}

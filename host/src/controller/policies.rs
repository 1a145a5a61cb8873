//! Asks an object's policies on its behalf, and keeps copies of those that it names.

use std::sync::Arc;

use kube::ResourceExt;
use runwarden_policies::{ChangeWindow, DeletionProtection};
use runwarden_sdk::DeletionPolicy;

use super::compilers::blocking;
use super::fleet;
use super::loader::Loader;
use crate::api::{LifecycleStatus, Runnable};
use crate::cluster::{Error, Handle, artifacts};
use crate::lifecycle::driver::Decided;
use crate::lifecycle::{self, Condition, Context, Observation, Outcome, Reason, Subject};
use crate::lifecycle::{DetailsByRun, Needs, PolicyChain};
use crate::metrics::METRICS;
use crate::policy::{self, Chain, Source};

/// The condition that warns of a broken or missing policy before any step needs it.
pub const USABLE: &str = "PoliciesUsable";
/// The prefix of a policy's entry in `status.kept`.
const PURPOSE: &str = "policy/";
const COPY_KEY: &str = "policy";

/// Loads the policies that the object names and keeps a copy of each, because deleting a namespace
/// deletes its ConfigMaps first.
pub async fn keep_named<K: Runnable>(
    loader: &Arc<Loader>,
    handle: &mut Handle<K>,
) -> Result<(), Error> {
    let names = policy::named(handle.object().annotations()).into_iter();
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    loader.set_named(&handle.key, &names);
    if handle.object().deletion_policy() == DeletionPolicy::Retain {
        if handle.is_deleting() {
            return Ok(());
        }
        names.clear();
    }
    // If the current version cannot be copied, the copy of an earlier version must not be used instead.
    let (library, namespace) = (&loader.library, handle.key.namespace.clone());
    names.retain(|name| !library.is_unloaded(&namespace, name));
    let is_named = |rest: &str| names.iter().any(|it| rest.split('/').next() == Some(it));
    (handle.common().kept).retain(|purpose, _| purpose.strip_prefix(PURPOSE).is_none_or(is_named));
    for name in &names {
        let Some(copy) = library.copy(&namespace, name) else {
            continue;
        };
        let purpose = format!("{PURPOSE}{name}");
        let data = (COPY_KEY.into(), copy.source.to_vec());
        let kept = handle.keep(&purpose, [data].into()).await;
        if kept.as_ref().is_err_and(Error::is_lasting) {
            handle.common().kept.remove(&purpose);
        }
        kept?;
        // Otherwise the last copy may be the only one left. It is used only if it has the right digest.
        if let Some(artifact) = &copy.artifact {
            keep_artifact(handle, name, artifact).await?;
        }
    }
    Ok(())
}

/// Keeps a copy of a policy's artifact, in as many Secrets as that takes.
async fn keep_artifact<K: Runnable>(
    handle: &mut Handle<K>,
    name: &str,
    bytes: &[u8],
) -> Result<(), Error> {
    let mut purposes = artifact_purposes(name);
    for (part, purpose) in bytes.chunks(artifacts::PART).zip(&mut purposes) {
        let data = [(COPY_KEY.into(), part.to_vec())].into();
        handle.keep(&purpose, data).await?;
    }
    let kept = &mut handle.common().kept;
    while purposes.next().and_then(|it| kept.remove(&it)).is_some() {}
    Ok(())
}

/// What [`keep_artifact`] kept. It is empty if the policy has no artifact.
async fn recall_artifact<K: Runnable>(handle: &Handle<K>, name: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for purpose in artifact_purposes(name) {
        match handle.recall(&purpose).await? {
            Some(part) => bytes.extend(part.into_values().flatten()),
            None => break,
        }
    }
    Ok(bytes)
}

fn artifact_purposes(name: &str) -> impl Iterator<Item = String> {
    (0..u16::MAX).map(move |number| format!("{PURPOSE}{name}/artifact-{number}"))
}

/// How much of a plan the object's policies need.
pub async fn needs<K: Runnable>(
    loader: &Arc<Loader>,
    handle: &Handle<K>,
    subject: &Subject,
) -> Result<Needs, Error> {
    let copies = recall_named(loader, handle).await?;
    Ok(loader.library.chain(&subject.object, &copies).needs())
}

/// Runs the lifecycle with the object's policies, off the async threads, and drafts the status.
pub async fn decide<K: Runnable>(
    loader: &Arc<Loader>,
    handle: &mut Handle<K>,
    subject: Subject,
    mut seen: Observation,
    details: DetailsByRun,
    context: Context,
) -> Result<Decided, Error> {
    let copies = recall_named(loader, handle).await?;
    let (loader, memory) = (loader.clone(), handle.memory().clone());
    let (cluster, key) = (handle.cluster.clone(), handle.key.clone());
    let (now, span) = (context.now, tracing::Span::current());
    let (subject, seen, outcome, chain) = blocking(move || {
        let _entered = span.enter();
        let mut chain = loader.library.chain(&subject.object, &copies);
        chain.set_details(details);
        let outcome = fleet::decide((&cluster, &key), &mut seen, now, |seen| {
            lifecycle::decide(&subject, seen, memory.clone(), &mut chain, &context)
        });
        for receipt in chain.take_receipts() {
            METRICS.policy_asked(receipt.step, receipt.elapsed);
            tracing::debug!(?receipt, "asked a policy");
        }
        (subject, seen, outcome, chain)
    })
    .await;
    if let Some(delay) = chain.postponed() {
        tracing::debug!(?delay, "a policy is busy, so the reconcile is postponed");
        return Ok(Decided::PolicyBusy(delay));
    }
    let Some(outcome) = outcome else {
        return Ok(Decided::PolicyBusy(fleet::UNTIL_COUNTED));
    };

    let problems = problems(&subject, &outcome, &chain);
    match problems.first() {
        None => handle.common().clear_condition(USABLE),
        Some(first) => {
            let messages: Vec<_> = problems.iter().map(|it| it.message.as_str()).collect();
            let message = lifecycle::errors::printable(&messages.join(" "), 1000);
            (handle.common()).set_condition(USABLE, false, first.reason, &message, now);
        }
    }
    let status = handle.status.as_mut();
    status.conclude(&seen, &outcome, now);
    report_ways_out(status, &subject, &outcome, &chain);
    Ok(Decided::Outcome(Box::new(outcome)))
}

/// Stores what `explain` needs to know of the policy that keeps the object waiting. The record of
/// decisions would not do, because deleting a namespace deletes it first.
fn report_ways_out(
    status: &mut LifecycleStatus,
    subject: &Subject,
    outcome: &Outcome,
    chain: &Chain,
) {
    let policy = |reasons: &[Reason]| {
        (outcome.policy.as_deref()).filter(|_| reasons.contains(&outcome.condition.reason))
    };
    status.policy_namespace =
        policy(&[Reason::PolicyFault]).and_then(|name| chain.namespace_if_invalid(name));
    status.protecting_label = policy(&[Reason::PolicyHold])
        .and_then(|name| chain.builtin::<DeletionProtection>(name, DeletionProtection::NAME))
        .and_then(|protection| protection.protecting_label(&subject.object.labels));
    status.can_ignore_window = policy(&[Reason::AwaitingApproval, Reason::DeletionWaiting])
        .and_then(|name| chain.builtin::<ChangeWindow>(name, ChangeWindow::NAME))
        .is_some_and(|window| window.allows_override());
}

/// What is wrong with the object's policies, whether or not it blocks a step yet.
fn problems(subject: &Subject, outcome: &Outcome, chain: &Chain) -> Vec<Condition> {
    let unusable = chain.unusable().map(|(name, why)| {
        let message = format!("Policy {name} cannot be used: {why}.");
        Condition::stalled(Reason::PolicyFault, message)
    });
    let missing = outcome.memory.protections.condition(&subject.uid);
    let mistyped = lifecycle::mistyped_policies(&subject.object);
    missing
        .into_iter()
        .chain(mistyped)
        .chain(unusable)
        .collect()
}

/// Returns the kept copies of policies that the object names but that no longer exist. Each copy is
/// loaded, or has begun to load.
async fn recall_named<K: Runnable>(
    loader: &Arc<Loader>,
    handle: &Handle<K>,
) -> Result<Vec<Source>, Error> {
    let mut copies = Vec::new();
    for name in policy::named(handle.object().annotations()) {
        if !loader.library.contains(&handle.key.namespace, name) {
            let data = handle.recall(&format!("{PURPOSE}{name}")).await?;
            let copy = data.and_then(|data| Source::from_bytes(data.get(COPY_KEY)?).ok());
            // A promoted version was copied under its candidate's name.
            let name = name.to_owned();
            copies.extend(copy.map(|copy| Source { name, ..copy }));
        }
    }
    for copy in &copies {
        loader.restore(copy, recall_artifact(handle, &copy.name).await?.into());
    }
    Ok(copies)
}

//! One pass for one object: observe, decide, store the intent, act, store the result.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use runwarden_sdk::{DeletionPolicy, Object};

use super::controller::Shared;
use super::{announce, policies};
use crate::api::Managed;
use crate::backends::Backend;
use crate::cluster::{self, Cause, Error, Handle, decisions};
use crate::lifecycle::{Context, Effect, Failure, Observation, Reason, Standing, Subject};
use crate::metrics::METRICS;

/// `retain` needs nothing of the backend, so one that does not answer must not delay the release.
const PATIENCE_UNDER_RETAIN: Duration = Duration::from_secs(5);
/// An apply begins a while after its approval, and the backend tells when. Looking at once would
/// spend a request to see nothing new.
const AFTER_APPROVAL: Duration = Duration::from_secs(15);

/// What follows a pass that stored its status.
pub enum Next {
    /// The next pass has been asked for, if one is needed.
    Scheduled,
    /// Status reports this error, and the pass should be tried again.
    Hindered(Error),
    /// The object is no longer ours.
    Released,
}

pub async fn pass<B: Backend>(
    backend: &B,
    shared: &Shared,
    handle: &mut Handle<B::Object>,
) -> Result<Next, Error> {
    handle.add_finalizer().await?;
    // Before anything is asked, so that a policy which changes during the pass brings another.
    shared.policies.set_asking(&handle.key, true);
    let before = handle.common().clone();
    let context = Context {
        now: cluster::now(),
        nonce: nonce(),
        bounds: shared.bounds,
    };

    let (seen, sight, hindrance) = match observe(backend, shared, handle).await {
        Ok((seen, sight)) => (seen, sight, None),
        Err(Error::Stale) => return Err(Error::Stale),
        Err(error) => (
            Observation::unknown(error.standing()),
            B::Sight::default(),
            Some(error),
        ),
    };
    let subject = subject(handle).await?;
    let deleting_since = subject.deleting_since;
    let decided =
        policies::decide(&shared.policies, handle, subject, seen, context.clone()).await?;
    let Some((seen, outcome)) = decided else {
        handle.save().await?;
        announce::changes(handle, &before).await;
        return Ok(Next::Scheduled);
    };
    handle.common().conclude(&seen, &outcome, context.now);
    backend.report(handle, &sight);
    METRICS.stands(&handle.key, &outcome.standing, deleting_since);

    let releasing = matches!(outcome.effect, Some(Effect::Release { .. }));
    match if outcome.effect.is_some() {
        handle.fence().await
    } else {
        handle.save().await
    } {
        // Removing the finalizer has a fence of its own.
        Err(Error::OutdatedCrd) if releasing => {}
        stored => stored?,
    }
    announce::decisions(handle, &outcome).await;

    if let Some(effect) = &outcome.effect {
        let result = backend.act(handle, &sight, effect).await;
        announce::effect(handle, effect, &outcome, &result).await;
        if releasing && result.is_ok() {
            return release(handle).await;
        }
        record(handle, effect, result).await?;
    } else if let Some(at) = outcome.wake {
        handle.wake_after(until(at));
    }
    announce::changes(handle, &before).await;
    let names_policies = !crate::policy::named(handle.object().annotations()).is_empty();
    let warned = handle.common().condition(policies::USABLE).is_some();
    shared.policies.set_asking(
        &handle.key,
        outcome.wake.is_some() || names_policies || warned || outcome.effect.is_some(),
    );
    Ok(hindrance.map_or(Next::Scheduled, Next::Hindered))
}

async fn observe<B: Backend>(
    backend: &B,
    shared: &Shared,
    handle: &mut Handle<B::Object>,
) -> Result<(Observation, B::Sight), Error> {
    let unkept = policies::keep_named(&shared.policies, handle).await.err();
    let retaining =
        handle.is_deleting() && handle.object().deletion_policy() == DeletionPolicy::Retain;
    let observing = backend.observe(handle);
    let (mut seen, sight) = if retaining {
        tokio::time::timeout(PATIENCE_UNDER_RETAIN, observing)
            .await
            .unwrap_or_else(|_| {
                let silent = Standing::reconciling(
                    Reason::BackendBusy,
                    "The backend did not answer in time.",
                );
                Ok((Observation::unknown(silent), B::Sight::default()))
            })?
    } else {
        observing.await?
    };
    seen.degraded = seen.degraded.or(unkept.map(|error| error.standing()));
    Ok((seen, sight))
}

async fn subject<K: Managed>(handle: &Handle<K>) -> Result<Subject, Error> {
    let (stored, metadata) = (handle.object(), handle.object().meta());
    let mut object = Object::default();
    object.kind = K::KIND;
    object.engine = stored.engine();
    object.namespace = handle.key.namespace.to_string();
    object.name = handle.key.name.to_string();
    object.labels = stored.labels().clone();
    object.annotations = stored.annotations().clone();
    object.namespace_labels = handle.namespace_labels().await;
    object.deletion_policy = stored.deletion_policy();
    object.apply_method = stored.apply_method();
    // The lifecycle fills in the true age. Binding comes first, and uses kept policies only in a deletion.
    object.deleting_seconds = handle.is_deleting().then_some(0);

    let may_destroy = handle.is_deleting() && object.deletion_policy != DeletionPolicy::Retain;
    Ok(Subject {
        uid: handle.uid().to_owned(),
        object,
        created_at: metadata
            .creation_timestamp
            .as_ref()
            .map(|time| cluster::timestamp(time.0))
            .unwrap_or_default(),
        deleting_since: metadata
            .deletion_timestamp
            .as_ref()
            .map(|time| cluster::timestamp(time.0)),
        crd_deleting: may_destroy && crd_is_deleting(handle).await?,
    })
}

/// Read afresh: a watch could tell of the object's deletion before it told of the CRD's.
async fn crd_is_deleting<K: Managed>(handle: &Handle<K>) -> Result<bool, Error> {
    let name = format!("{}.{}", K::plural(&()), K::group(&()));
    let crds = Api::<CustomResourceDefinition>::all(handle.cluster.client.clone());
    let crd = crds
        .get_metadata(&name)
        .await
        .map_err(Error::attempting(format!(
            "check that the CRD {name} is not being deleted"
        )))?;
    Ok(crd.metadata.deletion_timestamp.is_some())
}

async fn record<K: Managed>(
    handle: &mut Handle<K>,
    effect: &Effect,
    result: Result<(), Failure>,
) -> Result<(), Error> {
    match (effect, &result) {
        (Effect::Approve { .. }, Ok(())) => handle.wake_after(AFTER_APPROVAL),
        _ => handle.cluster.queue.wake(&handle.key, Cause::Progress),
    }
    handle.common().lifecycle.record(effect, result);
    handle.save_result().await
}

async fn release<K: Managed>(handle: &mut Handle<K>) -> Result<Next, Error> {
    // Nothing else would remove the record, so only a lasting refusal may leave it behind.
    match decisions::delete(handle).await {
        Err(error) if error.is_lasting() => {
            tracing::warn!(%error, "the record of decisions stays behind");
        }
        deleted => deleted?,
    }
    handle.remove_finalizer().await?;
    Ok(Next::Released)
}

/// The time from now to the start of that second.
fn until(at: runwarden_sdk::time::Timestamp) -> Duration {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    Duration::from_secs(at.unix()).saturating_sub(now)
}

fn nonce() -> String {
    // Without the system's randomness a nonce is still unique, which is all that safety needs.
    let random = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
    format!("{random:016x}")
}

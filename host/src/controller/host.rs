//! The operator's side of the driver: a real object, its executor and its live policies.

use std::time::Duration;

use kube::ResourceExt;
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{DeletionPolicy, Object, Phase};

use super::details::{Opened, Wanted};
use super::fleet::Reservation;
use super::{Executor, Reconciled, Shared, events, policies};
use crate::api::Runnable;
use crate::cluster::{self, Cause, Error, Handle, decisions};
use crate::lifecycle::driver::{self, Decided, Host, Requeue};
use crate::lifecycle::{
    Condition, Context, Effect, Failure, Needs, Observation, ObservedRun, Outcome, Reason, Subject,
};
use crate::metrics::METRICS;

/// `retain` needs nothing of the executor, so a server that does not answer must not delay the release.
const TIMEOUT_UNDER_RETAIN: Duration = Duration::from_secs(5);

/// How soon a large plan is tried again, when others are being reviewed.
const AFTER_LARGE_REVIEW: Duration = Duration::from_secs(3);

struct ClusterHost<'a, E: Executor> {
    executor: &'a E,
    shared: &'a Shared,
    handle: &'a mut Handle<E::Object>,
    cache: &'a mut E::Cache,
    observed: E::Observed,
    /// The time when the reconcile began. A request's deadline counts from it.
    now: Timestamp,
    /// Whether a change to any policy could change the outcome.
    is_asking: bool,
}

/// Reconciles an object that has runs. This is the whole of such a kind's [`super::Reconciler::reconcile`].
pub async fn run_lifecycle<E: Executor>(
    executor: &E,
    shared: &Shared,
    handle: &mut Handle<E::Object>,
    cache: &mut E::Cache,
) -> Result<Reconciled, Error> {
    // Set before any policy is asked, so that a policy which changes meanwhile requeues the object.
    shared.policies.set_asking(&handle.key, true);
    let before = handle.status.as_ref().clone();
    let reservation = Reservation::of(handle);
    let mut host = ClusterHost {
        executor,
        shared,
        handle,
        cache,
        observed: E::Observed::default(),
        now: cluster::now(),
        is_asking: true,
    };
    let reconciled = driver::reconcile(&mut host).await;
    reservation.settle(host.handle);
    let reconciled = reconciled?;
    if !matches!(reconciled, Reconciled::Released) {
        events::lifecycle_changes(host.handle, &before).await;
        shared.policies.set_asking(&host.handle.key, host.is_asking);
    }
    Ok(reconciled)
}

impl<E: Executor> Host for ClusterHost<'_, E> {
    type Error = Error;

    async fn observe(&mut self) -> Result<Observation, Error> {
        let (executor, handle, cache) = (self.executor, &mut *self.handle, &mut *self.cache);
        let unkept = policies::keep_named(&self.shared.policies, handle).await;
        let timeout = match handle.object().deletion_policy() {
            DeletionPolicy::Retain if handle.is_deleting() => TIMEOUT_UNDER_RETAIN,
            _ => Duration::MAX,
        };
        let observing = async {
            let mut observed = executor.sync(handle, cache).await?;
            let seen = executor.observe(handle, cache, &mut observed).await?;
            self.observed = observed;
            Ok(seen)
        };
        let mut seen = (tokio::time::timeout(timeout, observing).await).unwrap_or_else(|_| {
            let silent =
                Condition::reconciling(Reason::BackendBusy, "The server did not answer in time.");
            Ok(Observation::unknown(silent))
        })?;
        seen.degraded = seen
            .degraded
            .or(unkept.err().map(|error| error.condition()));
        Ok(seen)
    }

    async fn decide(&mut self, mut seen: Observation) -> Result<Decided, Error> {
        let context = Context {
            now: self.now,
            nonce: nonce(),
            bounds: self.shared.bounds,
        };
        let subject = subject(self.handle).await?;
        if decisions::lacks_last(self.handle).await {
            self.handle.memory_mut().forget_decisions();
        }
        self.add_approvals(&mut seen).await?;
        let (shared, mut opened) = (self.shared, Opened::default());
        let wanted = self.wanted_details(&subject, &seen).await?;
        if wanted.iter().all(|(it, _)| it.plan_only) {
            shared.details.forget(&subject.uid);
        }
        for (wanted, run) in wanted {
            let (handle, cache, with_plan) = (&*self.handle, &mut *self.cache, wanted.with_plan);
            let read = (self.executor).plan_details(handle, cache, &self.observed, run, with_plan);
            let open = shared.details.open(wanted, read, &mut opened);
            if open.await.is_none() {
                return Ok(Decided::PolicyBusy(AFTER_LARGE_REVIEW));
            }
        }
        let (loader, details) = (&shared.policies, opened.details.clone());
        policies::decide(loader, self.handle, subject, seen, details, context).await
    }

    async fn store(&mut self, outcome: Option<&Outcome>) -> Result<(), Error> {
        let handle = &mut *self.handle;
        let Some(outcome) = outcome else {
            return handle.save().await;
        };
        self.executor.report(handle, &self.observed);
        METRICS.set_condition(&handle.key, &outcome.condition, handle.deleting_since());
        match &outcome.effect {
            None => handle.save().await?,
            Some(effect) => match handle.save_as_precondition().await {
                // Removing the finalizer has a precondition of its own.
                Err(Error::OutdatedCrd(_)) if matches!(effect, Effect::Release { .. }) => {}
                stored => stored?,
            },
        }
        let is_last = matches!(outcome.effect, Some(Effect::Release { .. }));
        let archive = &self.shared.archive;
        archive.keep(handle, &outcome.decisions, is_last).await;
        events::decisions(handle, outcome).await;
        self.is_asking = outcome.requeue_at.is_some()
            || outcome.effect.is_some()
            || !crate::policy::named(handle.object().annotations()).is_empty()
            || handle.common().condition(policies::USABLE).is_some();
        Ok(())
    }

    async fn act(&mut self, effect: &Effect, outcome: &Outcome) -> Result<(), Failure> {
        let (executor, observed) = (self.executor, &self.observed);
        let result = match effect {
            Effect::Expire => expire(self.handle).await,
            _ => (executor.act(self.handle, self.cache, observed, effect)).await,
        };
        events::effect(self.handle, effect, outcome, &result).await;
        result
    }

    async fn record(&mut self, effect: &Effect, result: Result<(), Failure>) -> Result<(), Error> {
        self.handle.memory_mut().record(effect, result);
        self.handle.save_result().await
    }

    async fn release(&mut self) -> Result<(), Error> {
        // Nothing else would delete the record, so only a lasting refusal may leave it behind.
        match decisions::delete(self.handle).await {
            Err(error) if error.is_lasting() => {
                tracing::warn!(%error, "the record of decisions stays behind");
            }
            deleted => deleted?,
        }
        self.shared.approvals.delete_all(self.handle).await;
        self.handle.remove_finalizer().await
    }

    fn requeue(&mut self, when: Requeue) {
        let handle = &self.handle;
        match when {
            Requeue::Now => handle.cluster.queue.requeue(&handle.key, Cause::Progress),
            Requeue::After(delay) => handle.requeue_after(delay),
            Requeue::At(at) => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
                handle.requeue_after(Duration::from_secs(at.unix()).saturating_sub(now));
            }
        }
    }
}

impl<E: Executor> ClusterHost<'_, E> {
    async fn add_approvals(&self, seen: &mut Observation) -> Result<(), Error> {
        let (approvals, handle) = (&self.shared.approvals, &*self.handle);
        if seen.is_known() {
            let tracked = handle.memory().tracked.iter().map(|run| &run.id);
            let runs = (seen.runs.iter().map(|run| &run.id)).chain(tracked);
            (approvals.prune(handle, &Vec::from_iter(runs.map(String::as_str)))).await;
        }
        let head = seen.head.as_ref().and_then(|id| seen.run(id));
        if let Some(head) = head.filter(|run| run.phase == Phase::AwaitingConfirmation) {
            seen.approvals = approvals.read(handle, &head.id).await?;
        }
        Ok(())
    }

    /// The details that policies need of the plans under review, each with its run.
    async fn wanted_details<'s>(
        &self,
        subject: &Subject,
        seen: &'s Observation,
    ) -> Result<Vec<(Wanted, &'s ObservedRun)>, Error> {
        let head = seen.head.as_ref().and_then(|id| seen.run(id));
        let plan_only = seen.ended_plan_only.as_ref().and_then(|it| it.planned());
        let plans = Vec::from_iter(head.zip(seen.plan.as_ref()).into_iter().chain(plan_only));
        if plans.is_empty() {
            return Ok(Vec::new());
        }
        let needs = policies::needs(&self.shared.policies, &*self.handle, subject).await?;
        let plans = plans.into_iter().filter(|_| needs != Needs::Summary);
        Ok(Vec::from_iter(plans.map(|(run, plan)| {
            let wanted = Wanted {
                owner: subject.uid.clone(),
                plan_only: run.plan_only,
                plan: (run.id.clone(), plan.digest.clone()),
                with_plan: needs == Needs::MaskedPlan,
            };
            (wanted, run)
        })))
    }
}

async fn subject<K: Runnable>(handle: &Handle<K>) -> Result<Subject, Error> {
    let (stored, metadata) = (handle.object(), handle.object().meta());
    let mut object = Object::default();
    object.kind = K::POLICY_KIND;
    object.engine = stored.engine();
    object.namespace = handle.key.namespace.to_string();
    object.name = handle.key.name.to_string();
    object.labels = stored.labels().clone();
    object.annotations = stored.annotations().clone();
    object.namespace_labels = handle.namespace_labels().await;
    object.deletion_policy = stored.deletion_policy();
    object.apply_method = stored.apply_method();
    object.allow_expiry = stored.allows_expiry();
    // The lifecycle fills in the real age later. Policy binding runs before that, and must know of
    // a deletion, because it uses kept copies of policies only then.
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
        deleting_since: handle.deleting_since(),
        crd_deleting: may_destroy && handle.crd_is_deleting().await?,
    })
}

async fn expire<K: Runnable>(handle: &mut Handle<K>) -> Result<(), Failure> {
    handle
        .delete()
        .await
        .map_err(|error| match error.is_lasting() {
            true => Failure::Refused(error.to_string()),
            false => Failure::Busy(error.to_string()),
        })
}

fn nonce() -> String {
    // Without the system's randomness a nonce is still unique, which is all that safety needs.
    let random = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
    format!("{random:016x}")
}

//! Deletes old reports and Jobs when a ResourceQuota refuses something that a run needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use runwarden_sdk::Phase;

use crate::api::run::Run;
use crate::api::stack::Stack;
use crate::cluster::{Error, Handle, OWNER_UID, Severity};
use crate::kinds::stack::names;
use crate::kinds::stack::requests::{Namespaced, delete, listed};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// A quota counts a deletion only a moment later.
const AFTER_PRUNING: Duration = Duration::from_secs(2);
const WHILE_FULL: Duration = Duration::from_secs(15);

/// After a refusal: until when no Job is created, and the condition to report until then.
#[derive(Default)]
pub struct Quota(Option<(Instant, Condition)>);

/// Whether a ResourceQuota refused the request over a kind of object that history takes up.
pub fn is_quota_exceeded(error: &Error) -> bool {
    let text = error.to_string();
    let (_, limited) = text.split_once("exceeded quota").unwrap_or_default();
    let is_history = limited.contains("secrets=") || limited.contains("jobs.batch=");
    matches!(error, Error::Request { .. }) && is_history
}

impl Quota {
    /// Fails if a quota has just refused the Stack something.
    pub fn check(&self, handle: &Handle<Stack>) -> Result<(), Condition> {
        if let Some((until, why)) = &self.0
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            handle.requeue_after(left);
            return Err(why.clone());
        }
        Ok(())
    }

    /// Holds the Stack's Jobs back for a while, after a refusal that deleting history cannot end.
    pub fn pause(&mut self, handle: &Handle<Stack>, refusal: &Error) -> Condition {
        self.hold(handle, WHILE_FULL, refusal.condition())
    }

    /// Deletes the older half of the whole namespace's history, since any Stack may have filled the quota.
    pub async fn make_room(
        &mut self,
        handle: &Handle<Stack>,
        refusal: &Error,
    ) -> Result<Condition, Error> {
        if let Err(why) = self.check(handle) {
            return Ok(why);
        }
        let (pruned, refusal) = (prune(handle).await?, printable(&refusal.to_string(), 400));
        let (pause, why) = if pruned == 0 {
            let message = format!(
                "There is no history left to delete, and a quota is full: {refusal}. Raise the quota."
            );
            let why = Condition::stalled(Reason::RunnerBlocked, message);
            (WHILE_FULL, why)
        } else {
            let message = format!(
                "Deleted the logs and plans of {pruned} finished Jobs, because a quota is full."
            );
            (handle.event(Severity::Warning, "HistoryPruned", &message)).await;
            let why = Condition::reconciling(Reason::RunInProgress, message);
            (AFTER_PRUNING, why)
        };
        Ok(self.hold(handle, pause, why))
    }

    fn hold(&mut self, handle: &Handle<Stack>, pause: Duration, why: Condition) -> Condition {
        self.0 = Some((Instant::now() + pause, why.clone()));
        handle.requeue_after(pause);
        why
    }
}

/// Returns how many Jobs were deleted, each with its report.
async fn prune(handle: &Handle<Stack>) -> Result<usize, Error> {
    let (cluster, namespace) = (&handle.cluster, &handle.key.namespace);
    let ours = ListParams::default().labels(OWNER_UID);
    let mut all = listed(cluster.api::<Run>(namespace).list(&ours).await)?;
    all.sort_by_key(|run| (run.creation_timestamp(), run.number()));
    let (secret_api, job_api) = (cluster.api(namespace), cluster.api(namespace));
    let reports = names_by_job::<Secret>(&secret_api).await?;
    let jobs = names_by_job::<Job>(&job_api).await?;
    let exists = |job: &String| reports.contains_key(job) || jobs.contains_key(job);
    let (spare, background) = (spare(&all, exists), DeleteParams::background());
    let pruned = &spare[..spare.len().div_ceil(2).max(spare.len().min(4))];
    for job in pruned {
        for name in jobs.get(job).into_iter().flatten() {
            delete(&job_api, name, &background).await?;
        }
        for name in reports.get(job).into_iter().flatten() {
            delete(&secret_api, name, &background).await?;
        }
    }
    Ok(pruned.len())
}

/// The names of a kind's objects, by the Job that each was created for.
async fn names_by_job<K: Namespaced>(api: &Api<K>) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let ours = ListParams::default().labels(&format!("{OWNER_UID},{}", names::JOB));
    let mut made = BTreeMap::<_, Vec<_>>::new();
    for object in listed(api.list_metadata(&ours).await)? {
        if let Some(job) = object.labels().get(names::JOB) {
            made.entry(job.clone()).or_default().push(object.name_any());
        }
    }
    Ok(made)
}

/// The Jobs that may be deleted, oldest first. The Jobs of each Stack's last success are listed only
/// if there is no other, because that Stack's outputs would have to be read again.
fn spare(oldest_first: &[Run], exists: impl Fn(&String) -> bool) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let (mut history, mut latest) = (Vec::new(), Vec::new());
    for run in oldest_first.iter().rev() {
        let status = run.status.as_ref();
        let Some(status) = status.filter(|it| it.phase.has_ended() && !it.state_unsaved) else {
            continue;
        };
        let is_latest = status.phase == Phase::Succeeded
            && !run.spec.plan_only
            && seen.insert(&status.stack_uid);
        let jobs = run.jobs().rev().map(|job| job.name.clone()).filter(&exists);
        (if is_latest { &mut latest } else { &mut history }).extend(jobs);
    }
    let mut spare = if history.is_empty() { latest } else { history };
    spare.reverse();
    spare
}

//! History gives way to work: when a ResourceQuota refuses something, old reports and Jobs go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use runwarden_sdk::Phase;

use super::home::Site;
use super::requests::{Namespaced, delete, listed};
use super::{Pass, names, runs};
use crate::api::run::Run;
use crate::cluster::{Error, OWNER_UID, Severity};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// A quota counts a deletion a moment after it.
const AFTER_PRUNING: Duration = Duration::from_secs(2);
const WHILE_FULL: Duration = Duration::from_secs(15);

/// Whether a ResourceQuota refused the request, for want of room that history takes up.
pub fn is_exceeded(error: &Error) -> bool {
    let text = error.to_string();
    let limited = text
        .split_once("exceeded quota")
        .map(|(_, rest)| rest)
        .unwrap_or_default();
    let is_history = ["secrets=", "jobs.batch="]
        .iter()
        .any(|kind| limited.contains(kind));
    matches!(error, Error::Request { .. }) && is_history
}

impl Pass<'_> {
    /// How the Stack stands if a quota has just refused it something.
    pub(super) fn waits_for_quota(&self) -> Option<Condition> {
        let (until, why) = self.memo.quota.as_ref()?;
        self.handle
            .requeue_after(until.checked_duration_since(Instant::now())?);
        Some(why.clone())
    }

    /// Deletes the older half of the namespace's history. Any Stack's may have filled the quota.
    pub(super) async fn give_way(&mut self, refusal: &Error) -> Result<Condition, Error> {
        if let Some(why) = self.waits_for_quota() {
            return Ok(why);
        }
        let ours = ListParams::default().labels(OWNER_UID);
        let mut all = listed(self.api::<Run>(Site::Own).list(&ours).await)?;
        all.sort_by_key(|run| {
            (
                run.creation_timestamp(),
                run.status.as_ref().map(|it| it.number),
            )
        });
        let reports = self.made_for_jobs::<Secret>().await?;
        let jobs = self.made_for_jobs::<Job>().await?;
        let spare = spare(&all, |job| {
            reports.contains_key(job) || jobs.contains_key(job)
        });
        let pruned = &spare[..spare.len().div_ceil(2).max(spare.len().min(4))];
        for job in pruned {
            self.remove::<Job>(jobs.get(job)).await?;
            self.remove::<Secret>(reports.get(job)).await?;
        }

        let refusal = printable(&refusal.to_string(), 400);
        let (pause, why) = if pruned.is_empty() {
            let message = format!(
                "There is no history left to delete, and a quota is full: {refusal}. Raise the quota."
            );
            (
                WHILE_FULL,
                Condition::stalled(Reason::RunnerBlocked, message),
            )
        } else {
            let message = format!(
                "Deleted the logs and plans of {} finished Jobs, because a quota is full.",
                pruned.len()
            );
            self.handle
                .event(Severity::Warning, "HistoryPruned", &message)
                .await;
            (
                AFTER_PRUNING,
                Condition::reconciling(Reason::RunInProgress, message),
            )
        };
        self.memo.quota = Some((Instant::now() + pause, why.clone()));
        self.handle.requeue_after(pause);
        Ok(why)
    }

    /// The names of this kind's objects, by the Job that each was made for.
    async fn made_for_jobs<K: Namespaced>(&self) -> Result<BTreeMap<String, Vec<String>>, Error> {
        let ours = ListParams::default().labels(&format!("{OWNER_UID},{}", names::JOB));
        let mut made = BTreeMap::<_, Vec<_>>::new();
        for object in listed(self.api::<K>(Site::Own).list_metadata(&ours).await)? {
            if let Some(job) = object.labels().get(names::JOB) {
                made.entry(job.clone()).or_default().push(object.name_any());
            }
        }
        Ok(made)
    }

    async fn remove<K: Namespaced>(&self, names: Option<&Vec<String>>) -> Result<(), Error> {
        for name in names.into_iter().flatten() {
            delete(&self.api::<K>(Site::Own), name, &DeleteParams::background()).await?;
        }
        Ok(())
    }
}

/// The Jobs that can go, oldest first. Those of each Stack's last success go only if no other can:
/// its outputs would have to be read again.
fn spare(oldest_first: &[Run], exists: impl Fn(&String) -> bool) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let (mut history, mut latest) = (Vec::new(), Vec::new());
    for run in oldest_first.iter().rev() {
        let Some(status) = run
            .status
            .as_ref()
            .filter(|it| it.phase.has_ended() && !it.state_unsaved)
        else {
            continue;
        };
        let is_latest = status.phase == Phase::Succeeded
            && !run.spec.plan_only
            && seen.insert(&status.stack_uid);
        let jobs = runs::jobs(run)
            .rev()
            .map(|job| job.name.clone())
            .filter(&exists);
        (if is_latest { &mut latest } else { &mut history }).extend(jobs);
    }
    let mut spare = if history.is_empty() { latest } else { history };
    spare.reverse();
    spare
}

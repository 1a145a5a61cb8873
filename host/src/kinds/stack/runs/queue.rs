//! Reads a Stack's Runs, numbers the new ones, and writes their status.

use std::ops::Deref;

use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use runwarden_sdk::{DeletionPolicy, ErrorClass, Phase, RunError};
use serde_json::json;

use super::admission;
use crate::api::Runnable;
use crate::api::run::{Operation, PULL_REQUEST, Run, RunStatus};
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{self, Error, Handle, OWNER_UID, get};
use crate::kinds::stack::names;
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::requests::{conditional, delete, listed};
use crate::lifecycle::annotations::{CANCEL, DISCARD};
use crate::lifecycle::errors;

/// The number of a Run that was refused, and so is in no queue.
const REFUSED: i64 = 0;

/// A Stack's Runs, oldest first.
#[derive(Clone, Default)]
pub struct RunQueue {
    runs: Vec<Run>,
    /// Whether a second Stack waits for the state. A deletion then starts no destroy.
    pub has_successor: bool,
}

impl RunQueue {
    /// Lists the Runs from the API server, never from a cache, so a missing Run is really gone.
    pub async fn read(handle: &Handle<Stack>, namespaces: &Namespaces) -> Result<Self, Error> {
        let ours = ListParams::default().labels(&format!("{OWNER_UID}={}", handle.uid()));
        let mut queue = Self::default();
        for namespace in namespaces.all() {
            if namespace == namespaces.own || namespaces.teardown {
                let api = handle.cluster.api::<Run>(namespace);
                queue.runs.extend(listed(api.list(&ours).await)?);
            }
        }
        queue.runs.retain(|run| run.spec.stack == *handle.key.name);
        queue.arrange();
        Ok(queue)
    }

    /// Labels the Runs with these names as the Stack's. Then numbers or refuses each new Run.
    pub async fn admit(&mut self, handle: &Handle<Stack>, new: Vec<String>) -> Result<(), Error> {
        for name in new {
            self.runs.extend(label(handle, &name).await?);
        }
        self.arrange();
        let (status, tracked) = (&handle.status, handle.memory().tracked.as_ref());
        let interrupted = status.interrupted.iter().map(|ended| &ended.job);
        let mut last = (self.iter().filter_map(Run::number))
            .chain(status.job.iter().chain(interrupted).map(|job| job.number))
            .chain(tracked.and_then(|run| run.order.try_into().ok()))
            .fold(0, i64::max);
        for index in 0..self.len() {
            if self[index].status.is_some() {
                continue;
            }
            let refusal = admission::refusal(&self[index], handle);
            let admit = |status: &mut RunStatus| {
                status.stack_uid = handle.uid().to_owned();
                if let Some(why) = refusal {
                    let error = errors::of_class(ErrorClass::Denied, Some(why.to_owned()));
                    status.number = REFUSED;
                    return fail(status, Phase::Failed, &error);
                }
                last += 1;
                (status.number, status.phase) = (last, Phase::Queued);
            };
            self.update(handle, index, admit).await?;
        }
        self.arrange();
        Ok(())
    }

    /// Changes a Run's status. Nothing is written if nothing changes.
    pub async fn update(
        &mut self,
        handle: &Handle<Stack>,
        index: usize,
        change: impl FnOnce(&mut RunStatus),
    ) -> Result<(), Error> {
        let mut run = self[index].clone();
        let (before, status) = (run.phase(), run.status.get_or_insert_default());
        change(status);
        if status.phase != before {
            status.phase_since = Some(cluster::now().to_string());
        }
        if run.status != self[index].status {
            let (api, name) = (handle.cluster.api(run.namespace_name()), run.name_any());
            let params = PostParams::default();
            let written = api.replace_status(&name, &params, &run).await;
            self.runs[index] = conditional(written, format!("write the status of Run {name}"))?;
        }
        Ok(())
    }

    /// Ends a Run that has no Job running, in a phase that needs no message.
    pub async fn end(
        &mut self,
        handle: &Handle<Stack>,
        index: usize,
        phase: Phase,
    ) -> Result<(), Error> {
        let change = |status: &mut RunStatus| (status.phase, status.message) = (phase, None);
        self.update(handle, index, change).await
    }

    /// Deletes the finished Runs beyond the newest `limit`, except those that are still needed.
    pub async fn delete_expired(
        &mut self,
        handle: &Handle<Stack>,
        limit: usize,
    ) -> Result<(), Error> {
        let memory = handle.memory();
        // The lifecycle must see the pending intent's Run before that Run is deleted.
        if memory.intent.is_some() {
            return Ok(());
        }
        let applied = self.last_with(|status| status.apply.is_some());
        let unsaved = self.last_with(|status| status.state_unsaved);
        let needed = [self.last_success(), self.last_applied(), applied, unsaved];
        let needed: Vec<_> = (needed.into_iter().flatten().map(ResourceExt::name_any))
            .chain(memory.tracked.iter().map(|run| run.id.clone()))
            .chain(memory.unreviewed.iter().cloned())
            .collect();
        // Previews have a limit of their own, and that of a pull request stays while it is open.
        let has_pull_requests = handle.object().spec.pull_requests().is_some();
        let is_kept = |run: &Run| has_pull_requests && run.labels().contains_key(PULL_REQUEST);
        let expired = [false, true].into_iter().flat_map(|is_preview| {
            let finished = self.iter().rev().filter(|run| run.phase().has_ended());
            let alike = finished.filter(move |run| run.is_preview() == is_preview && !is_kept(run));
            alike.skip(limit).map(ResourceExt::name_any)
        });
        for name in Vec::from_iter(expired.filter(|name| !needed.contains(name))) {
            if let Some(run) = self.find(&name).map(|index| self.runs.remove(index)) {
                let api = handle.cluster.api::<Run>(run.namespace_name());
                delete(&api, &name, &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    /// The index of the Run with this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.iter().position(|run| run.name_any() == name)
    }

    /// Whether the Run with this name still exists and is not being cancelled.
    pub fn wants_job(&self, name: &str) -> bool {
        (self.find(name)).is_some_and(|index| !self[index].status.iter().any(|it| it.cancelling))
    }

    /// The index of the Run that waits for this Job's result.
    pub fn waiting_for(&self, job: &ActiveJob) -> Option<usize> {
        self.find(job.run.as_ref()?).filter(|index| {
            let last = self[*index].jobs().next_back();
            self[*index].phase().is_executing() && last.is_some_and(|last| last.name == job.name)
        })
    }

    /// The executing Run, or else the first that could change anything, or else the first. It is
    /// never a preview.
    pub fn head(&self) -> Option<&Run> {
        let unfinished = (self.iter()).filter(|run| !run.phase().has_ended() && !run.is_preview());
        unfinished.min_by_key(|run| (!run.phase().is_executing(), run.spec.plan_only))
    }

    /// The Run that gets the next Job. A plan-only Run overtakes a plan that awaits approval, and
    /// previews go last.
    pub fn next(&self, handle: &Handle<Stack>) -> Option<usize> {
        let first = (self.iter()).position(|run| !run.phase().has_ended() && !run.spec.plan_only);
        let ready = self.iter().enumerate().filter(|(index, run)| {
            run.phase() == Phase::Queued
                && (run.spec.plan_only || first == Some(*index))
                && (run.is_preview() || !self.is_held_back(handle, run))
        });
        ready.min_by_key(|(_, run)| run.is_preview()).map(|it| it.0)
    }

    /// The newest Run that left the state matching its code.
    pub fn last_success(&self) -> Option<&Run> {
        (self.iter()).rfind(|run| run.phase() == Phase::Succeeded && !run.spec.plan_only)
    }

    /// The newest Run whose inputs have been applied, or are about to be.
    pub fn last_applied(&self) -> Option<&Run> {
        (self.iter())
            .rfind(|run| run.is_apply() && (run.is_approved() || run.phase() == Phase::Succeeded))
    }

    /// The newest Run whose status passes the test.
    pub fn last_with(&self, test: impl Fn(&RunStatus) -> bool) -> Option<&Run> {
        (self.iter()).rfind(|run| run.status.as_ref().is_some_and(&test))
    }

    /// Whether the lifecycle is about to end or hold the Run. Its Job must not start first.
    fn is_held_back(&self, handle: &Handle<Stack>, run: &Run) -> bool {
        let (policy, name) = (handle.object().deletion_policy(), run.name_any());
        let is_named = |key: &&str| handle.annotation(key) == Some(&name);
        let destroys = run.spec.operation == Operation::Destroy;
        let is_ours = admission::is_ours(run, handle.memory());
        [CANCEL, DISCARD].iter().any(is_named)
            || (handle.is_deleting() && policy == DeletionPolicy::Retain)
            || (destroys && handle.is_deleting() && self.has_successor)
            || (destroys && is_ours && policy != DeletionPolicy::Destroy)
    }

    /// Drops the refused Runs and sorts the others. Runs that have no number yet go last.
    fn arrange(&mut self) {
        self.runs.retain(|run| run.number() != Some(REFUSED));
        self.runs.sort_by_cached_key(|run| {
            let created = run.creation_timestamp().map(|time| time.0);
            (run.number().unwrap_or(i64::MAX), created, run.name_any())
        });
    }
}

impl Deref for RunQueue {
    type Target = [Run];

    fn deref(&self) -> &[Run] {
        &self.runs
    }
}

/// Ends a Run with an error.
pub fn fail(status: &mut RunStatus, phase: Phase, error: &RunError) {
    let text = errors::strip_escapes(error.text.as_deref().unwrap_or_default());
    status.phase = phase;
    status.error_class = Some(error.class);
    // The Pod that wrote the text may have ignored the limit on its length.
    status.message = errors::of_class(error.class, Some(text)).text;
}

/// Labels a person's Run as the Stack's. Returns `None` if the Run is gone or already has an owner.
async fn label(handle: &Handle<Stack>, name: &str) -> Result<Option<Run>, Error> {
    let api = handle.cluster.api::<Run>(&handle.key.namespace);
    let is_new =
        |run: &Run| run.spec.stack == *handle.key.name && !run.labels().contains_key(OWNER_UID);
    let Some(run) = get(&api, name).await?.filter(is_new) else {
        return Ok(None);
    };
    let mut metadata = names::metadata(handle, name);
    metadata.resource_version = run.resource_version();
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let written = api.patch(name, &PatchParams::default(), &patch).await;
    conditional(written, format!("label Run {name}")).map(Some)
}

//! How a Job can end, and how that is recorded in its Run and in the Stack's status.

use kube::ResourceExt;
use runwarden_sdk::{ErrorClass, Phase, RunError};

use super::report;
use crate::api::run::{Run, RunJob, RunStatus};
use crate::api::stack::{ActiveJob, InterruptedJob, JobStep, Stack};
use crate::cluster::{Error, Handle};
use crate::kinds::stack::error::unless_blocked;
use crate::kinds::stack::runs::{self, RunQueue};
use crate::kinds::stack::state;
use crate::lifecycle::errors::{self, printable};
use crate::runner::input::Outcome;

/// How a Job ended.
pub enum JobResult {
    /// Its Pod reported a result.
    Reported(Box<Outcome>),
    /// Its Pod is gone with no result. `stopped` says whether its processes are proven to have stopped.
    Lost { why: String, stopped: bool },
    /// No Pod began the work, for this reason.
    Unstarted(RunError),
    /// No Pod began the work, and another Job may.
    Withdrawn,
}

impl JobResult {
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Reported(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// The text of the error, if the Job failed.
    pub fn failure(&self) -> Option<String> {
        self.error().map(|error| error.text.unwrap_or_default())
    }

    /// Records the result, and clears and stores `status.job`.
    ///
    /// `began` says whether the Job may have got as far as applying.
    pub async fn record(
        &self,
        handle: &mut Handle<Stack>,
        queue: &mut RunQueue,
        job: ActiveJob,
        began: bool,
    ) -> Result<(), Error> {
        if job.preview {
            return self.record_preview(handle, queue, &job).await;
        }
        let (outcome, changed) = (self.outcome(), began && job.step == JobStep::Apply);
        // An interrupted destroy leaves the state recording too much, never too little.
        let unsaved = changed && !job.destroys && outcome.is_none_or(|it| it.state_unsaved);
        let rescued = report::rescue_state(handle, &job, outcome).await?;
        if let Some(index) = queue.waiting_for(&job) {
            let plan_only = queue[index].spec.plan_only;
            let kept = handle.status.source.destroys_from.as_ref();
            let finish = |status: &mut RunStatus| {
                self.write(status, &job, plan_only);
                if let Some(commit) = kept.filter(|_| job.destroys) {
                    name_kept_commit(status, commit);
                }
                (status.state_unsaved, status.rescued_state) = (unsaved, rescued);
            };
            queue.update(handle, index, finish).await?;
            if queue.last_success().map(ResourceExt::name_any) == job.run {
                handle.status.outputs_from = None;
            }
        }
        let has_failed = self.error().is_some();
        if job.step == JobStep::Move && outcome.is_some() && !has_failed {
            // A store that is damaged is no reason to stay in it.
            let _ = unless_blocked(state::leave(handle, &job).await)?;
        }
        if job.step.runs_engine() && !(job.step == JobStep::Unlock && has_failed) {
            state::record_job(handle, &job, outcome, changed);
        }
        let status = &mut handle.status;
        if job.step == JobStep::Read {
            let read = outcome.filter(|_| !has_failed && !job.teardown);
            status.outputs_from = read.map(|outcome| RunJob {
                name: job.name.clone(),
                digest: Some(printable(&outcome.digest, 64)),
                ..RunJob::default()
            });
        }
        if let Some(hides_keys) = outcome.and_then(|outcome| outcome.hides_keys) {
            status.inputs.hides_keys = hides_keys;
        }
        if let Some(ephemeral) = outcome.and_then(|outcome| outcome.ephemeral.as_ref()) {
            status.inputs.set_ephemeral(ephemeral);
        }
        let run = job.run.as_ref().and_then(|run| queue.find(run));
        let failed_in_code = outcome.is_some() && has_failed;
        match outcome.and_then(|outcome| outcome.uses.clone()) {
            Some((commit, uses)) if job.step == JobStep::Plan => {
                status.source.planned(&commit, uses)
            }
            Some((commit, uses)) => status.source.applied(&printable(&commit, 64), uses),
            // Any file may be the one that mends it.
            None if failed_in_code && run.is_some_and(|index| queue[index].is_apply()) => {
                status.source.forget_uses();
            }
            None => {}
        }
        let run_is_gone = job.run.is_some() && run.is_none();
        if matches!(self, Self::Lost { .. }) || (run_is_gone && outcome.is_some()) {
            status.interrupted = Some(InterruptedJob {
                stopped: self.has_stopped(),
                state_unsaved: unsaved,
                job,
            });
        }
        status.job = None;
        handle.save().await
    }

    /// A preview's code can write any report, so only its own Run learns from it.
    async fn record_preview(
        &self,
        handle: &mut Handle<Stack>,
        queue: &mut RunQueue,
        job: &ActiveJob,
    ) -> Result<(), Error> {
        if let Some(index) = queue.waiting_for(job) {
            let finish = |status: &mut RunStatus| {
                status.message.take_if(|_| !status.cancelling);
                self.write(status, job, true);
            };
            queue.update(handle, index, finish).await?;
        }
        if let Some(run) = job.run.as_ref().filter(|_| self.outcome().is_some()) {
            handle.memory_mut().expect_plan(run);
        }
        handle.status.job = None;
        handle.save().await
    }

    fn error(&self) -> Option<RunError> {
        match self {
            Self::Reported(outcome) => outcome.error.clone(),
            Self::Lost { why, .. } => {
                Some(errors::of_class(ErrorClass::Interrupted, Some(why.clone())))
            }
            Self::Unstarted(error) => Some(error.clone()),
            Self::Withdrawn => None,
        }
    }

    fn has_stopped(&self) -> bool {
        !matches!(self, Self::Lost { stopped: false, .. })
    }

    /// Writes the result into the status of the Run that the Job served.
    fn write(&self, status: &mut RunStatus, job: &ActiveJob, plan_only: bool) {
        let applying = job.step == JobStep::Apply;
        let outcome = self.outcome();
        if let Some(record) = status.job_mut(applying) {
            record.pod.clone_from(&job.pod);
            record.stopped = self.has_stopped();
            record.digest = outcome.map(|outcome| printable(&outcome.digest, 64));
        }
        if let Some(outcome) = outcome.filter(|_| !applying) {
            status.commit = outcome.commit.as_ref().map(|commit| printable(commit, 64));
            status.author = outcome.author.as_ref().map(|author| printable(author, 100));
        }
        if let Some(outcome) = outcome.filter(|outcome| !applying && outcome.error.is_none()) {
            let changes = outcome.changes.as_deref().unwrap_or(Run::NO_CHANGES);
            status.changes = Some(printable(changes, 100));
        }
        let has_changes = outcome.is_some_and(|outcome| outcome.changes.is_some());
        status.phase = match (self, self.error()) {
            (Self::Reported(_), None) if applying => Phase::Succeeded,
            _ if status.cancelling => Phase::Cancelled,
            (Self::Lost { .. }, Some(error)) => return runs::fail(status, Phase::Vanished, &error),
            (_, Some(error)) => return runs::fail(status, Phase::Failed, &error),
            (Self::Reported(_), None) if has_changes && !plan_only => Phase::AwaitingConfirmation,
            (Self::Reported(_), None) => Phase::Succeeded,
            (_, None) => {
                *status.job_mut(applying) = None;
                Phase::Queued
            }
        };
    }
}

/// A person who mends the code would otherwise wonder why the destroy still fails in the same way.
fn name_kept_commit(status: &mut RunStatus, commit: &str) {
    status.commit = Some(commit.to_owned());
    let is_in_the_code = matches!(
        status.error_class,
        Some(ErrorClass::Configuration | ErrorClass::Denied)
    );
    if let Some(message) = status.message.as_mut().filter(|_| is_in_the_code) {
        let note =
            format!("It used commit {commit:.12}, which was last applied, and no newer one.\n");
        message.insert_str(0, &note);
    }
}

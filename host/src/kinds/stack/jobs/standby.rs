//! A plan's Pod that waits for the first decision on its plan, and applies the plan if that approves.
//!
//! Only this process knows of the Pod, which waits while the plan's Job has its rights. So whatever
//! makes the operator forget it also dismisses it, and the apply then gets a Job of its own.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::{liveness, manifest};
use crate::api::run::Run;
use crate::api::stack::{ActiveJob, JobStep, Stack};
use crate::cluster::{Error, Handle};
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::{get, job_api};
use crate::runner::input::Outcome;

/// A plan's Job whose Pod waits.
pub struct Standby {
    pub plan: ActiveJob,
    /// Whether a reconcile has had the chance to decide on the plan.
    was_offered: bool,
}

impl Standby {
    /// `None` unless this is a plan whose Pod says that it waits.
    pub fn after(job: &ActiveJob, outcome: Option<&Outcome>) -> Option<Self> {
        (job.step == JobStep::Plan && outcome?.stands_by).then(|| Self {
            plan: job.clone(),
            was_offered: false,
        })
    }

    /// Whether the Pod should wait on. It never waits for a person. Call this once in each reconcile.
    pub fn is_wanted(&mut self, runs: &[Run]) -> bool {
        let was_offered = std::mem::replace(&mut self.was_offered, true);
        let run = runs.iter().find(|it| it.metadata.name == self.plan.run);
        run.is_some_and(|run| match run.phase() {
            Phase::AwaitingConfirmation => !was_offered,
            Phase::Queued => run.is_approved(),
            _ => false,
        })
    }

    /// Whether its Job goes on, and has the Pod that a new Job would get.
    pub async fn can_apply(
        &self,
        handle: &Handle<Stack>,
        options: &Options,
    ) -> Result<bool, Error> {
        let found = get::<Job>(&job_api(handle, &self.plan), &self.plan.name).await?;
        let settings = manifest::settings(&handle.object().spec, options);
        Ok(found.is_some_and(|job| {
            !liveness::has_finished(&job)
                && job.metadata.deletion_timestamp.is_none()
                && job.annotations().get(manifest::SETTINGS) == Some(&settings)
        }))
    }
}

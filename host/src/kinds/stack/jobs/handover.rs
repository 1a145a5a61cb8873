//! Keeps track of a plan's Pod that waits for the first decision, and applies the plan if that approves.
//!
//! Only this process knows of the Pod, which waits while the plan's Job has its rights. So whatever
//! makes the operator forget it also dismisses it, and the apply then gets a Job of its own.

use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::create::NewJob;
use super::{liveness, manifest};
use crate::api::run::Run;
use crate::api::stack::{ActiveJob, JobStep, Stack};
use crate::cluster::{Error, Handle, get};
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::job_api;
use crate::runner::input::Outcome;
use crate::runner::standby::Standby;

/// The last Job that was launched, if it is a plan whose Pod may get to apply.
#[derive(Default)]
pub struct Handover(Option<Box<Plan>>);

struct Plan {
    job: ActiveJob,
    standby: Standby,
    /// When its Pod gives up, once that has begun to wait. A sidecar can keep the Job going for longer.
    until: Option<Instant>,
    /// Whether a reconcile has had the chance to decide on the plan.
    was_offered: bool,
}

impl Handover {
    /// Call this for each Job that is about to be launched. If it is the apply that a Pod waits for,
    /// and that Pod is as a new Job's would be, it is left to that Pod. Any other dismisses the Pod.
    pub async fn launch(
        &mut self,
        handle: &Handle<Stack>,
        new: &mut NewJob<'_>,
        options: &Options,
    ) -> Result<(), Error> {
        let next = new.standby.clone().map(|standby| Plan {
            job: new.job.clone(),
            standby,
            until: None,
            was_offered: false,
        });
        let last = std::mem::replace(&mut self.0, next.map(Box::new));
        let Some(plan) = last.filter(|plan| plan.until.is_some()) else {
            return Ok(());
        };
        let is_its_apply = new.job.step == JobStep::Apply && new.job.run == plan.job.run;
        if is_its_apply && is_usable(handle, &plan.job, options).await? {
            (new.job.name, new.job.runs_in) = (plan.standby.apply, Some(plan.job.name));
        } else {
            handle.requeue_after(Duration::ZERO);
        }
        Ok(())
    }

    /// Takes note of a Job's end.
    pub fn end(&mut self, job: &ActiveJob, outcome: Option<&Outcome>) {
        let waits = outcome.is_some_and(|it| it.stands_by);
        self.0.take_if(|plan| !waits || plan.job.name != job.name);
        if let Some(plan) = &mut self.0 {
            plan.until = Instant::now().checked_add(Duration::from_secs(plan.standby.seconds));
            plan.was_offered = false;
        }
    }

    /// The plan's Job whose Pod should wait on, if any. It never waits for a person. Call this once
    /// in each reconcile.
    pub fn waiting(&mut self, handle: &Handle<Stack>, runs: &[Run]) -> Option<&ActiveJob> {
        let plan = self.0.as_mut()?;
        let left = plan.until?.saturating_duration_since(Instant::now());
        let was_offered = std::mem::replace(&mut plan.was_offered, true);
        let run = runs.iter().find(|it| it.metadata.name == plan.job.run);
        match run.filter(|_| !left.is_zero()) {
            // Unless this reconcile approves the plan, the next one dismisses the Pod.
            Some(run) if run.phase() == Phase::AwaitingConfirmation && !was_offered => {
                handle.requeue_after(Duration::ZERO);
            }
            Some(run) if run.phase() == Phase::Queued && run.is_approved() => {
                handle.requeue_after(left);
            }
            _ => self.0 = None,
        }
        self.0.as_ref().map(|plan| &plan.job)
    }
}

/// Whether a plan's Job goes on, and was made with the settings that a new Job would get.
async fn is_usable(
    handle: &Handle<Stack>,
    plan: &ActiveJob,
    options: &Options,
) -> Result<bool, Error> {
    let found = get::<Job>(&job_api(handle, plan), &plan.name).await?;
    let settings = manifest::settings(&handle.object().spec, options);
    Ok(found.is_some_and(|job| {
        !liveness::has_finished(&job)
            && job.metadata.deletion_timestamp.is_none()
            && job.annotations().get(manifest::SETTINGS) == Some(&settings)
    }))
}

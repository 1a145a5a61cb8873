//! Gives the next piece of work its Job.
//!
//! The Job's name is new each time, and is stored in the Stack's status before the Job is created.
//! Whatever happens after that, `settle` finds the Job's report and knows whether the work began.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use runwarden_sdk::{DeletionPolicy, Phase};

use super::ending::Ending;
use super::home::Site;
use super::inputs::{Resolved, Surroundings};
use super::requests::create;
use super::runs::{self, INPUTS};
use super::slots::JobId;
use super::vault::{STATE_LIMIT, Vault};
use super::{Pass, Snag, Stacks, manifest, names, quota, unless_blocked};
use crate::api::Runnable;
use crate::api::run::{Operation, Run, RunJob, RunStatus};
use crate::api::stack::{ActiveJob, JobStep, PodOverrides};
use crate::cluster::Error;
use crate::lifecycle::annotations::{self, CANCEL, DISCARD};
use crate::lifecycle::{Condition, Reason, Redactor, errors};
use crate::runner::engine::Request;
use crate::runner::input::{JobInput, Work};
use crate::runner::store::{self, MAX_PARTS};

/// Work that needs a Job.
pub struct Launch<'a> {
    pub work: Work,
    pub surroundings: Surroundings,
    /// The Run that it serves, with the digest of the inputs that it is given.
    pub run: Option<(usize, String)>,
    /// A digest of the backend, or of the git reference.
    pub subject: String,
    pub vault: Option<&'a Vault>,
}

/// Why a Job, or its order, could not be made.
#[derive(Debug, thiserror::Error)]
enum Unmade {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Order(#[from] store::Error),
    #[error(transparent)]
    Manifest(#[from] serde_json::Error),
}

/// A slot that is given back unless its Job gets made.
struct Reservation<'a> {
    jobs: &'a Stacks,
    job: Option<JobId>,
}

impl Pass<'_> {
    /// Starts the next Run's plan or apply. One that must wait says why in its own status.
    pub(super) async fn start_next_run(
        &mut self,
        resolved: Result<&Resolved, &Condition>,
        vault: Option<&Vault>,
    ) -> Result<(), Error> {
        let Some(index) = self.next_run() else {
            return Ok(());
        };
        let started = match resolved {
            Ok(resolved) if is_outdated(&self.runs[index], resolved) => {
                return self.move_run(index, Phase::Superseded).await;
            }
            // The lifecycle is about to replace it.
            Ok(resolved) if runs::is_stale(&self.runs[index], &resolved.digests.digest()) => {
                return Ok(());
            }
            Ok(resolved) => unless_blocked(self.start_run(index, resolved, vault).await)?,
            Err(why) => Err(why.clone()),
        };
        let Err(why) = started else { return Ok(()) };
        let message = Some(why.message.clone());
        if !self.waits_for_slot {
            self.hindrance = Some(why);
        }
        self.update_run(index, |status| status.message = message)
            .await
    }

    /// Makes the Job, if there is room for one.
    pub(super) async fn launch(&mut self, launch: Launch<'_>) -> Result<(), Snag> {
        if let Some(why) = self.waits_for_quota() {
            return Err(why.into());
        }
        let job = self.describe(&launch);
        let mut slot = self.reserve(&job)?;
        let account = self.identity(Site::of(&job)).await?;
        if let Some(vault) = launch.vault {
            self.furnish_vault(vault).await?;
        }
        let (run, uses_vault) = (launch.run.clone(), launch.vault.is_some());
        let planned_with = run
            .as_ref()
            .and_then(|(index, _)| runs::jobs(&self.runs[*index]).next()?.image.clone());
        let image = planned_with.unwrap_or_else(|| self.jobs.options.image(self.spec()));
        self.memo.swept = None;
        let written = match self.write_order(&job, launch).await {
            Err(Unmade::Request(refusal)) if quota::is_exceeded(&refusal) => {
                return Err(self.give_way(&refusal).await?.into());
            }
            written => written,
        };

        if job.step == JobStep::Poll {
            self.begin_look();
        }
        self.handle.status.job = Some(job.clone());
        self.handle.save().await?;
        if let Some((index, digest)) = run {
            self.update_run(index, |status| begin(status, &job, digest, &image))
                .await?;
        }
        let made = async {
            self.create_job(&job, &account, &image, written?, uses_vault)
                .await
        };
        match made.await {
            Ok(()) => slot.job = None,
            Err(Unmade::Request(refusal)) if quota::is_exceeded(&refusal) => {
                self.abort(job, Ending::Withdrawn).await?;
                return Err(self.give_way(&refusal).await?.into());
            }
            Err(why) => {
                let text = format!("The Job could not be made: {why}.");
                let error = errors::describe(&text, &Redactor::default());
                self.abort(job, Ending::Unstarted(error)).await?;
            }
        }
        Ok(())
    }

    async fn start_run(
        &mut self,
        index: usize,
        resolved: &Resolved,
        vault: Option<&Vault>,
    ) -> Result<(), Snag> {
        if let Some(held) = vault.and_then(Vault::lock) {
            let message = format!(
                "It waits for the lock {}, which {} holds.",
                held.id, held.holder
            );
            return Err(Condition::reconciling(Reason::Locked, message).into());
        }
        let run = &self.runs[index];
        let approved = run.status.as_ref().filter(|status| status.approved);
        let work = match approved.and_then(|status| status.plan.clone()) {
            Some(plan) => Work::Apply {
                planned_by: plan.name,
                digest: plan.digest.unwrap_or_default(),
                variables: resolved.inputs.variables.clone(),
            },
            None => Work::Plan {
                inputs: resolved.inputs.clone(),
                request: Request {
                    operation: run.spec.operation.into(),
                    no_refresh: run.spec.no_refresh,
                    targets: run.spec.targets.clone(),
                },
            },
        };
        let launch = Launch {
            work,
            surroundings: resolved.surroundings.clone(),
            run: Some((index, resolved.digests.digest())),
            subject: self.backend_digest(),
            vault,
        };
        self.launch(launch).await
    }

    /// Whether this very pass is about to end or hold the Run, so that no Job may get ahead of it.
    pub(super) fn is_doomed(&self, run: &Run) -> bool {
        let (stack, name) = (self.handle.object(), run.name_any());
        let named = |key: &&str| annotations::value(stack.annotations(), key) == Some(&name);
        let policy = stack.deletion_policy();
        [CANCEL, DISCARD].iter().any(named)
            || (self.handle.is_deleting() && policy == DeletionPolicy::Retain)
            || (self.handle.is_deleting()
                && self.has_successor
                && run.spec.operation == Operation::Destroy)
            || (self.is_ours(run)
                && run.spec.operation == Operation::Destroy
                && policy != DeletionPolicy::Destroy)
    }

    fn describe(&self, launch: &Launch<'_>) -> ActiveJob {
        let step = match launch.work {
            Work::Plan { .. } => JobStep::Plan,
            Work::Apply { .. } => JobStep::Apply,
            Work::Unlock { .. } => JobStep::Unlock,
            Work::Read { .. } => JobStep::Read,
            Work::Poll(_) => JobStep::Poll,
        };
        let run = launch.run.as_ref().map(|(index, _)| &self.runs[*index]);
        ActiveJob {
            name: names::job(&self.handle.key.name, step),
            step,
            run: run.map(ResourceExt::name_any),
            number: run
                .and_then(|run| run.status.as_ref())
                .map_or(0, |status| status.number),
            destroys: run.is_some_and(|run| run.spec.operation == Operation::Destroy),
            pod: None,
            teardown: run.map_or(self.site_for_work(), |run| self.site_of(run)) == Site::Home,
            subject: launch.subject.clone(),
        }
    }

    /// Writes the empty report and the order. Returns the names of the Secrets that the Job must read.
    async fn write_order(
        &self,
        job: &ActiveJob,
        launch: Launch<'_>,
    ) -> Result<Vec<String>, Unmade> {
        let mut readable = Vec::new();
        if let Work::Apply { planned_by, .. } = &launch.work {
            readable.extend((0..MAX_PARTS).map(|index| store::part_name(planned_by, index)));
        }
        let volumes = manifest::durable_folders(&self.overrides(job));
        let input = JobInput {
            work: launch.work,
            env: launch.surroundings.env,
            secrets: launch.surroundings.secrets,
            durable: volumes.keys().cloned().collect(),
            volumes,
            namespace: self.name_of(Site::Own),
            hides_keys: self.handle.status.inputs.hides_keys,
            pin: self.pin().filter(|_| launch.vault.is_none()),
            state_limit: launch.vault.map(|_| STATE_LIMIT),
        };
        let packed = store::pack(&input)?;
        let parts = store::secrets(&store::input_name(&job.name), &packed, |name| {
            names::order_metadata(self.handle, &job.name, name)
        });
        readable.extend(parts.iter().map(ResourceExt::name_any));
        let report = self.job_secret(job, &job.name);
        for secret in std::iter::once(&report).chain(&parts) {
            create(&self.api(Site::of(job)), secret).await?;
        }
        Ok(readable)
    }

    async fn create_job(
        &self,
        job: &ActiveJob,
        account: &str,
        image: &str,
        readable: Vec<String>,
        uses_vault: bool,
    ) -> Result<(), Unmade> {
        let metadata = names::job_metadata(self.handle, &job.name, &job.name);
        let manifest = manifest::job(
            metadata,
            image,
            &self.overrides(job),
            account,
            &self.jobs.options,
        )?;
        self.grant(job, account, readable, uses_vault).await?;
        Ok(create(&self.api(Site::of(job)), &manifest).await?)
    }

    fn overrides(&self, job: &ActiveJob) -> PodOverrides {
        if job.teardown {
            manifest::for_teardown(&self.spec().pod)
        } else {
            self.spec().pod.clone()
        }
    }

    /// An empty Secret that belongs to this Job.
    pub(super) fn job_secret(&self, job: &ActiveJob, name: &str) -> Secret {
        Secret {
            metadata: names::job_metadata(self.handle, &job.name, name),
            ..Secret::default()
        }
    }
}

impl<'a> Pass<'a> {
    fn reserve(&mut self, job: &ActiveJob) -> Result<Reservation<'a>, Condition> {
        let id = (self.name_of(Site::of(job)), job.name.clone());
        let mut slots = self.jobs.watched.slots.lock();
        if self.has_just_polled {
            slots.put_first(&self.handle.key);
        }
        self.waits_for_slot = !slots.reserve(&id, &self.handle.key);
        if self.waits_for_slot {
            let cap = self.jobs.options.max_jobs;
            let message = format!("It waits for one of the {cap} Jobs that may run at once.");
            return Err(Condition::reconciling(Reason::RunInProgress, message));
        }
        Ok(Reservation {
            jobs: self.jobs,
            job: Some(id),
        })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            self.jobs.watched.release(job, &self.jobs.cluster.queue);
        }
    }
}

/// Whether the operator asked for this apply with inputs that have changed while it was queued.
/// The new ones want a run of their own.
fn is_outdated(run: &Run, resolved: &Resolved) -> bool {
    let asked_with = run.annotations().get(INPUTS);
    run.spec.operation == Operation::Apply
        && !run.spec.plan_only
        && runs::jobs(run).next().is_none()
        && asked_with.is_some_and(|digest| *digest != resolved.digests.digest())
}

fn begin(status: &mut RunStatus, job: &ActiveJob, input_digest: String, image: &str) {
    let record = Some(RunJob {
        name: job.name.clone(),
        image: Some(image.to_owned()),
        ..RunJob::default()
    });
    status.message = None;
    if job.step == JobStep::Apply {
        (status.phase, status.apply) = (Phase::Applying, record);
    } else {
        (status.phase, status.plan) = (Phase::Planning, record);
        status.input_digest = Some(input_digest);
    }
}

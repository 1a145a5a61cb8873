//! Creates a Job, with its input, its empty report and its rights.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::site::Site;
use super::{manifest, rbac, report, resources};
use crate::api::run::{Operation, Run, RunJob, RunStatus};
use crate::api::stack::names::state_namespace;
use crate::api::stack::{ActiveJob, JobStep, PodOverrides, Stack};
use crate::cluster::{Error, Handle};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::inputs::Resolved;
use crate::kinds::stack::names;
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::{create, job_api, rule};
use crate::kinds::stack::state::{self, StateStore};
use crate::runner::backend::Grant;
use crate::runner::input::{Code, JobInput, Work};
use crate::runner::standby::Standby;
use crate::runner::store::{self, MAX_ATTACHED, MAX_PARTS};
use crate::runner::{account, engine};

/// Work that needs a Job.
pub struct Request<'a> {
    pub work: Work,
    pub resolved: &'a Resolved,
    /// The index of the Run that the Job serves.
    pub run: Option<usize>,
    /// The state store, if the Job uses it.
    pub store: Option<&'a StateStore>,
}

/// A Job that is about to be created.
pub struct NewJob<'a> {
    pub job: ActiveJob,
    resolved: &'a Resolved,
    store: Option<&'a StateStore>,
    origins: Vec<Code>,
    image: String,
    /// The Stack's `pod`, with the defaults.
    overrides: PodOverrides,
    /// What its Pod waits for after the plan.
    pub standby: Option<Standby>,
    options: &'a Options,
}

/// Why a Job, or its input, could not be created.
#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Input(#[from] store::Error),
    #[error(transparent)]
    Manifest(#[from] serde_json::Error),
}

impl<'a> Request<'a> {
    /// Work that serves no Run.
    pub fn new(work: Work, resolved: &'a Resolved, store: Option<&'a StateStore>) -> Self {
        Self {
            work,
            resolved,
            run: None,
            store,
        }
    }

    /// A Run's apply if its plan is approved, or else its plan.
    pub fn for_run(
        runs: &[Run],
        index: usize,
        resolved: &'a Resolved,
        store: Option<&'a StateStore>,
    ) -> Self {
        let run = &runs[index];
        let approved = run.status.as_ref().filter(|status| status.approved);
        let work = match approved.and_then(|status| status.plan.clone()) {
            Some(plan) => Work::Apply {
                planned_by: plan.name,
                digest: plan.digest.unwrap_or_default(),
                variables: resolved.inputs.variables.clone(),
            },
            None => Work::Plan {
                inputs: resolved.inputs.clone(),
                request: engine::Request {
                    operation: run.spec.operation.into(),
                    no_refresh: run.spec.no_refresh,
                    targets: run.spec.targets.clone(),
                    no_lock: run.is_preview(),
                },
            },
        };

        let mut request = Self::new(work, resolved, store);
        request.run = Some(index);
        request
    }
}

impl<'a> NewJob<'a> {
    /// Names the Job. `teardown` says whether a Job that serves no Run goes to the state namespace.
    pub fn new(
        handle: &Handle<Stack>,
        runs: &[Run],
        request: &Request<'a>,
        teardown: bool,
        options: &'a Options,
    ) -> Self {
        let (spec, backend) = (
            request.resolved.spec(handle),
            handle.object().backend_digest(),
        );
        let (step, subject) = match &request.work {
            Work::Plan { .. } => (JobStep::Plan, backend),
            Work::Apply { .. } => (JobStep::Apply, backend),
            Work::Unlock { .. } => (JobStep::Unlock, backend),
            Work::Read { .. } => (JobStep::Read, backend),
            Work::Move { .. } => (JobStep::Move, backend),
            Work::Poll(remote) => (JobStep::Poll, remote.digest()),
            Work::List(_) => (
                JobStep::List,
                handle.status.source.commit.clone().unwrap_or_default(),
            ),
        };
        let (name, run) = (
            names::job(&handle.key.name, step),
            request.run.map(|index| &runs[index]),
        );
        let mut job = describe(handle, name, step, run, subject);
        job.state = request.store.map(|_| handle.object().state_name());
        job.teardown |= teardown && run.is_none();
        let planned_with = run.and_then(|run| run.jobs().next()?.image.clone());
        let planned_from = run.and_then(|run| run.status.as_ref()?.commit.as_ref());
        let pod = options.defaults.complete(&spec.pod);
        let seconds = options.plan_pod_wait.as_secs();
        // What a tool leaves in a Pod, such as a process, must not reach the apply.
        let may_apply = step == JobStep::Plan
            && run.is_some_and(|run| !run.spec.plan_only)
            && spec.reports.is_empty();
        Self {
            standby: (may_apply && seconds > 0).then(|| Standby {
                apply: names::job(&handle.key.name, JobStep::Apply),
                seconds,
            }),
            origins: request.resolved.origins(planned_from),
            image: planned_with.unwrap_or_else(|| options.image(spec)),
            overrides: if job.teardown {
                manifest::for_teardown(&pod)
            } else {
                pod
            },
            options,
            job,
            resolved: request.resolved,
            store: request.store,
        }
    }

    /// Lends the Job its state, if it uses the store.
    pub async fn lend_state(&self, handle: &Handle<Stack>) -> Result<Option<Grant>, StepError> {
        let (job, Some(store)) = (&self.job, self.store) else {
            return Ok(None);
        };
        let rules = store.prepare(handle, job).await?;
        let (namespace, name) = (
            state_namespace(&handle.key.namespace),
            format!("{}-state", job.name),
        );
        Ok(Some(Grant {
            account: rbac::grant(handle, job, &namespace, &name, rules).await?,
            state: handle.object().state_name(),
            version: store.history.number(),
            writer: state::writes(handle, job).then(|| job.name.clone()),
            run: job.run.clone(),
            limit: self.options.max_state_size.bytes(),
        }))
    }

    /// Writes the empty report and the input, and creates the account that may use them.
    ///
    /// A Pod that is waiting begins as soon as the input's first part exists. So for such a Pod
    /// that part is returned, for [`Self::create`] to write.
    pub async fn write_input(
        &self,
        handle: &Handle<Stack>,
        work: Work,
        store: Option<Grant>,
        site: &Site,
    ) -> Result<Option<Secret>, CreateError> {
        let mut readable = match &work {
            Work::Apply { planned_by, .. } => all_parts(planned_by),
            _ => Vec::from_iter(self.standby.iter().map(|it| store::input_name(&it.apply))),
        };
        let (job, volumes) = (&self.job, manifest::durable_folders(&self.overrides));
        let packed = store::pack(&JobInput {
            work,
            env: self.resolved.env.clone(),
            defaults: self.options.defaults.environment(),
            secrets: self.resolved.secrets.clone(),
            durable: volumes.keys().cloned().collect(),
            volumes,
            namespace: handle.key.namespace.to_string(),
            hides_keys: handle.status.inputs.hides_keys,
            // The operator itself checks a state that is in the store and stays there.
            pin: state::pin(&handle.status)
                .filter(|_| store.is_none() || job.step == JobStep::Move),
            store,
            origins: self.origins.clone(),
            logins: self.resolved.downloads.logins.clone(),
            registry_tokens: self.resolved.downloads.registry_tokens.clone(),
            provider_cache: (self.options.provider_cache.as_ref()).map(ToString::to_string),
            standby: self.standby.clone(),
        })?;
        let metadata = |name: &str| names::job_metadata(handle, &job.name, name);
        let mut parts = store::secrets(&store::input_name(&job.name), &packed, metadata);
        readable.extend(parts.iter().map(ResourceExt::name_any));
        let rules = vec![
            rule("secrets", &["get"], readable),
            rule("secrets", &["get", "update"], all_parts(&job.name)),
        ];
        report::create_part(handle, job, &job.name, None).await?;
        let namespace = names::job_namespace(&handle.key, job);
        let account = rbac::grant(handle, job, &namespace, &job.name, rules).await?;
        store::set(&mut parts[0], account::KEY, &account);
        for part in &mut parts {
            (part.labels_mut()).insert(names::JOB_INPUT.into(), "true".into());
        }
        let first = job.runs_in.is_some().then(|| parts.remove(0));
        for secret in parts.iter().chain(&site.copies) {
            create(&job_api(handle, job), secret).await?;
        }
        Ok(first)
    }

    /// Records in a Run's status that this Job plans or applies it.
    pub fn begin(&self, status: &mut RunStatus) {
        let applies = self.job.step == JobStep::Apply;
        *status.job_mut(applies) = Some(RunJob {
            name: self.job.name.clone(),
            runs_in: self.job.runs_in.clone(),
            image: Some(self.image.clone()),
            ..RunJob::default()
        });
        (status.phase, status.message) = (Phase::Applying, None);
        if !applies {
            status.phase = Phase::Planning;
            status.state_version = self.store.map(StateStore::version);
            status.input_digest = Some(self.resolved.digests.digest());
        }
    }

    /// Creates the Job, or else what [`Self::write_input`] has held back.
    pub async fn create(
        &self,
        handle: &Handle<Stack>,
        site: &Site,
        input: Option<Secret>,
    ) -> Result<(), CreateError> {
        if let Some(input) = input {
            return Ok(create(&job_api(handle, &self.job), &input).await?);
        }
        let (job, options, mut pod) = (&self.job, self.options, self.overrides.clone());
        let (own, defaults) = (pod.requirements()?, options.defaults.pod.requirements()?);
        let chosen = resources::choose(own, defaults, &site.rules, job.step.runs_engine());
        pod.resources = Some(serde_json::to_value(chosen)?);
        for secret in &site.pull_secrets {
            if !pod.image_pull_secrets.contains(secret) {
                pod.image_pull_secrets.push(secret.clone());
            }
        }
        let metadata = names::job_metadata(handle, &job.name, &job.name);
        let mut manifest = manifest::job(metadata, &self.image, &pod, site, options)?;
        let settings = manifest::settings(&handle.object().spec, options);
        (manifest.annotations_mut()).insert(manifest::SETTINGS.into(), settings);
        Ok(create(&job_api(handle, job), &manifest).await?)
    }
}

/// Describes a Job for `status.job`. A Run's Job is in the Run's namespace.
fn describe(
    handle: &Handle<Stack>,
    name: String,
    step: JobStep,
    run: Option<&Run>,
    subject: String,
) -> ActiveJob {
    ActiveJob {
        name,
        step,
        runs_in: None,
        run: run.map(ResourceExt::name_any),
        number: run.and_then(Run::number).unwrap_or(0),
        destroys: run.is_some_and(|run| run.spec.operation == Operation::Destroy),
        pod: None,
        teardown: run.is_some_and(|run| run.namespace_name() != &*handle.key.namespace),
        preview: run.is_some_and(Run::is_preview),
        subject,
        state: None,
    }
}

/// The Job of an executing Run, for when the Stack's status has lost it, as after a restore.
pub fn recover(handle: &Handle<Stack>, runs: &[Run]) -> Option<ActiveJob> {
    let run = runs.iter().find(|run| run.phase().is_executing())?;
    let (status, record) = (run.status.as_ref()?, run.jobs().next_back()?);
    let step = (status.apply.as_ref()).map_or(JobStep::Plan, |_| JobStep::Apply);
    let backend = handle.object().backend_digest();
    Some(ActiveJob {
        runs_in: record.runs_in.clone(),
        pod: record.pod.clone(),
        state: status.state_version.map(|_| handle.object().state_name()),
        ..describe(handle, record.name.clone(), step, Some(run), backend)
    })
}

/// The names of all the Secrets that a Job's report may take up.
fn all_parts(job: &str) -> Vec<String> {
    let (attachment, details) = (store::attachment_name(job), store::details_name(job));
    let parts = |name, count| (0..count).map(move |index| store::part_name(name, index));
    parts(job, MAX_PARTS)
        .chain(parts(&attachment, MAX_ATTACHED))
        .chain(parts(&details, MAX_PARTS))
        .collect()
}

//! Follows the Job that is at work, and records how it ended.
//!
//! Work is done by the one Pod that claims its report. So the operator closes a report before it
//! gives the work up, and then knows for certain whether any Pod began it.

use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use runwarden_sdk::ErrorClass;

use super::ending::Ending;
use super::home::Site;
use super::liveness::{self, Life};
use super::requests::{create, delete, get, listed, replace};
use super::{Pass, names, runs};
use crate::api::run::{Claim, Operation, Run, RunJob, RunStatus};
use crate::api::stack::{ActiveJob, InterruptedJob, JobStep};
use crate::cluster::{self, Error, Severity};
use crate::lifecycle::errors::{self, printable};
use crate::lifecycle::{Condition, Reason};
use crate::runner::input::Outcome;
use crate::runner::store::{self, BEGAN, CLAIM, OUTCOME};

/// Nothing watches nodes, so a Job's is looked at this often.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

impl Pass<'_> {
    /// Leaves `status.job` empty if no Job is at work.
    pub(super) async fn settle(&mut self) -> Result<(), Error> {
        let Some(mut job) = self
            .handle
            .status
            .job
            .clone()
            .or_else(|| self.job_of_a_run())
        else {
            return Ok(());
        };
        let report = self.report(&job).await?;
        job.pod = job.pod.or_else(|| claim(report.as_ref()?));
        self.handle.status.job = Some(job.clone());
        if let Some(outcome) = report
            .as_ref()
            .and_then(|report| store::get(report, OUTCOME))
        {
            let began = has_begun(report.as_ref());
            return self.conclude(job, &Ending::Reported(outcome), began).await;
        }
        match self.ending(&job, report.as_ref()).await? {
            Some(ending) => self.close(job, report, &ending).await,
            None => self.support(&job, report.as_ref()).await,
        }
    }

    /// Gives up a Job that could not be made.
    pub(super) async fn abort(&mut self, job: ActiveJob, ending: Ending) -> Result<(), Error> {
        let report = self.report(&job).await?;
        // A create whose reply was lost may have made it after all.
        if report.as_ref().and_then(claim).is_some() {
            return Ok(());
        }
        self.close(job, report, &ending).await
    }

    /// Has the Job's Pod sent SIGTERM. The Job holds its slot until that Pod has gone.
    pub(super) async fn stop(&self, job: &ActiveJob) -> Result<(), Error> {
        let api = self.api::<Job>(Site::of(job));
        match get(&api, &job.name).await? {
            Some(found) if found.metadata.deletion_timestamp.is_none() => {
                delete(&api, &job.name, &DeleteParams::foreground()).await
            }
            _ => Ok(()),
        }
    }

    /// How the Job ended without a result; `None` while it may yet have one.
    async fn ending(
        &mut self,
        job: &ActiveJob,
        report: Option<&Secret>,
    ) -> Result<Option<Ending>, Error> {
        let run = job.run.as_ref().map(|name| self.find_run(name));
        let cancelling = |index: usize| {
            self.runs[index]
                .status
                .as_ref()
                .is_some_and(|status| status.cancelling)
        };
        let unwanted = run.is_some_and(|index| index.is_none_or(cancelling));
        if unwanted || (report.is_none() && job.pod.is_none()) {
            self.stop(job).await?;
        }
        let Some(pod) = &job.pod else {
            return match report {
                Some(_) if unwanted => Ok(Some(Ending::Withdrawn)),
                Some(_) => self.unclaimed(job).await,
                None => self.untraceable(job).await,
            };
        };
        let lost = |why: String, stopped| Ok(Some(Ending::Lost { why, stopped }));
        match self.life(pod, Site::of(job)).await? {
            Life::Alive => Ok(None),
            Life::Dead(how) => lost(
                format!("The Pod {} ended with no result ({how}).", pod.name),
                true,
            ),
            Life::Unaccounted => lost(
                format!(
                    "The Pod {} is gone, and may still be running on the node {}.",
                    pod.name, pod.node
                ),
                false,
            ),
            Life::Unreachable => {
                let message = format!(
                    "The node {} of the Pod {} does not answer.",
                    pod.node, pod.name
                );
                self.hindrance =
                    Some(Condition::stalled(Reason::RunnerUnreachable, message).with_exit());
                Ok(None)
            }
        }
    }

    /// A Job whose work no Pod has claimed.
    async fn unclaimed(&mut self, job: &ActiveJob) -> Result<Option<Ending>, Error> {
        let Some(found) = get(&self.api::<Job>(Site::of(job)), &job.name).await? else {
            return Ok(Some(Ending::Withdrawn));
        };
        let pods = self.pods(job).await?;
        let trouble = pods.iter().find_map(liveness::trouble);
        let unstarted =
            |class, text| Ok(Some(Ending::Unstarted(errors::of_class(class, Some(text)))));
        if liveness::has_finished(&found) || pods.iter().any(liveness::has_ended) {
            let how = trouble.unwrap_or_else(|| "it was deleted".to_owned());
            return unstarted(
                ErrorClass::Interrupted,
                format!("The Job's Pod ended before its work began ({how})."),
            );
        }
        let timeout = self.jobs.options.job_start_timeout;
        let created = found
            .creation_timestamp()
            .map(|time| cluster::timestamp(time.0));
        let deadline = created.unwrap_or_default() + timeout;
        if cluster::now() > deadline {
            let refused = "no Pod was admitted: see the Job's Events";
            let why = trouble.as_deref().unwrap_or(if pods.is_empty() {
                refused
            } else {
                "it is still pending"
            });
            return unstarted(
                ErrorClass::Timeout,
                format!("The Job's Pod did not start within {timeout} ({why})."),
            );
        }
        self.handle
            .requeue_after(Duration::from(deadline.since(cluster::now())) + Duration::from_secs(1));
        // A cluster that scales up leaves Pods unschedulable for a while, and that is no fault.
        if let Some(trouble) = trouble.filter(|trouble| !trouble.starts_with("Unschedulable")) {
            let message = format!("The Pod of the Job {} cannot start ({trouble}).", job.name);
            self.hindrance = Some(Condition::stalled(Reason::RunnerBlocked, message).with_exit());
        }
        Ok(None)
    }

    /// A Job whose report is gone, so that nobody can say whether a Pod claimed it.
    async fn untraceable(&self, job: &ActiveJob) -> Result<Option<Ending>, Error> {
        let over = self.pods(job).await?.iter().all(liveness::has_ended);
        Ok(over.then(|| Ending::Lost {
            why: format!(
                "The Secret {}, which was to hold the result, is gone.",
                job.name
            ),
            stopped: false,
        }))
    }

    /// Records the claim, and makes the further parts that a large result has asked for.
    async fn support(&mut self, job: &ActiveJob, report: Option<&Secret>) -> Result<(), Error> {
        self.handle.requeue_after(LOOK_AGAIN);
        let api = self.api::<Secret>(Site::of(job));
        for index in 1..report.map_or(1, store::parts) {
            let name = store::part_name(&job.name, index);
            let found = api.get_metadata_opt(&name).await;
            if found
                .map_err(Error::attempting(format!("read Secret {name}")))?
                .is_none()
            {
                create(&api, &self.job_secret(job, &name)).await?;
            }
        }
        let Some(index) = self.served_by(job) else {
            return Ok(());
        };
        let record = |status: &mut RunStatus| {
            if let Some(record) = status.apply.as_mut().or(status.plan.as_mut()) {
                record.pod.clone_from(&job.pod);
            }
        };
        self.update_run(index, record).await
    }

    /// If the Pod has written anything since the report was read, the pass starts over.
    async fn close(
        &mut self,
        job: ActiveJob,
        report: Option<Secret>,
        ending: &Ending,
    ) -> Result<(), Error> {
        let began = has_begun(report.as_ref());
        if let Some(mut report) = report.filter(|report| report.immutable != Some(true)) {
            report.immutable = Some(true);
            replace(&self.api(Site::of(&job)), &report).await?;
        }
        self.conclude(job, ending, began && matches!(ending, Ending::Lost { .. }))
            .await
    }

    /// `began` says whether the work may have got as far as applying.
    async fn conclude(
        &mut self,
        job: ActiveJob,
        ending: &Ending,
        began: bool,
    ) -> Result<(), Error> {
        let (outcome, changed) = (ending.outcome(), began && job.step == JobStep::Apply);
        // A destroy that stops short leaves the state recording too much, never too little.
        let unsaved =
            changed && !job.destroys && outcome.is_none_or(|outcome| outcome.state_unsaved);
        let rescued = self.rescue(&job, outcome).await?;
        let index = self.served_by(&job);
        if let Some(index) = index {
            let plan_only = self.runs[index].spec.plan_only;
            let finish = |status: &mut RunStatus| {
                ending.write(status, &job, plan_only);
                (status.state_unsaved, status.rescued_state) = (unsaved, rescued);
            };
            self.update_run(index, finish).await?;
        }
        self.has_just_polled = job.step == JobStep::Poll;
        if let Some(hides_keys) = outcome.and_then(|outcome| outcome.hides_keys) {
            self.handle.status.inputs.hides_keys = hides_keys;
        }
        let failure = ending.error().map(|error| error.text.unwrap_or_default());
        match (job.step, failure) {
            (JobStep::Poll, Some(why)) => self.note_poll(&job.subject, Err(why)),
            (JobStep::Poll, None) => {
                if let Some(commit) = outcome.and_then(|outcome| outcome.commit.clone()) {
                    self.note_poll(&job.subject, Ok(commit));
                }
            }
            (JobStep::Unlock, Some(why)) => {
                self.memo.unlock_failure = Some((Instant::now(), printable(&why, 400)))
            }
            (JobStep::Read, failure) => {
                if let Some(reading) = &mut self.memo.reading {
                    reading.failure = failure.as_ref().map(|why| printable(why, 600));
                }
                let read = outcome.filter(|_| failure.is_none() && !job.teardown);
                self.handle.status.outputs_from = read.map(|outcome| RunJob {
                    name: job.name.clone(),
                    digest: Some(printable(&outcome.digest, 64)),
                    ..RunJob::default()
                });
                self.learn_state(&job, outcome, false);
            }
            _ => self.learn_state(&job, outcome, changed),
        }
        if let Some(ephemeral) = outcome.and_then(|outcome| outcome.ephemeral.as_ref()) {
            self.handle.status.inputs.set_ephemeral(ephemeral);
        }
        if index.is_some_and(|index| {
            self.last_success().map(ResourceExt::name_any) == Some(self.runs[index].name_any())
        }) {
            self.handle.status.outputs_from = None;
        }
        let unrecorded = job
            .run
            .as_ref()
            .is_some_and(|run| self.find_run(run).is_none());
        if matches!(ending, Ending::Lost { .. }) || (unrecorded && outcome.is_some()) {
            self.handle.status.interrupted = Some(InterruptedJob {
                stopped: ending.has_stopped(),
                state_unsaved: unsaved,
                job,
            });
        }
        self.handle.status.job = None;
        self.handle.save().await
    }

    /// Copies state that could not be saved to Secrets that no sweep touches. Returns the first's name.
    async fn rescue(
        &self,
        job: &ActiveJob,
        outcome: Option<&Outcome>,
    ) -> Result<Option<String>, Error> {
        let Some(outcome) = outcome.filter(|outcome| outcome.state_unsaved) else {
            return Ok(None);
        };
        let bundle = self
            .read_bundle(Site::of(job), &job.name, &outcome.digest)
            .await?;
        let Some(packed) = bundle.and_then(|bundle| store::gzip(&bundle.rescued_state?.0)) else {
            return Ok(None);
        };
        let name = format!("{}-rescued", job.name);
        for secret in store::secrets(&name, &packed, |name| names::waking(&self.handle.key, name)) {
            create(&self.api(Site::of(job)), &secret).await?;
        }
        let message = format!("The state that could not be saved is in the Secret {name}.");
        self.handle
            .event(Severity::Warning, "StateRescued", &message)
            .await;
        Ok(Some(name))
    }

    /// The Run that waits for this Job's result.
    fn served_by(&self, job: &ActiveJob) -> Option<usize> {
        self.find_run(job.run.as_ref()?).filter(|index| {
            let run = &self.runs[*index];
            let last = runs::jobs(run).next_back();
            runs::phase(run).is_executing() && last.is_some_and(|last| last.name == job.name)
        })
    }

    /// The Job of a Run that is at work although the Stack's status, as after a restore, knows of none.
    fn job_of_a_run(&self) -> Option<ActiveJob> {
        let run: &Run = self.head().filter(|run| runs::phase(run).is_executing())?;
        let (status, record) = (run.status.as_ref()?, runs::jobs(run).next_back()?);
        Some(ActiveJob {
            name: record.name.clone(),
            step: if status.apply.is_some() {
                JobStep::Apply
            } else {
                JobStep::Plan
            },
            run: Some(run.name_any()),
            number: status.number,
            destroys: run.spec.operation == Operation::Destroy,
            pod: record.pod.clone(),
            teardown: self.site_of(run) == Site::Home,
            subject: self.backend_digest(),
        })
    }

    async fn report(&self, job: &ActiveJob) -> Result<Option<Secret>, Error> {
        let found = get(&self.api::<Secret>(Site::of(job)), &job.name).await?;
        Ok(found.filter(|secret| secret.labels().get(names::JOB) == Some(&job.name)))
    }

    async fn pods(&self, job: &ActiveJob) -> Result<Vec<Pod>, Error> {
        let of_job = ListParams::default().labels(&format!("{}={}", names::JOB, job.name));
        listed(self.api::<Pod>(Site::of(job)).list(&of_job).await)
    }
}

/// With no report to say otherwise, an apply may have.
fn has_begun(report: Option<&Secret>) -> bool {
    report.is_none_or(|report| store::bytes(report, BEGAN).is_some())
}

/// The names go into requests and status, and the Stack's own code could have written them.
fn claim(report: &Secret) -> Option<Claim> {
    let claim: Claim = store::get(report, CLAIM)?;
    let plain = |text: &str| {
        let allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
        let name: String = text.chars().filter(allowed).take(253).collect();
        Some(name).filter(|name| name.starts_with(char::is_alphanumeric))
    };
    Some(Claim {
        name: plain(&claim.name)?,
        uid: plain(&claim.uid)?,
        node: plain(&claim.node)?,
    })
}

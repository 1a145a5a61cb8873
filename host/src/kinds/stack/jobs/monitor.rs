//! Finds out whether a Job that has reported no result may still report one.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use runwarden_sdk::{ErrorClass, time};

use super::liveness::{self, Liveness};
use super::result::JobResult;
use crate::api::run::Claim;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{self, Error, Handle};
use crate::kinds::stack::names;
use crate::kinds::stack::requests::{delete, get, job_api, listed};
use crate::lifecycle::{Condition, Reason, errors};

/// How far a Job without a result has come.
pub enum Progress {
    /// The Job may still report a result. The condition says what is in its way, if anything is.
    Running(Option<Condition>),
    Ended(JobResult),
}

/// Deletes the Job, which sends its Pod SIGTERM. The Job holds its slot until the Pod is gone.
pub async fn stop(handle: &Handle<Stack>, job: &ActiveJob) -> Result<(), Error> {
    let api = job_api::<Job>(handle, job);
    match get(&api, &job.name).await? {
        Some(found) if found.metadata.deletion_timestamp.is_none() => {
            delete(&api, &job.name, &DeleteParams::foreground()).await
        }
        _ => Ok(()),
    }
}

/// Checks a Job. It is stopped if it is not wanted, or if its report is gone before any Pod claimed it.
pub async fn check(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    has_report: bool,
    is_wanted: bool,
    start_timeout: time::Duration,
) -> Result<Progress, Error> {
    if !is_wanted || (!has_report && job.pod.is_none()) {
        stop(handle, job).await?;
    }
    match &job.pod {
        Some(pod) => claimed(handle, job, pod).await,
        None if !has_report => untraceable(handle, job).await,
        None if is_wanted => unclaimed(handle, job, start_timeout).await,
        None => Ok(Progress::Ended(JobResult::Withdrawn)),
    }
}

async fn claimed(handle: &Handle<Stack>, job: &ActiveJob, pod: &Claim) -> Result<Progress, Error> {
    let (Claim { name, node, .. }, namespace) = (pod, names::job_namespace(&handle.key, job));
    let liveness = liveness::read(&handle.cluster, &namespace, pod).await?;
    let stopped = liveness.is_alive() == Some(false);
    let why = match liveness {
        Liveness::Alive => return Ok(Progress::Running(None)),
        Liveness::Unreachable => {
            let message = format!("The node {node} of the Pod {name} does not answer.");
            return Ok(stuck(Reason::RunnerUnreachable, message));
        }
        Liveness::Dead(how) => format!("The Pod {name} ended with no result ({how})."),
        Liveness::Unaccounted => {
            format!("The Pod {name} is gone, and may still be running on the node {node}.")
        }
    };
    Ok(Progress::Ended(JobResult::Lost { why, stopped }))
}

/// Checks a Job whose work no Pod has claimed.
async fn unclaimed(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    timeout: time::Duration,
) -> Result<Progress, Error> {
    let Some(found) = get::<Job>(&job_api(handle, job), &job.name).await? else {
        return Ok(Progress::Ended(JobResult::Withdrawn));
    };
    let pods = pods(handle, job).await?;
    let problem = pods.iter().find_map(liveness::problem);
    let unstarted = |class, text| {
        let error = errors::of_class(class, Some(text));
        Ok(Progress::Ended(JobResult::Unstarted(error)))
    };
    if liveness::has_finished(&found) || pods.iter().any(liveness::has_ended) {
        let how = problem.as_deref().unwrap_or("it was deleted");
        let text = format!("The Job's Pod ended before its work began ({how}).");
        return unstarted(ErrorClass::Interrupted, text);
    }
    let (created, now) = (found.creation_timestamp(), cluster::now());
    let deadline = (created.map(|time| cluster::timestamp(time.0))).unwrap_or_default() + timeout;
    if now > deadline {
        let why = match &problem {
            Some(problem) => problem,
            None if pods.is_empty() => "no Pod was admitted: see the Job's Events",
            None => "it is still pending",
        };
        let text = format!("The Job's Pod did not start within {timeout} ({why}).");
        return unstarted(ErrorClass::Timeout, text);
    }
    handle.requeue_after(Duration::from(deadline.since(now)) + Duration::from_secs(1));
    // Pods are unschedulable for a while when a cluster scales up, which is normal.
    let Some(problem) = problem.filter(|problem| !problem.starts_with("Unschedulable")) else {
        return Ok(Progress::Running(None));
    };
    let message = format!("The Pod of the Job {} cannot start ({problem}).", job.name);
    Ok(stuck(Reason::RunnerBlocked, message))
}

/// Checks a Job whose report is gone, so that it is unknown whether a Pod claimed the work.
async fn untraceable(handle: &Handle<Stack>, job: &ActiveJob) -> Result<Progress, Error> {
    if !pods(handle, job).await?.iter().all(liveness::has_ended) {
        return Ok(Progress::Running(None));
    }
    let (name, stopped) = (&job.name, false);
    let why = format!("The Secret {name}, which was to hold the result, is gone.");
    Ok(Progress::Ended(JobResult::Lost { why, stopped }))
}

async fn pods(handle: &Handle<Stack>, job: &ActiveJob) -> Result<Vec<Pod>, Error> {
    let of_job = ListParams::default().labels(&format!("{}={}", names::JOB, job.name));
    listed(job_api(handle, job).list(&of_job).await)
}

fn stuck(reason: Reason, message: String) -> Progress {
    Progress::Running(Some(Condition::stalled(reason, message).with_exit()))
}

//! Finds out whether a Job that has reported no result may still report one.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use runwarden_sdk::ErrorClass;

use super::liveness::{self, Liveness};
use super::manifest;
use super::result::JobResult;
use crate::api::run::Claim;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{self, Error, Handle, get};
use crate::kinds::stack::names;
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::{delete, job_api, listed_if_allowed};
use crate::lifecycle::{Condition, Reason, errors};
use crate::runner::memory;

/// A refusal changes nothing that is watched, so a Job without a Pod is looked at this often.
const WITHOUT_POD: Duration = Duration::from_secs(5);

/// How long a plan's Pod may take to claim the apply that was left to it.
const HANDOVER: jiff::SignedDuration = jiff::SignedDuration::from_secs(15);

/// How far a Job without a result has come.
pub enum Progress {
    /// The Job may still report a result. The condition says what is in its way, if anything is.
    Running(Option<Condition>),
    Ended(JobResult),
}

/// Deletes the Job, which sends its Pod SIGTERM. The Job holds its slot until the Pod is gone.
pub async fn stop(handle: &Handle<Stack>, job: &ActiveJob) -> Result<(), Error> {
    let api = job_api::<Job>(handle, job);
    match get(&api, job.host()).await? {
        Some(found) if found.metadata.deletion_timestamp.is_none() => {
            delete(&api, job.host(), &DeleteParams::foreground()).await
        }
        _ => Ok(()),
    }
}

/// Checks a Job. It is stopped if it is not wanted, or if its report is gone before any Pod claimed it.
pub async fn check(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    report: Option<&Secret>,
    is_wanted: bool,
    options: &Options,
) -> Result<Progress, Error> {
    if !is_wanted || (report.is_none() && job.pod.is_none()) {
        stop(handle, job).await?;
    }
    match (&job.pod, report) {
        (Some(pod), _) => claimed(handle, job, pod).await,
        (None, None) => untraceable(handle, job).await,
        _ if !is_wanted => Ok(Progress::Ended(JobResult::Withdrawn)),
        (None, Some(report)) if job.runs_in.is_some() => handed_over(handle, job, report).await,
        _ => unclaimed(handle, job, options).await,
    }
}

/// Checks an apply that its plan's Pod has yet to claim. If that Pod does not, a new Job applies.
async fn handed_over(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    report: &Secret,
) -> Result<Progress, Error> {
    let deadline = report.creation_timestamp().map(|at| at.0 + HANDOVER);
    let left = deadline.map(|at| at.duration_since(jiff::Timestamp::now()));
    match left.and_then(|left| Duration::try_from(left).ok()) {
        Some(left) if !pods(handle, job).await?.iter().all(liveness::has_ended) => {
            handle.requeue_after(left);
            Ok(Progress::Running(None))
        }
        _ => Ok(Progress::Ended(JobResult::Withdrawn)),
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
        Liveness::Dead(how) => format!("The Pod {name} ended with no result {}", explained(&how)),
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
    options: &Options,
) -> Result<Progress, Error> {
    let Some(found) = get::<Job>(&job_api(handle, job), &job.name).await? else {
        return Ok(Progress::Ended(JobResult::Withdrawn));
    };
    let pods = pods(handle, job).await?;
    let problem = match pods.is_empty() {
        true => refusal(handle, job, &found).await?,
        false => pods.iter().find_map(liveness::problem),
    };
    let unstarted = |class, text| {
        let error = errors::of_class(class, Some(text));
        Ok(Progress::Ended(JobResult::Unstarted(error)))
    };
    if liveness::has_finished(&found) || pods.iter().any(liveness::has_ended) {
        let how = problem.as_deref().unwrap_or("it was deleted");
        let text = format!(
            "The Job's Pod ended before its work began {}",
            explained(how)
        );
        return unstarted(ErrorClass::Interrupted, text);
    }
    // A Job cannot be changed, so only a new one gets what a person has corrected.
    let settings = manifest::settings(&handle.object().spec, options);
    let made_with = found.annotations().get(manifest::SETTINGS);
    if problem.is_some() && made_with.is_some_and(|it| *it != settings) {
        return Ok(Progress::Ended(JobResult::Withdrawn));
    }
    let timeout = options.job_start_timeout;
    let (created, now) = (found.creation_timestamp(), cluster::now());
    let deadline = (created.map(|time| cluster::timestamp(time.0))).unwrap_or_default() + timeout;
    if now > deadline {
        let why = match &problem {
            Some(problem) => problem,
            None if pods.is_empty() => "no Pod was admitted: see the Job's Events",
            None => "it is still pending",
        };
        let text = format!(
            "The Job's Pod did not start within {timeout} {}",
            explained(why)
        );
        return unstarted(ErrorClass::Timeout, text);
    }
    handle.requeue_after(Duration::from(deadline.since(now)) + Duration::from_secs(1));
    if pods.is_empty() {
        handle.requeue_after(WITHOUT_POD);
    }
    // Pods are unschedulable for a while when a cluster scales up, which is normal.
    let Some(problem) = problem.filter(|problem| !problem.starts_with("Unschedulable")) else {
        return Ok(Progress::Running(None));
    };
    let message = format!(
        "The Pod of the Job {} cannot start {}",
        job.name,
        explained(&problem)
    );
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
    liveness::pods_of(&job_api(handle, job), job.host()).await
}

/// The words in which the API server last refused the Job's Pod. Only an Event has them.
async fn refusal(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    found: &Job,
) -> Result<Option<String>, Error> {
    let uid = found.uid().unwrap_or_default();
    let refusals =
        ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
    let events = listed_if_allowed::<Event>(&job_api(handle, job), &refusals).await?;
    let last = events
        .into_iter()
        .max_by_key(|it| it.last_timestamp.clone());
    Ok(last.and_then(|it| it.message).map(|message| {
        // Each try names another Pod, which would change the Stack's status each time.
        let words = ["is forbidden: ", "is invalid: ", "Error creating: "].into_iter();
        let words = words.filter_map(|start| message.split_once(start)).next();
        let words = errors::printable(words.map_or(&message, |(_, words)| words), 800);
        format!("the API server refuses it: {}", words.trim_end_matches('.'))
    }))
}

/// A Pod's problem as the end of a sentence, and then the way out if one is known.
fn explained(problem: &str) -> String {
    let way_out = match problem.split([':', ',']).next() {
        Some("OOMKilled") => memory::WAY_OUT,
        Some("Evicted") => {
            "Request more of that resource in spec.pod.resources, and raise any limit."
        }
        Some("ErrImagePull" | "ImagePullBackOff") => {
            "If the registry needs a login, the Job's namespace needs a pull Secret: see spec.pod.imagePullSecrets, or the chart's jobs.copyPullSecrets."
        }
        _ => return format!("({problem})."),
    };
    format!("({problem}). {way_out}")
}

fn stuck(reason: Reason, message: String) -> Progress {
    Progress::Running(Some(Condition::stalled(reason, message).with_exit()))
}

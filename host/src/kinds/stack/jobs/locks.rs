//! Finds out whether one of the Stack's own Pods holds a lock, and whether that Pod is alive.

use runwarden_sdk::{Lock, LockHolder};

use super::liveness;
use crate::api::run::Run;
use crate::api::stack::{ActiveJob, RecordedLock, Stack};
use crate::cluster::{Error, Handle};
use crate::kinds::stack::names;

/// Describes a lock to the lifecycle.
pub async fn describe_lock(
    handle: &Handle<Stack>,
    runs: &[Run],
    held: &RecordedLock,
) -> Result<Lock, Error> {
    let mut lock = Lock::default();
    (lock.id, lock.holder) = (held.id.clone(), held.holder.clone());
    lock.since = held.since.as_ref().and_then(|since| since.parse().ok());

    // Each of the Stack's Pods, with its namespace and whether it is proven to have stopped.
    let (status, mut pods) = (&handle.status, Vec::new());
    let namespace = |job: &ActiveJob| names::job_namespace(&handle.key, job);
    pods.extend(status.job.iter().map(|it| (&it.pod, namespace(it), false)));
    let interrupted = status.interrupted.iter();
    pods.extend(interrupted.map(|it| (&it.job.pod, namespace(&it.job), it.stopped)));
    for run in runs {
        let namespace = run.namespace_name();
        for job in run.jobs() {
            // The end of a plan proves nothing of a Pod that has been left the apply.
            let has_gone_on = run.jobs().any(|it| it.runs_in.as_ref() == Some(&job.name));
            pods.extend((!has_gone_on).then(|| (&job.pod, namespace.into(), job.stopped)));
        }
    }
    let host = held.holder.rsplit('@').next().unwrap_or_default();
    pods.retain(|(pod, ..)| pod.iter().any(|pod| pod.name == host));
    if let Some((Some(pod), namespace, stopped)) = pods.first() {
        (lock.holder_kind, lock.ours, lock.alive) = (LockHolder::Pod, true, Some(false));
        if !stopped {
            let liveness = liveness::read(&handle.cluster, namespace, pod).await?;
            lock.alive = liveness.is_alive();
        }
    }
    Ok(lock)
}

//! What the operator does for a Job while it runs.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;

use super::report;
use crate::api::run::RunStatus;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{Error, Handle};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::runs::RunQueue;
use crate::kinds::stack::state;

/// Nodes are not watched, so a running Job's node is read this often.
const CHECK_EVERY: Duration = Duration::from_secs(30);

/// Creates the further Secrets that a running Job has asked for, and records its Pod in its Run.
pub async fn assist(
    handle: &Handle<Stack>,
    runs: &mut RunQueue,
    job: &ActiveJob,
    report: Option<&Secret>,
) -> Result<(), Error> {
    handle.requeue_after(CHECK_EVERY);
    if let Some(report) = report {
        report::extend(handle, job, report).await?;
    }
    // Without its chunks the Job rescues the state, and its report must still be followed for that.
    if let Err(StepError::Cluster(error)) = state::supply(handle, job).await
        && !error.is_lasting()
    {
        return Err(error);
    }
    let Some(index) = runs.waiting_for(job) else {
        return Ok(());
    };
    let record = |status: &mut RunStatus| {
        if let Some(record) = status.apply.as_mut().or(status.plan.as_mut()) {
            record.pod.clone_from(&job.pod);
        }
    };
    runs.update(handle, index, record).await
}

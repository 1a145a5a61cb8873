//! A Job's report: the Secret in which its Pod claims the work and stores the result.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::api::run::Claim;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{Error, Handle, Severity};
use crate::kinds::stack::names;
use crate::kinds::stack::requests::{create, get, job_api, read_bundle, replace};
use crate::runner::input::Outcome;
use crate::runner::store::{self, BEGAN, CLAIM};

/// Reads the report. A Secret that has its name but not the Job's label does not count.
pub async fn read(handle: &Handle<Stack>, job: &ActiveJob) -> Result<Option<Secret>, Error> {
    let found = get::<Secret>(&job_api(handle, job), &job.name).await?;
    Ok(found.filter(|secret| secret.labels().get(names::JOB) == Some(&job.name)))
}

/// Creates an empty Secret for the report, or for a further part of it.
pub async fn create_part(handle: &Handle<Stack>, job: &ActiveJob, name: &str) -> Result<(), Error> {
    let secret = Secret {
        metadata: names::job_metadata(handle, &job.name, name),
        ..Secret::default()
    };
    create(&job_api(handle, job), &secret).await
}

/// Creates the further parts that a Pod with a large result has asked for.
pub async fn extend(handle: &Handle<Stack>, job: &ActiveJob, parts: usize) -> Result<(), Error> {
    let api = job_api::<Secret>(handle, job);
    for name in (1..parts).map(|index| store::part_name(&job.name, index)) {
        let found = api.get_metadata_opt(&name).await;
        let found = found.map_err(Error::attempting(format!("read Secret {name}")))?;
        if found.is_none() {
            create_part(handle, job, &name).await?;
        }
    }
    Ok(())
}

/// Makes the report immutable, so that no Pod can claim it or write to it.
///
/// Fails with [`Error::Stale`] if the Pod has written anything since the report was read.
pub async fn close(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    report: Option<Secret>,
) -> Result<(), Error> {
    let Some(mut report) = report.filter(|report| report.immutable != Some(true)) else {
        return Ok(());
    };
    report.immutable = Some(true);
    replace(&job_api(handle, job), &report).await
}

/// Copies a state that the Job could not save to Secrets that are never cleaned up. Returns the name
/// of the first.
pub async fn rescue_state(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    outcome: Option<&Outcome>,
) -> Result<Option<String>, Error> {
    let Some(outcome) = outcome.filter(|outcome| outcome.state_unsaved) else {
        return Ok(None);
    };
    let namespace = names::job_namespace(&handle.key, job);
    let bundle = read_bundle(&handle.cluster, &namespace, &job.name, &outcome.digest).await?;
    let Some(packed) = bundle.and_then(|bundle| store::gzip(&bundle.rescued_state?.0)) else {
        return Ok(None);
    };
    let name = format!("{}-rescued", job.name);
    let metadata = |name: &str| names::unowned_metadata(&handle.key, name);
    for secret in store::secrets(&name, &packed, metadata) {
        create(&job_api(handle, job), &secret).await?;
    }
    let message = format!("The state that could not be saved is in the Secret {name}.");
    (handle.event(Severity::Warning, "StateRescued", &message)).await;
    Ok(Some(name))
}

/// Whether an apply may have changed anything. Without a report, assume that it has.
pub fn has_begun(report: Option<&Secret>) -> bool {
    report.is_none_or(|report| store::bytes(report, BEGAN).is_some())
}

/// The Pod that has claimed the work. The Stack's own code could have written these names, and they
/// go into requests and status, so they are sanitized.
pub fn claim(report: &Secret) -> Option<Claim> {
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

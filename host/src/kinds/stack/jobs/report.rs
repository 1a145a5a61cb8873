//! A Job's report: the Secret in which its Pod claims the work and stores the result.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::api::run::Claim;
use crate::api::stack::names::unowned_metadata;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{Error, Handle, Severity, get, secret_key};
use crate::kinds::stack::names;
use crate::kinds::stack::requests::{create, job_api, read_bundle, replace, unless_lost};
use crate::runner::input::Outcome;
use crate::runner::store::{self, ATTACHED, BEGAN, CLAIM, DETAILS, MAX_ATTACHED, MAX_PARTS, PARTS};
use crate::state::gzip;

/// Reads the report. A Secret that has its name but not the Job's label does not count.
pub async fn read(handle: &Handle<Stack>, job: &ActiveJob) -> Result<Option<Secret>, Error> {
    let found = get::<Secret>(&job_api(handle, job), &job.name).await?;
    Ok(found.filter(|secret| secret.labels().get(names::JOB) == Some(&job.name)))
}

/// Creates an empty Secret for the report, or for a further part of it.
pub async fn create_part(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    name: &str,
    label: Option<&str>,
) -> Result<(), Error> {
    let mut secret = Secret {
        metadata: names::job_metadata(handle, &job.name, name),
        ..Secret::default()
    };
    secret
        .labels_mut()
        .extend(label.map(|label| (label.into(), "true".into())));
    create(&job_api(handle, job), &secret).await
}

/// Creates the further parts that a Pod with a large result has asked for.
pub async fn extend(handle: &Handle<Stack>, job: &ActiveJob, report: &Secret) -> Result<(), Error> {
    let api = job_api::<Secret>(handle, job);
    let asked = |key, most: usize| store::get(report, key).unwrap_or(0).min(most);
    let wanted = [
        (
            store::attachment_name(&job.name),
            0..asked(ATTACHED, MAX_ATTACHED),
            Some(names::JOB_ATTACHMENT),
        ),
        (
            store::details_name(&job.name),
            0..asked(DETAILS, MAX_PARTS),
            None,
        ),
        (job.name.clone(), 1..asked(PARTS, MAX_PARTS), None),
    ];
    // The last part is created last, so it stands for them all.
    for (name, indexes, label) in wanted
        .into_iter()
        .filter(|(_, indexes, _)| !indexes.is_empty())
    {
        let last = store::part_name(&name, indexes.end - 1);
        let found = api.get_metadata_opt(&last).await;
        if found
            .map_err(Error::attempting(format!("read Secret {last}")))?
            .is_none()
        {
            for index in indexes {
                create_part(handle, job, &store::part_name(&name, index), label).await?;
            }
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
    let (api, attachment) = (job_api(handle, job), store::attachment_name(&job.name));
    let packed = match bundle.map(|bundle| (bundle.rescued_state, bundle.attachment)) {
        Some((Some(json), _)) => Some(gzip(&json.0)),
        Some((_, Some(digest))) => {
            unless_lost(store::read_bytes(&api, &attachment, Some(&digest)).await)?
        }
        _ => None,
    };
    let Some(packed) = packed else {
        return Ok(None);
    };
    let name = format!("{}-rescued", job.name);
    let metadata = |name: &str| unowned_metadata(&handle.key.namespace, &handle.key.name, name);
    for secret in store::secrets(&name, &packed, metadata) {
        create(&api, &secret).await?;
    }
    let message = format!("The state that could not be saved is in the Secret {name}.");
    (handle.event(Severity::Warning, "StateRescued", &message)).await;
    Ok(Some(name))
}

/// Whether an apply may have changed anything. Without a report, assume that it has.
pub fn has_begun(report: Option<&Secret>) -> bool {
    report.is_none_or(|report| secret_key(report, BEGAN).is_some())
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

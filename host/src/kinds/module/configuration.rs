//! Uploads a Module's root module as a configuration version. An upload starts no run.

use std::time::Duration;

use serde_json::json;

use super::{root_module, workspace};
use crate::api::module::{ConfigurationVersion, Module};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::client::{Entry, Request};
use crate::hcp::runs::{Observed, Retry};
use crate::lifecycle::{Condition, Reason, backoff};

#[derive(Default)]
pub struct Cache {
    /// The digest of the last upload that failed.
    retry: Retry<String>,
    /// How many have failed in a row. Each may have left an empty version on the server.
    failures: u32,
}

const TYPE: &str = "configuration-versions";
const UPLOADED: &str = "uploaded";
/// The server has deleted the files, as it does when a version is old and not the current one.
const ARCHIVED: &str = "archived";
const WHILE_PROCESSED: Duration = Duration::from_secs(2);

/// Takes over the upload of HashiCorp's operator, and the run that it started for it, so that a
/// takeover repeats neither. It must come before any write of status, which would hide whether
/// that operator had seen the current spec.
pub fn inherit(handle: &mut Handle<Module>) {
    let object = handle.object();
    let seen = object
        .status
        .as_ref()
        .and_then(|it| it.lifecycle.common.observed_generation);
    // A deletion counts as a generation too.
    let is_current =
        seen.map(|it| it + i64::from(handle.is_deleting())) >= object.metadata.generation;
    let inputs = root_module::inputs(&object.spec);
    let status = &mut handle.status;
    let Some(version) = (status.configuration_version.as_mut()).filter(|it| it.digest.is_none())
    else {
        return;
    };
    version.digest = Some(if is_current {
        inputs.digest()
    } else {
        "outdated".to_owned()
    });
    let ran = status
        .lifecycle
        .run
        .as_ref()
        .and_then(|run| run.configuration_version.as_ref());
    if is_current && ran == Some(&version.id) {
        status.lifecycle.memory.inherit_inputs(inputs);
    }
}

/// Uploads the spec's code if the workspace lacks it. Returns why no run can use it yet, if none can.
pub async fn sync(
    handle: &mut Handle<Module>,
    Cache { retry, failures }: &mut Cache,
    observed: &Observed,
) -> Result<Option<Condition>, Error> {
    let digest = root_module::inputs(&handle.object().spec).digest();
    let is_there =
        |it: &ConfigurationVersion| it.digest.as_ref() == Some(&digest) && it.status != ARCHIVED;
    if !handle.status.configuration_version.iter().any(is_there) {
        if retry.is_due(handle, &digest) {
            match upload(handle, observed, &digest).await {
                Err(Error::Condition(why)) => {
                    let mut periods = observed.periods;
                    periods.poll = backoff(periods.poll, periods.sync, *failures);
                    *failures = failures.saturating_add(1);
                    retry.failed(digest, why, periods);
                }
                uploaded => *failures = uploaded.map(|()| 0)?,
            }
        }
        if let Some(why) = retry.requeue(handle) {
            return Ok(Some(why));
        }
    }
    workspace::link(handle).await?;
    let is_final = |it: &ConfigurationVersion| matches!(it.status.as_str(), UPLOADED | "errored");
    if !handle.status.configuration_version.iter().all(is_final) {
        refresh(handle, observed).await?;
    }
    Ok(why_unusable(handle))
}

/// The id of the version to run. A destroy that has none gets the workspace's current one.
pub async fn to_run(
    handle: &mut Handle<Module>,
    observed: &Observed,
) -> Result<Option<String>, Condition> {
    let version = handle.status.configuration_version.as_ref();
    let Some(id) = version
        .filter(|it| it.status == UPLOADED)
        .map(|it| it.id.clone())
    else {
        return Ok(None);
    };
    if observed.snapshot.configuration_version.as_ref() != Some(&id) {
        refresh(handle, observed).await?;
    }
    why_unusable(handle).map_or(Ok(Some(id)), Err)
}

/// If this is cut short, the next upload replaces a version that no run has used.
async fn upload(
    handle: &mut Handle<Module>,
    observed: &Observed,
    digest: &str,
) -> Result<(), Error> {
    let (client, snapshot) = (&observed.session.client, &observed.snapshot);
    let folder = snapshot
        .attributes
        .working_directory
        .as_deref()
        .unwrap_or_default();
    let archive = root_module::archive(&handle.object().spec, folder).map_err(|error| {
        let message = format!("The workspace's working directory cannot hold the module: {error}.");
        Condition::stalled(Reason::BackendRefused, message)
    })?;
    handle.save_as_precondition().await?;
    let body = json!({"data": {"type": TYPE, "attributes": {"auto-queue-runs": false}}});
    let request = Request::post(&["workspaces", &snapshot.id, TYPE]).body(body);
    let needs = "a user or team token that may plan in the workspace. An organization token cannot";
    let created: Entry = (client.one(request).await).map_err(|it| it.condition_needing(needs))?;
    let uploaded = client
        .upload("the module", created.text("upload-url"), archive)
        .await;
    observed.subscription.written();
    uploaded?;
    let message = format!("Uploaded configuration version {}.", created.id);
    handle.status.configuration_version = Some(ConfigurationVersion {
        status: "pending".to_owned(),
        id: created.id,
        digest: Some(digest.to_owned()),
    });
    (handle.event(Severity::Normal, "ModuleUploaded", &message)).await;
    Ok(handle.save_result().await?)
}

async fn refresh(handle: &mut Handle<Module>, observed: &Observed) -> Result<(), Condition> {
    if let Some(version) = &mut handle.status.configuration_version {
        let found = observed
            .session
            .client
            .optional(Request::get(&[TYPE, &version.id]));
        let found: Option<Entry> = found.await.map_err(|error| error.condition())?;
        let gone = if version.status == UPLOADED {
            ARCHIVED
        } else {
            "errored"
        };
        version.status = found.map_or(gone.to_owned(), |it| it.text("status").to_owned());
    }
    Ok(())
}

fn why_unusable(handle: &Handle<Module>) -> Option<Condition> {
    let ConfigurationVersion { id, status, .. } = handle.status.configuration_version.as_ref()?;
    match status.as_str() {
        UPLOADED => None,
        "errored" => {
            let message = format!(
                "The server could not process configuration version {id}. To upload it again, change `spec.restartedAt`."
            );
            Some(Condition::stalled(Reason::SourceUnavailable, message))
        }
        _ => {
            handle.requeue_after(WHILE_PROCESSED);
            let message = format!("Waiting for the server to process configuration version {id}.");
            Some(Condition::reconciling(Reason::BackendBusy, message))
        }
    }
}

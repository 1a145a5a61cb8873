//! Reads the outputs of a workspace's current state, and publishes them as `<name>-outputs`.

use jiff::Timestamp;
use runwarden_sdk::Phase;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::observed::Observed;
use super::retry::Retry;
use super::secrets::Secrets;
use crate::api::workspace::Workspace;
use crate::cluster::outputs::{self, Output, Receipt};
use crate::cluster::{Error, Handle};
use crate::hcp;

use crate::hcp::client::{self, Client, Failure, Request, Resource};
use crate::hcp::resources::{Snapshot, StateVersion};
use crate::lifecycle::{Condition, Reason, Redactor};

#[derive(Default)]
pub struct Cache {
    /// What is known to be published.
    receipt: Receipt,
    /// The id of the last state version whose outputs could not be read.
    retry: Retry<String>,
}

/// Publishes the outputs of `snapshot`'s state, unless they are published already. Returns why
/// that is not possible, if it is not.
pub async fn publish(
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
    observed: &Observed,
    snapshot: &Snapshot,
    secrets: &Secrets<'_>,
) -> Result<Option<Condition>, Error> {
    let Some(state) = snapshot.state.version() else {
        return Ok(None);
    };
    if state.processed == Some(false) || snapshot.state_is_coming(Timestamp::now()) {
        return Ok(Some(pending()));
    }
    // An output that holds the unreadable value would not be recognized, and would go to the ConfigMap.
    if secrets.has_unreadable_value(handle) {
        return Ok(None);
    }
    if cache.retry.is_due(handle, &state.id) {
        match refresh(handle, &mut cache.receipt, observed, state, secrets).await {
            Ok(()) => {}
            Err(hcp::Error::Cluster(Error::Stale)) => return Err(Error::Stale),
            // The Secret and the ConfigMap are watched, so a change to either requeues the object.
            Err(hcp::Error::Cluster(error)) => return Ok(Some(error.condition())),
            Err(hcp::Error::Condition(why)) => {
                cache.retry.failed(state.id.clone(), why, observed.periods);
            }
        }
    }
    if let Some(why) = cache.retry.requeue(handle) {
        return Ok(Some(why));
    }
    if let Some(run) = (snapshot.current_run.as_ref()).filter(|run| run.phase == Phase::Succeeded) {
        let shown = handle.status.run_status.get_or_insert_default();
        shown.output_run_id = Some(run.id.clone());
    }
    Ok(None)
}

#[derive(Deserialize)]
struct Attributes {
    name: String,
    sensitive: bool,
    value: Option<Box<RawValue>>,
}

async fn refresh(
    handle: &mut Handle<Workspace>,
    receipt: &mut Receipt,
    observed: &Observed,
    state: &StateVersion,
    secrets: &Secrets<'_>,
) -> Result<(), hcp::Error> {
    let (workspace, version) = (&observed.snapshot.id, &state.id);
    if outputs::are_current(handle, version, receipt).await? {
        return Ok(());
    }
    let read = read(&observed.session.client, workspace, state).await;
    let mut outputs = read.map_err(|error| match error.status() {
        Some(503) => pending(),
        Some(404) => Condition::stalled(
            Reason::BackendRefused,
            format!("{error}. The token needs permission to read outputs."),
        ),
        _ => error.condition(),
    })?;
    let (redactor, is_known) = (secrets.in_outputs(), secrets.were_applied(handle));
    // After a Secret is rotated, the state holds the old value until an apply. That value is no
    // longer known, so the outputs that held it stay secret.
    let earlier = std::mem::take(&mut handle.status.secret_outputs);
    for output in outputs.iter_mut().filter(|output| !output.sensitive) {
        if holds_secret(&output.value, &redactor) || (!is_known && earlier.contains(&output.name)) {
            output.sensitive = true;
            handle.status.secret_outputs.push(output.name.clone());
        }
    }
    Ok(outputs::publish(handle, version, &[("workspaceID", workspace)], &outputs).await?)
}

fn holds_secret(value: &RawValue, secrets: &Redactor) -> bool {
    fn within(value: &Value, secrets: &Redactor) -> bool {
        match value {
            Value::String(text) => secrets.finds(text),
            Value::Array(items) => items.iter().any(|item| within(item, secrets)),
            Value::Object(members) => members
                .iter()
                .any(|(key, item)| secrets.finds(key) || within(item, secrets)),
            _ => false,
        }
    }
    // Numbers are exact only in the text, and strings are unescaped only once parsed.
    secrets.finds(value.get())
        || serde_json::from_str(value.get()).is_ok_and(|value| within(&value, secrets))
}

/// Returns every output or an error, because a missing value must never replace a good one.
async fn read(
    client: &Client,
    workspace: &str,
    state: &StateVersion,
) -> Result<Vec<Output>, client::Error> {
    let mut outputs = Vec::new();
    for listed in list(client, workspace, state).await? {
        let Attributes {
            name,
            sensitive,
            mut value,
        } = listed.attributes;
        if sensitive && value.is_none() {
            let request = Request::get(&["state-version-outputs", &listed.id]);
            let withheld = Failure::Malformed(format!("output {name} has no value"));
            let withheld = client::Error::new(&request, withheld);
            let output = client.one::<Attributes>(request).await?;
            value = Some(output.attributes.value.ok_or(withheld)?);
        }
        outputs.extend(value.map(|value| Output {
            name,
            sensitive,
            value,
        }));
    }
    Ok(outputs)
}

/// A state version's own list can carry the sensitive values, which saves a request for each. But
/// it may need more rights than the workspace's, and is silently empty until the state is processed.
async fn list(
    client: &Client,
    workspace: &str,
    state: &StateVersion,
) -> Result<Vec<Resource<Attributes>>, client::Error> {
    if state.processed == Some(true) {
        let request = Request::get(&["state-versions", &state.id, "outputs"]);
        match client.list(request).await {
            Err(error) if error.is_denied() => {}
            listed => return listed,
        }
    }
    let path = ["workspaces", workspace, "current-state-version-outputs"];
    client.list(Request::get(&path)).await
}

fn pending() -> Condition {
    Condition::reconciling(Reason::OutputsPending, Reason::OutputsPending.meaning())
}

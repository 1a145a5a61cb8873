//! Reads the outputs of a workspace's current state, and publishes them.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::observed::Observed;
use super::retry::Retry;
use super::secrets::Secrets;
use crate::api::CommonStatus;
use crate::api::remote_runs::{RemoteRuns, SECRET_OUTPUTS};
use crate::cluster::outputs::{self, Output, Receipt};
use crate::cluster::{self, Error, Handle};
use crate::hcp;
use crate::lifecycle::errors::printable;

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

/// Publishes the outputs of `snapshot`'s state, unless they are published already. Returns whether
/// they are published now, or why that is not possible.
pub async fn publish(
    handle: &mut Handle<impl RemoteRuns>,
    cache: &mut Cache,
    observed: &Observed,
    snapshot: &Snapshot,
    secrets: &Secrets<'_>,
) -> Result<Result<bool, Condition>, Error> {
    let Some(state) = snapshot.state.version() else {
        return Ok(Ok(false));
    };
    if state.processed == Some(false) || snapshot.state_is_coming(Timestamp::now()) {
        return Ok(Err(pending()));
    }
    // An output that holds the unreadable value would not be recognized, and would go to the ConfigMap.
    if secrets.has_unreadable_value() {
        return Ok(Ok(false));
    }
    if cache.retry.is_due(handle, &state.id) {
        match refresh(handle, &mut cache.receipt, observed, state, secrets).await {
            Ok(()) => {}
            Err(hcp::Error::Cluster(Error::Stale)) => return Err(Error::Stale),
            // The Secret and the ConfigMap are watched, so a change to either requeues the object.
            Err(hcp::Error::Cluster(error)) => return Ok(Err(error.condition())),
            Err(hcp::Error::Condition(why)) => {
                cache.retry.failed(state.id.clone(), why, observed.periods);
            }
        }
    }
    Ok(cache.retry.requeue(handle).map_or(Ok(true), Err))
}

#[derive(Deserialize)]
struct Attributes {
    name: String,
    sensitive: bool,
    value: Option<Box<RawValue>>,
}

async fn refresh<K: RemoteRuns>(
    handle: &mut Handle<K>,
    receipt: &mut Receipt,
    observed: &Observed,
    state: &StateVersion,
    secrets: &Secrets<'_>,
) -> Result<(), hcp::Error> {
    let (workspace, version) = (&observed.snapshot.id, &state.id);
    // The annotation is written before status, so it may be ahead of a status that is not lost.
    let annotated = handle.annotation(SECRET_OUTPUTS).unwrap_or_default();
    let mut names = Vec::from_iter(annotated.split(',').map(str::to_owned));
    let known = &mut K::remote_mut(&mut handle.status).secret_outputs;
    names.retain(|name| !name.is_empty() && !known.contains(name));
    known.extend(names);
    annotate(handle).await?;
    if outputs::are_current(handle, version, receipt).await? {
        return Ok(());
    }
    let is_encrypted = observed.snapshot.attributes.hyok_enabled;
    let read = read(&observed.session.client, workspace, state, is_encrypted).await;
    let (mut outputs, withheld) = read.map_err(|error| match error.status() {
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
    let secret_outputs = &mut K::remote_mut(&mut handle.status).secret_outputs;
    let earlier = std::mem::take(secret_outputs);
    for output in outputs.iter_mut().filter(|output| !output.sensitive) {
        if holds_secret(&output.value, &redactor) || (!is_known && earlier.contains(&output.name)) {
            output.sensitive = true;
            secret_outputs.push(output.name.clone());
        }
    }
    annotate(handle).await?;
    outputs::publish(handle, version, &[("workspaceID", workspace)], &outputs).await?;
    report_withheld(handle.common(), &withheld);
    Ok(())
}

/// Copies `status.secretOutputs` to the annotation.
async fn annotate<K: RemoteRuns>(handle: &mut Handle<K>) -> Result<(), Error> {
    let names = K::remote(&handle.status).secret_outputs.join(",");
    let value = Some(&*names).filter(|names| !names.is_empty());
    handle.annotate(&[(SECRET_OUTPUTS, value)]).await
}

/// The object stays ready, so that whatever needs only the other outputs goes on.
fn report_withheld(status: &mut CommonStatus, names: &[String]) {
    if names.is_empty() {
        return status.clear_condition(outputs::SENSITIVE);
    }
    let (reason, names) = (Reason::OutputsEncrypted, printable(&names.join(", "), 500));
    let message = format!(
        "The server has only placeholders for these outputs, so they are not published: {names}. {}",
        reason.exit()
    );
    status.set_condition(outputs::SENSITIVE, false, reason, &message, cluster::now());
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

/// Returns every output or an error, because a missing value must never replace a good one. Of an
/// encrypted state's sensitive outputs it returns only the names.
async fn read(
    client: &Client,
    workspace: &str,
    state: &StateVersion,
    is_encrypted: bool,
) -> Result<(Vec<Output>, Vec<String>), client::Error> {
    let (mut outputs, mut withheld) = (Vec::new(), Vec::new());
    for listed in list(client, workspace, state).await? {
        let Attributes {
            name,
            sensitive,
            mut value,
        } = listed.attributes;
        if sensitive && is_encrypted {
            withheld.push(name);
            continue;
        }
        if sensitive && value.is_none() {
            let request = Request::get(&["state-version-outputs", &listed.id]);
            let no_value = Failure::Malformed(format!("output {name} has no value"));
            let no_value = client::Error::new(&request, no_value);
            let output = client.one::<Attributes>(request).await?;
            value = Some(output.attributes.value.ok_or(no_value)?);
        }
        outputs.extend(value.map(|value| Output {
            name,
            sensitive,
            value,
        }));
    }
    Ok((outputs, withheld))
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
            // Some servers page this list in a new order each time.
            Err(error) if error.is_denied() || matches!(error.failure, Failure::Malformed(_)) => {}
            listed => return listed,
        }
    }
    let path = ["workspaces", workspace, "current-state-version-outputs"];
    client.list(Request::get(&path)).await
}

fn pending() -> Condition {
    Condition::reconciling(Reason::OutputsPending, Reason::OutputsPending.meaning())
}

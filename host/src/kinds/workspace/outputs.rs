//! Reads the outputs of a workspace's current state, and keeps `<name>-outputs` true to them.

use std::time::Instant;

use jiff::Timestamp;
use runwarden_sdk::Phase;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Workspaces;
use super::secrets::Secrets;
use crate::api::workspace::Workspace;
use crate::cluster::outputs::{self, Output, Receipt};
use crate::cluster::{Cause, Error, Handle};
use crate::hcp::Error as Trouble;
use crate::hcp::Session;
use crate::hcp::client::{self, Client, Failure, Request, Resource};
use crate::hcp::resources::{Snapshot, StateVersion};
use crate::lifecycle::{Condition, Health, Reason, Redactor};

/// What is known to be published, or why it could not be.
#[derive(Default)]
pub struct Notes {
    receipt: Receipt,
    /// With the state version that it concerns, and when to ask the server again.
    refusal: Option<(String, Instant, Condition)>,
}

/// Publishes the outputs if they are not in place. Returns why they are not, if they are not.
pub async fn publish(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
    session: &Session,
    snapshot: &Snapshot,
    secrets: &Secrets<'_>,
) -> Result<Option<Condition>, Error> {
    let Some(state) = snapshot.state.version().filter(|_| !handle.is_deleting()) else {
        return Ok(None);
    };
    if state.processed == Some(false) || snapshot.state_is_coming(Timestamp::now()) {
        return Ok(Some(pending()));
    }
    // Without a value to look for, an output that holds it would go to the ConfigMap.
    if secrets.has_lost_one(handle) {
        return Ok(None);
    }
    notes.refusal.take_if(|(version, again_at, _)| {
        *version != state.id || *again_at <= Instant::now() || handle.cause == Cause::Edited
    });
    if notes.refusal.is_none() {
        match refresh(
            handle,
            &mut notes.receipt,
            &session.client,
            snapshot,
            state,
            secrets,
        )
        .await
        {
            Ok(()) => {}
            Err(Trouble::Cluster(Error::Stale)) => return Err(Error::Stale),
            // The watch on both objects brings the next try as soon as one of them changes.
            Err(Trouble::Cluster(error)) => return Ok(Some(error.condition())),
            Err(Trouble::Condition(why)) => {
                let pause = if why.health == Health::Stalled {
                    hcp.options.workspace_sync_period
                } else {
                    hcp.sessions.options.poll_interval
                };
                notes.refusal = Some((state.id.clone(), Instant::now() + pause, why));
            }
        }
    }
    if let Some((_, again_at, why)) = &notes.refusal {
        handle.requeue_after(again_at.saturating_duration_since(Instant::now()));
        return Ok(Some(why.clone()));
    }
    if let Some(run) = snapshot
        .current_run
        .as_ref()
        .filter(|run| run.phase == Phase::Succeeded)
    {
        handle
            .status
            .run_status
            .get_or_insert_default()
            .output_run_id = Some(run.id.clone());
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
    client: &Client,
    snapshot: &Snapshot,
    state: &StateVersion,
    secrets: &Secrets<'_>,
) -> Result<(), Trouble> {
    let version = &state.id;
    if outputs::are_current(handle, version, receipt).await? {
        return Ok(());
    }
    let mut outputs = read(client, &snapshot.id, state).await.map_err(|error| {
        Trouble::Condition(match error.status() {
            Some(503) => pending(),
            Some(404) => Condition::stalled(
                Reason::BackendRefused,
                format!("{error}. The token needs permission to read outputs."),
            ),
            _ => error.condition(),
        })
    })?;
    let (redactor, is_known) = (secrets.in_outputs(), secrets.were_applied(handle));
    // A value that has been rotated stays in the state until an apply, and can no longer be found.
    let earlier = std::mem::take(&mut handle.status.secret_outputs);
    for output in outputs.iter_mut().filter(|output| !output.sensitive) {
        if holds_secret(&output.value, &redactor) || (!is_known && earlier.contains(&output.name)) {
            output.sensitive = true;
            handle.status.secret_outputs.push(output.name.clone());
        }
    }
    Ok(outputs::publish(handle, version, &[("workspaceID", &snapshot.id)], &outputs).await?)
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

/// Every output or an error: a missing value must never replace a good one.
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
            let withheld = client::Error {
                request: request.to_string(),
                failure: Failure::Malformed(format!("output {name} has no value")),
            };
            value = Some(
                client
                    .one::<Attributes>(request)
                    .await?
                    .attributes
                    .value
                    .ok_or(withheld)?,
            );
        }
        outputs.extend(value.map(|value| Output {
            name,
            sensitive,
            value,
        }));
    }
    Ok(outputs)
}

/// A state version's own list can carry the sensitive values, which spares a request for each. But
/// it may need more rights than the workspace's, and is silently empty until the state is processed.
async fn list(
    client: &Client,
    workspace: &str,
    state: &StateVersion,
) -> Result<Vec<Resource<Attributes>>, client::Error> {
    if state.processed == Some(true) {
        match client
            .list(Request::get(&["state-versions", &state.id, "outputs"]))
            .await
        {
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

//! Kubernetes Events.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Api, ObjectMeta, PostParams};

use super::MANAGER;
use crate::lifecycle::errors::printable;

const MAX_MESSAGE: usize = 1000;

/// An Event's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The event is expected.
    Normal,
    /// The event may need a person's attention.
    Warning,
}

/// Logs a message and creates an Event for it. A failure to create the Event is only logged.
pub async fn record(
    events: &Api<Event>,
    about: ObjectReference,
    severity: Severity,
    reason: &str,
    message: &str,
) {
    let message = printable(message, MAX_MESSAGE);
    match severity {
        Severity::Normal => tracing::info!(reason, "{message}"),
        Severity::Warning => tracing::warn!(reason, "{message}"),
    }
    let now = jiff::Timestamp::now();
    let prefix = about.name.as_deref().unwrap_or(MANAGER);
    let prefix = prefix.get(..200).unwrap_or(prefix);
    let prefix = prefix.trim_end_matches(['.', '-']);
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{prefix}.{:x}", now.as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: about,
        type_: Some(format!("{severity:?}")),
        reason: Some(reason.to_owned()),
        message: Some(message),
        source: Some(EventSource {
            component: Some(MANAGER.to_owned()),
            host: None,
        }),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        ..Event::default()
    };
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::debug!(%error, "cannot raise an Event");
    }
}

//! One Workspace or Stack, as far as the commands care.

use std::collections::BTreeMap;
use std::fmt;

use anstyle::Style;
use kube::api::DynamicObject;
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Kind, Phase};
use serde::Serialize;
use serde_json::{Value, json};

use super::words::clean;
use crate::api::{LifecycleStatus, StatusCondition};
use crate::cli::terminal::{GREEN, PLAIN, RED, YELLOW};
use crate::cluster;
use crate::lifecycle::{Reason, annotations};

/// An object as it was read. None of its text holds a terminal escape or a line break.
#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub deleting_since: Option<Timestamp>,
    /// Whether the spec has changed since the operator wrote the status.
    pub outdated: bool,
    pub status: LifecycleStatus,
    annotations: BTreeMap<String, String>,
    /// The spec and the status, for the fields that only one kind has.
    fields: Value,
}

/// Which condition is true, most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Stalled,
    Reconciling,
    /// The operator has written no conditions.
    Unknown,
    Ready,
}

/// The unfinished run at the head of the queue.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub id: &'a str,
    pub operation: &'a str,
    pub phase: &'a str,
}

impl Item {
    pub fn new(kind: Kind, object: DynamicObject) -> Self {
        let (metadata, mut fields) = (object.metadata, object.data);
        clean(&mut fields);
        let status = fields.get("status").cloned().unwrap_or_default();
        let status: LifecycleStatus = serde_json::from_value(status).unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.retain(|_, value| !value.contains(char::is_control));
        Self {
            kind,
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            deleting_since: (metadata.deletion_timestamp).map(|time| cluster::timestamp(time.0)),
            outdated: status.common.observed_generation < metadata.generation,
            status,
            annotations,
            fields,
        }
    }

    pub fn state(&self) -> State {
        self.true_condition()
            .map_or(State::Unknown, |(state, _)| state)
    }

    /// The condition that is true.
    pub fn condition(&self) -> Option<&StatusCondition> {
        self.true_condition().map(|(_, condition)| condition)
    }

    pub fn reason(&self) -> Option<Reason> {
        Reason::named(&self.condition()?.reason)
    }

    pub fn message(&self) -> &str {
        let unseen = "The operator has not reported on it.";
        self.condition().map_or(unseen, |it| &it.message)
    }

    /// The message without its way out, which remedies give as commands.
    pub fn account(&self) -> &str {
        let exit = self.reason().map_or("", Reason::exit);
        self.message().trim_end_matches(exit).trim_end()
    }

    /// When it came to be Ready, Reconciling or Stalled.
    pub fn since(&self) -> Option<Timestamp> {
        self.condition()?
            .last_transition_time
            .as_ref()?
            .parse()
            .ok()
    }

    pub fn head(&self) -> Option<Head<'_>> {
        let other = self.status.blocking_run.as_ref().map(|run| Head {
            id: &run.id,
            operation: &run.operation,
            phase: &run.phase,
        });
        other.or_else(|| self.unfinished())
    }

    /// The run that status follows, unless it has ended.
    pub fn unfinished(&self) -> Option<Head<'_>> {
        let run = self.status.memory.tracked.as_ref();
        run.filter(|run| !run.phase.has_ended()).map(|run| Head {
            id: &run.id,
            operation: run.operation.as_str(),
            phase: run.phase.as_str(),
        })
    }

    /// The run whose plan awaits confirmation.
    pub fn awaiting(&self) -> Option<Head<'_>> {
        self.head()
            .filter(|run| run.is(Phase::AwaitingConfirmation))
    }

    /// Whether the run that status follows ended in an error, or never ended.
    pub fn has_failed(&self) -> bool {
        let tracked = self.status.memory.tracked.as_ref();
        // A destroy that leaves resources has failed, although the backend says otherwise.
        tracked.is_some_and(|run| matches!(run.phase, Phase::Failed | Phase::Vanished))
            || self.deleting_since.is_some()
                && matches!(
                    self.reason(),
                    Some(Reason::RunFailed | Reason::RetryScheduled)
                )
    }

    pub fn is_drifted(&self) -> bool {
        (self.status.common.condition("Drifted")).is_some_and(StatusCondition::is_true)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotations::value(&self.annotations, key)
    }

    /// Whether the operator has acted on this value of a request annotation.
    pub fn has_served(&self, key: &str, value: &str) -> bool {
        self.status.memory.has_served(key, value)
    }

    /// The text at a JSON pointer into the object.
    pub fn field(&self, pointer: &str) -> Option<&str> {
        (self.fields.pointer(pointer)?.as_str()).filter(|text| !text.is_empty())
    }

    /// A Workspace's page in HCP, or that of one of its runs.
    pub fn url(&self, run: Option<&str>) -> Option<String> {
        let host = self.field("/status/location/host")?;
        let organization = self.field("/status/location/organization")?;
        let name = self.field("/spec/name")?;
        let run = run.map_or_else(String::new, |run| format!("/runs/{run}"));
        Some(format!(
            "https://{host}/app/{organization}/workspaces/{name}{run}"
        ))
    }

    /// What `-o json` prints of it. Keys are only ever added.
    pub fn to_json(&self) -> Value {
        json!({
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "status": self.state(),
            "reason": self.condition().map(|condition| &condition.reason),
            "message": self.message(),
            "since": self.since(),
            "deleting": self.deleting_since.is_some(),
            "drifted": self.is_drifted(),
            "policy": self.status.policy,
            "run": self.status.run,
            "blockingRun": self.status.blocking_run,
            "resources": self.status.resources,
            "locks": self.status.locks,
            "url": self.url(None),
        })
    }

    fn true_condition(&self) -> Option<(State, &StatusCondition)> {
        let states = [State::Stalled, State::Reconciling, State::Ready];
        states.into_iter().find_map(|state| {
            let condition = self.status.common.condition(&state.to_string())?;
            condition.is_true().then_some((state, condition))
        })
    }
}

impl State {
    pub fn style(self) -> Style {
        match self {
            Self::Stalled => RED,
            Self::Reconciling => YELLOW,
            Self::Unknown => PLAIN,
            Self::Ready => GREEN,
        }
    }
}

impl Head<'_> {
    pub fn is(self, phase: Phase) -> bool {
        self.phase == phase.as_str()
    }
}

/// `workspace/demo`.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.as_str().to_lowercase(), self.name)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

//! One object of any kind, and its summary.

use std::collections::BTreeMap;
use std::fmt;

use kube::api::DynamicObject;
use runwarden_sdk::Phase;
use runwarden_sdk::time::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kind::Kind;
use super::text::clean;
use crate::api::{CommonStatus, LifecycleStatus, StatusCondition};
use crate::cluster;
use crate::lifecycle::{Reason, Review, after_discard, annotations};

/// An object as it was read. None of its text holds a terminal escape or a line break.
#[derive(Clone, Debug)]
pub struct Object {
    /// Its kind.
    pub kind: &'static Kind,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID, which tells it from a later object with the same name.
    pub uid: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// When its deletion began.
    pub deleting_since: Option<Timestamp>,
    /// Whether the spec has changed since the operator wrote the status.
    pub outdated: bool,
    /// Its status. For a kind without runs, only `common` is filled in.
    pub status: LifecycleStatus,
    annotations: BTreeMap<String, String>,
    /// The spec and the status, for the fields that only some kinds have.
    fields: Value,
}

/// Which of an object's conditions is true. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    /// Nothing will happen until someone acts.
    Stalled,
    /// Work is in progress, or the object waits as expected.
    Reconciling,
    /// The operator has written no conditions.
    Unknown,
    /// Nothing is left to do.
    Ready,
}

/// A run that has not ended.
#[derive(Clone, Copy, Debug)]
pub struct OpenRun<'a> {
    /// Its id.
    pub id: &'a str,
    /// `apply`, `destroy` or `refresh`.
    pub operation: &'a str,
    /// Its phase.
    pub phase: &'a str,
}

impl Object {
    /// Reads an object of this kind. A status that cannot be parsed counts as empty.
    pub fn new(kind: &'static Kind, object: DynamicObject) -> Self {
        let (metadata, mut fields) = (object.metadata, object.data);
        clean(&mut fields);
        let status = match kind.has_runs() {
            true => LifecycleStatus::deserialize(&fields["status"]).unwrap_or_default(),
            // Such a kind may use a name like `run` for a field of its own.
            false => LifecycleStatus {
                common: CommonStatus::deserialize(&fields["status"]).unwrap_or_default(),
                ..LifecycleStatus::default()
            },
        };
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

    /// Whether another operator is taken to serve it: it has no conditions of ours, and its kind
    /// is not served by default beside HashiCorp's operator.
    pub fn is_foreign(&self) -> bool {
        !self.kind.is_always_served() && self.state() == State::Unknown
    }

    /// Whether it is Ready, Reconciling or Stalled.
    pub fn state(&self) -> State {
        self.true_condition().map_or(State::Unknown, |it| it.0)
    }

    /// Whichever of the conditions Ready, Reconciling and Stalled is true.
    pub fn condition(&self) -> Option<&StatusCondition> {
        self.true_condition().map(|(_, condition)| condition)
    }

    /// That condition's reason, if this release knows it.
    pub fn reason(&self) -> Option<Reason> {
        Reason::named(&self.condition()?.reason)
    }

    /// That condition's message.
    pub fn message(&self) -> &str {
        let unseen = "The operator has not reported on it.";
        self.condition().map_or(unseen, |it| &it.message)
    }

    /// The message without the reason's standard advice, which the remedies give as commands.
    pub fn short_message(&self) -> &str {
        let exit = self.reason().map_or("", Reason::exit);
        let instead = self.status.memory.discarded_by().map(after_discard);
        let message = self.message().trim_end_matches(exit);
        message
            .trim_end_matches(&instead.unwrap_or_default())
            .trim_end()
    }

    /// When it became Ready, Reconciling or Stalled.
    pub fn since(&self) -> Option<Timestamp> {
        let time = self.condition()?.last_transition_time.as_ref()?;
        time.parse().ok()
    }

    /// The run at the head of the queue.
    pub fn head(&self) -> Option<OpenRun<'_>> {
        let other = self.status.blocking_run.as_ref().map(|run| OpenRun {
            id: &run.id,
            operation: &run.operation,
            phase: &run.phase,
        });
        other.or_else(|| self.unfinished())
    }

    /// The run that status follows, unless it has ended.
    pub fn unfinished(&self) -> Option<OpenRun<'_>> {
        let run = self.status.memory.tracked.as_ref();
        run.filter(|run| !run.phase.has_ended()).map(|run| OpenRun {
            id: &run.id,
            operation: run.operation.as_str(),
            phase: run.phase.as_str(),
        })
    }

    /// The run whose plan awaits confirmation.
    pub fn awaiting(&self) -> Option<OpenRun<'_>> {
        self.head().filter(|it| it.is(Phase::AwaitingConfirmation))
    }

    /// Where the review of that plan stands.
    pub fn review(&self) -> Option<&Review> {
        let run = self.awaiting()?;
        self.status.review.as_ref().filter(|it| it.run == run.id)
    }

    /// The current run's operation and phase, as in `apply:planning`.
    pub fn run_in_brief(&self) -> Option<String> {
        let followed = (self.status.run.as_ref()).map(|run| (&*run.operation, &*run.phase));
        let (operation, phase) =
            (self.head().map(|run| (run.operation, run.phase))).or(followed)?;
        Some(format!(
            "{operation}:{}",
            phase.replace("-confirmation", "")
        ))
    }

    /// The id of the run that status follows, whether or not it has ended.
    pub fn followed_run(&self) -> Option<&str> {
        self.status.run.as_ref().map(|run| run.id.as_str())
    }

    /// The id of the run at the head of the queue, or else of the run that status follows.
    pub fn current_run(&self) -> Option<&str> {
        self.head().map(|run| run.id).or(self.followed_run())
    }

    /// Whether the run that status follows has failed or vanished.
    pub fn has_failed(&self) -> bool {
        let tracked = self.status.memory.tracked.as_ref();
        // A destroy that leaves resources has failed, although its phase says `succeeded`.
        tracked.is_some_and(|run| matches!(run.phase, Phase::Failed | Phase::Vanished))
            || self.deleting_since.is_some()
                && matches!(
                    self.reason(),
                    Some(Reason::RunFailed | Reason::RetryScheduled)
                )
    }

    /// Whether it is stalled or awaits an approval.
    pub fn needs_a_person(&self) -> bool {
        self.state() == State::Stalled || self.reason() == Some(Reason::AwaitingApproval)
    }

    /// The value for `runwarden.io/override`, while a policy that can be overridden blocks it.
    pub fn overridable(&self) -> Option<&str> {
        let is_refused = self.reason().is_some_and(Reason::is_policy_refusal);
        self.status.common.consent.as_deref().filter(|_| is_refused)
    }

    /// Whether the last drift check found differences.
    pub fn is_drifted(&self) -> bool {
        (self.status.common.condition("Drifted")).is_some_and(StatusCondition::is_true)
    }

    /// The policies that it names.
    pub fn policies(&self) -> Vec<&str> {
        annotations::names(&self.annotations, annotations::POLICIES)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotations::value(&self.annotations, key)
    }

    /// Its spec.
    pub fn spec(&self) -> &Value {
        &self.fields["spec"]
    }

    /// Its name and spec as the type of its kind.
    pub fn typed<K: DeserializeOwned>(&self) -> serde_json::Result<K> {
        serde_json::from_value(json!({"metadata": {"name": self.name}, "spec": self.spec()}))
    }

    /// Its status, with the fields that only its kind has.
    pub fn raw_status(&self) -> &Value {
        &self.fields["status"]
    }

    /// The text at a JSON pointer into the spec or the status, unless it is empty.
    pub fn field(&self, pointer: &str) -> Option<&str> {
        (self.fields.pointer(pointer)?.as_str()).filter(|text| !text.is_empty())
    }

    /// The page of its workspace in HCP, or of one of its runs.
    pub fn url(&self, run: Option<&str>) -> Option<String> {
        let host = self.field("/status/location/host")?;
        let organization = self.field("/status/location/organization")?;
        let name = match self.kind.policy_kind? {
            runwarden_sdk::Kind::Module => self.field("/status/workspaceName")?,
            _ => self.field("/spec/name")?,
        };
        let run = run.map_or_else(String::new, |run| format!("/runs/{run}"));
        Some(format!(
            "https://{host}/app/{organization}/workspaces/{name}{run}"
        ))
    }

    /// Its summary as JSON. Scripts read it, so keys are only ever added.
    pub fn summary(&self) -> Value {
        json!({
            "kind": self.kind.name(),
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
            "review": self.review(),
            "resources": self.status.resources,
            "locks": self.status.locks,
            "expiresAt": self.status.expires_at,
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

impl OpenRun<'_> {
    /// Whether the run is in this phase.
    pub fn is(self, phase: Phase) -> bool {
        self.phase == phase.as_str()
    }

    /// Whether the run is a destroy.
    pub fn is_destroy(self) -> bool {
        self.operation == runwarden_sdk::Operation::Destroy.as_str()
    }
}

/// Writes `workspace/demo`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.singular(), self.name)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

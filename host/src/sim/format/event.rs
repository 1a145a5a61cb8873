//! The events of a scenario's timeline.

use std::collections::BTreeMap;
use std::fmt;

use runwarden_sdk::time::Duration;
use runwarden_sdk::{Actor, ApplyMethod, DeletionPolicy, Operation, Phase};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Either, Expect, NewCommit, Others, Word};
use crate::lifecycle::Reason;

/// Something that happens. One that needs a run or a lock waits for it, for up to 24h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "kebab-case")]
#[schemars(rename = "Event")]
pub enum Event {
    /// This much time passes.
    Wait(Duration),
    /// Time passes until this is true.
    Until(Condition),
    /// This must be true now.
    Expect(Box<Expect>),

    /// A person deletes the object.
    Delete,
    /// A person deletes its CRD, and so the object.
    DeleteCrd,
    /// A person asks the operator for a run. During deletion, that is a destroy.
    Request(RunType),
    /// The input of this name changes, as `variable/cidr` or `source`.
    Change(String),
    /// Its repository gets a new commit. That changes a Stack's input `commit`.
    Commit(Either<String, NewCommit>),
    /// From now on, this is what the other objects are doing.
    Fleet(Others),
    /// A person edits the object.
    Edit(Edit),
    /// A person approves the waiting plan with `runwarden.io/approve`. Policies still review it.
    Approve,
    /// This person approves the waiting plan by name.
    ApproveAs(Either<String, Person>),
    /// This person rejects it.
    RejectAs(Either<String, Person>),
    /// A person overrides the policy that status offers to have overridden.
    Override,
    /// A person acknowledges the run that left the state suspect, or else a policy's removal.
    Acknowledge,
    /// A person sets `runwarden.io/abandon`.
    Abandon,
    /// A person names the lock in `runwarden.io/unlock`.
    RequestUnlock,

    /// A person applies the manifest again under another name, for the same workspace or state.
    Copy,
    /// A person deletes that copy.
    DeleteCopy,
    /// The object is put back from a backup that holds no status.
    Restore,
    /// The policy under test disappears from the platform's namespace.
    RemovePolicy,
    /// It comes back.
    RestorePolicy,
    /// The state cannot be read any more.
    StateUnreadable,
    /// It can be read again.
    StateReadable,

    /// A person starts a run directly: in HCP, or by creating a Run.
    Start(Either<Word<Operation>, NewRun>),
    /// A person confirms the waiting plan directly, without the operator. No policy is asked.
    Confirm,
    /// A person discards the waiting plan directly.
    Discard,
    /// A person cancels the executing run directly.
    Cancel,
    /// Someone else locks the state.
    Lock(Holder),
    /// They unlock it.
    Unlock,
    /// A person changes the state without a run, so that it holds this many resources.
    Resources(u64),
    /// The infrastructure drifts from the state.
    Drift,
    /// From now on every run succeeds, and a person does what the object's status asks for.
    Help,

    /// The operator restarts.
    Restart,
    /// The service that executes runs cannot be reached for this long. The timeline carries on meanwhile.
    Outage(Duration),
    /// The operator's next request suffers this fault.
    Fault(Fault),
}

/// A moment to wait for. Every key that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    /// The run with this number, counted from 1, exists.
    pub run: Option<usize>,
    /// That run, or else the latest, has reached this phase.
    pub phase: Option<Word<Phase>>,
    /// The object's conditions give this reason.
    pub reason: Option<Word<Reason>>,
}

/// A change to the object. What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Edit {
    /// Its deletion policy.
    pub deletion_policy: Option<Word<DeletionPolicy>>,
    /// Its apply method.
    pub apply_method: Option<Word<ApplyMethod>>,
    /// Whether a policy may expire it.
    pub allow_expiry: Option<bool>,
    /// Labels to set, or with `null` to remove.
    pub labels: BTreeMap<String, Option<String>>,
    /// Annotations to set, or with `null` to remove.
    pub annotations: BTreeMap<String, Option<String>>,
    /// All the objects that depend on it.
    pub dependents: Option<Vec<String>>,
    /// All the objects that it depends on, and whether each is ready.
    pub dependencies: Option<BTreeMap<String, bool>>,
    /// The commit that each of these has now applied.
    pub applied_commits: BTreeMap<String, String>,
}

/// The author of an Approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Person {
    /// Their name.
    pub user: String,
    /// Their groups.
    #[serde(default)]
    pub groups: Vec<String>,
}

/// A run that someone other than the operator starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewRun {
    /// What it does.
    pub operation: Word<Operation>,
    /// Whether it stops after planning.
    pub plan_only: Option<bool>,
    /// The addresses that it is limited to.
    #[serde(default)]
    pub targets: Vec<String>,
    /// Whether it is applied without a review. By default, on a Workspace with applyMethod auto.
    pub auto_apply: Option<bool>,
    /// By default, `person`. A Workspace's `backend` starts runs too, as on a push.
    pub started_by: Option<Word<Actor>>,
}

/// The kind of run that a person asks the operator for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunType {
    /// Plan and apply.
    Apply,
    /// Plan only.
    Plan,
    /// Refresh the state.
    Refresh,
}

/// Who locks the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// A person. The operator cannot tell whether they are still working.
    User,
    /// Someone else's pod. The operator cannot tell it from a person.
    Pod,
    /// An earlier Pod of the Stack's own, which is known to be alive.
    #[serde(rename = "own-pod")]
    OwnPod,
}

/// What can go wrong around one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The operator crashes before it has recorded what it means to do.
    CrashBeforeIntent,
    /// It crashes after that, before the request leaves.
    CrashBeforeRequest,
    /// It crashes after the request is served, before it has recorded the result.
    CrashAfterRequest,
    /// The request never arrives.
    LostRequest,
    /// The request is served, and the reply is lost.
    LostReply,
    /// The operator gives up on the reply, and the request is served 30s later.
    LateRequest,
    /// The same, but a run is created 90s later, which is after the request's deadline.
    OverdueRequest,
    /// The service replies that it is busy.
    Busy,
    /// The service refuses the request.
    Refused,
    /// The next reconcile reads the object as it was before the request.
    StaleObject,
    /// For 15s, the service reports things as they were before the request.
    StaleBackend,
    /// The request is served, and the API server fails to store the result.
    LostResult,
    /// The next observation fails with an error from the API server.
    FailedObservation,
    /// The next reconcile finds a policy busy with other objects, and is put off for 5s.
    BusyPolicy,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 14] = [
        Self::CrashBeforeIntent,
        Self::CrashBeforeRequest,
        Self::CrashAfterRequest,
        Self::LostRequest,
        Self::LostReply,
        Self::LateRequest,
        Self::OverdueRequest,
        Self::Busy,
        Self::Refused,
        Self::StaleObject,
        Self::StaleBackend,
        Self::LostResult,
        Self::FailedObservation,
        Self::BusyPolicy,
    ];
}

impl From<String> for Person {
    fn from(user: String) -> Self {
        let groups = Vec::new();
        Self { user, groups }
    }
}

impl From<Word<Operation>> for NewRun {
    fn from(operation: Word<Operation>) -> Self {
        Self {
            operation,
            plan_only: None,
            targets: Vec::new(),
            auto_apply: None,
            started_by: None,
        }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// With the derived implementation, the YAML reader would take the event after a bare `- change` for its value.
impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneEvent;

        impl<'de> de::Visitor<'de> for OneEvent {
            type Value = Event;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an event, such as `delete` or `wait: 10m`")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Event, E> {
                Event::deserialize(name.into_deserializer()).map_err(|error: E| {
                    if error.to_string().contains("newtype variant") {
                        E::custom(format!("`{name}` needs a value; write `{name}: ...`"))
                    } else {
                        error
                    }
                })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Event, A::Error> {
                let event = Event::deserialize(MapAccessDeserializer::new(&mut map))?;
                map.next_key::<String>()?.map_or(Ok(event), |key| {
                    let fix = format!("`{key}` is a second event; give it a `- ` of its own");
                    Err(de::Error::custom(fix))
                })
            }
        }

        deserializer.deserialize_any(OneEvent)
    }
}

/// As a test file spells it.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::flow::item(self))
    }
}

impl fmt::Display for RunType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

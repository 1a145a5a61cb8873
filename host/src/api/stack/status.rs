//! What the operator reports about a Stack.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InputsStatus, SourceStatus};
use crate::api::LifecycleStatus;
use crate::api::run::{Claim, RunJob};
use crate::api::schema::is_default;

/// The Stack's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StackStatus {
    /// What every kind reports.
    #[serde(flatten)]
    pub lifecycle: LifecycleStatus,
    /// The Job that is running. A Stack has one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<ActiveJob>,
    /// The last Job that ended with no result, or with no Run left to record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<InterruptedJob>,
    /// The state as it was last seen. A state with another lineage or a lower serial counts as lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateStatus>,
    /// A digest of the backend to which a Job has moved the state from previousBackend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_moved_to: Option<String>,
    /// How many times a person has accepted a lost state. Each acceptance counts once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted_losses: i64,
    /// What is known of a git or Flux source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: SourceStatus,
    /// What is needed to tell whether the inputs have changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: InputsStatus,
    /// The Job that has read the outputs again, after they and the last Run's report were lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs_from: Option<RunJob>,
}

/// A Job that is running, or is about to be created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveJob {
    /// Its name.
    pub name: String,
    /// What it does.
    pub step: JobStep,
    /// The plan's Job, if this is an apply that is left to that Job's Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_in: Option<String>,
    /// The Run that it serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// That Run's number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number: i64,
    /// Whether it destroys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destroys: bool,
    /// The Pod that has claimed its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Claim>,
    /// Whether it is in the state namespace, because the Stack's namespace is being deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub teardown: bool,
    /// Whether it plans another git reference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preview: bool,
    /// A digest of the backend or of the git reference that it was given, or the commit that it lists.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The name of the state in the state store that it may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

/// A Job that ended with no result, or with no Run left to record it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterruptedJob {
    /// The Job.
    pub job: ActiveJob,
    /// Whether its engine is proven to have stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// Whether it may have created resources that the state does not record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_unsaved: bool,
}

/// What a Job does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobStep {
    /// Plans a Run.
    Plan,
    /// Applies a Run's plan.
    Apply,
    /// Releases locks.
    Unlock,
    /// Polls git for a new commit.
    Poll,
    /// Lists the files of a new commit.
    List,
    /// Reads the state.
    Read,
    /// Copies the state from the previous backend.
    Move,
}

/// A state as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateStatus {
    /// A digest of the backend and workspace that held it.
    #[serde(default)]
    pub backend: String,
    /// In the state store, the namespace and name of the Secret that lists its versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// In the state store, the number of its current version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    /// Something that has happened to its Secrets since that version was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    /// A digest of where it is, which is the same for every Stack that names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// When the Stack first named it. If absent, that is the Stack's creation time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// The Stack that named it first, if that is another, as namespace/name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owned_by: Option<String>,
    /// A Stack whose state looks like this one, and that a person has declared separate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub separate_from: Option<String>,
    /// Whether a Job has read it since the Stack's deletion began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_in_deletion: bool,
    /// The state's unique id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<String>,
    /// A number that never decreases within a lineage. Under Pulumi it is the time of the last write, in milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<i64>,
    /// How many resources it held. Absent after a Job that may have changed it and could not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<i64>,
    /// The operations that an interrupted run left pending. Each is the operation, a space and the address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending_operations: Vec<String>,
    /// Why the last Job rejected the state that it found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<String>,
    /// The locks that the last Job ran into, under a backend of your own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<RecordedLock>,
}

/// A lock that a Job ran into.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedLock {
    /// Its id.
    pub id: String,
    /// Its holder, as user@host.
    pub holder: String,
    /// When it was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
}

impl AsRef<LifecycleStatus> for StackStatus {
    fn as_ref(&self) -> &LifecycleStatus {
        &self.lifecycle
    }
}

impl AsMut<LifecycleStatus> for StackStatus {
    fn as_mut(&mut self) -> &mut LifecycleStatus {
        &mut self.lifecycle
    }
}

impl ActiveJob {
    /// The name of the Kubernetes Job whose Pod does the work.
    pub fn host(&self) -> &str {
        self.runs_in.as_deref().unwrap_or(&self.name)
    }
}

impl JobStep {
    /// Whether its Job runs the engine, and does not only look at the source.
    pub fn runs_engine(self) -> bool {
        !matches!(self, Self::Poll | Self::List)
    }
}

impl fmt::Display for JobStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Unlock => "unlock",
            Self::Poll => "poll",
            Self::List => "list",
            Self::Read => "read",
            Self::Move => "move",
        })
    }
}

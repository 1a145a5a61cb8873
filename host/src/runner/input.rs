//! A Job's input and its results. Most of these types hold secrets, so they have no `Debug`.
//!
//! A Job can outlive an upgrade of the operator, so fields are only ever added, each with a
//! default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use k8s_openapi::ByteString;
use runwarden_sdk::{Engine, PendingOperation, Plan, Report, RunError};
use serde::{Deserialize, Serialize};

use super::backend::{Endpoint, Grant};
use super::details::StoredPlan;
use super::engine::{self, Backend, HeldLock, Output, Request, Variable};
use super::git::{Auth, Reference, Repository};
use super::standby::Standby;
use crate::api::stack::ReportTool;
use crate::api::stack::footprint::{Footprint, Listing};
use crate::lifecycle::digest;

/// Everything that one Job needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobInput {
    /// What to do.
    pub work: Work,
    /// What to add to the engine's environment.
    pub env: BTreeMap<String, String>,
    /// What the operator adds to it.
    #[serde(default)]
    pub defaults: super::environment::Defaults,
    /// Values to keep out of logs and errors.
    pub secrets: Vec<String>,
    /// Folders that outlive the Pod.
    pub durable: Vec<PathBuf>,
    /// For each of those folders, the PersistentVolumeClaim and any sub-path that is mounted there.
    #[serde(default)]
    pub volumes: BTreeMap<PathBuf, PathBuf>,
    /// The Stack's namespace.
    #[serde(default)]
    pub namespace: String,
    /// Whether instance keys in the state may come from a Secret.
    #[serde(default)]
    pub hides_keys: bool,
    /// The state that the Job must find. On any other, it fails before it changes anything.
    pub pin: Option<Pin>,
    /// What the Job may do in the state store, if it uses that.
    pub store: Option<Grant>,
    /// Where to fetch the whole source of which the inputs have an excerpt, in the order to try.
    #[serde(default)]
    pub origins: Vec<Code>,
    /// The servers that modules and submodules may come from, with their credentials.
    #[serde(default)]
    pub logins: Vec<Repository>,
    /// The token of each registry, by its host.
    #[serde(default)]
    pub registry_tokens: BTreeMap<String, String>,
    /// The URL of the provider cache, if there is one.
    pub provider_cache: Option<String>,
    /// What the Pod waits for once it has made a plan with changes.
    pub standby: Option<Standby>,
}

/// What a Job does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Make a plan, and save it in the report.
    Plan {
        /// What to plan from.
        inputs: Inputs,
        /// What kind of plan.
        request: Request,
    },
    /// Apply the plan that an earlier Job saved.
    Apply {
        /// That Job's name.
        planned_by: String,
        /// The digest that its [`Bundle`] had when it was reviewed.
        digest: String,
        /// The variables' current values. Only the ephemeral ones are used.
        #[serde(default)]
        variables: Vec<Variable>,
    },
    /// Read the state, and change nothing.
    Read {
        /// The inputs, which say where the state is.
        inputs: Inputs,
    },
    /// Copy the state from another backend, and read it.
    Move {
        /// The inputs, which say where the state belongs.
        inputs: Inputs,
        /// Where it is.
        from: Backend,
        /// The workspace there.
        workspace: Option<String>,
    },
    /// Release locks.
    Unlock {
        /// The inputs, which say where the state is.
        inputs: Inputs,
        /// The locks' ids.
        locks: Vec<String>,
    },
    /// Find the commit that a reference names.
    Poll(Remote),
    /// List the files of a commit or an artifact.
    List(Code),
}

/// What a run is made from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    /// The engine.
    pub engine: Engine,
    /// The code.
    pub code: Code,
    /// Whether the code is an archive of only a part of its commit.
    #[serde(default)]
    pub is_excerpt: bool,
    /// The folder of the root module within the code.
    pub path: String,
    /// The files of variables, by their paths from that folder.
    #[serde(default)]
    pub var_files: Vec<String>,
    /// The variables.
    pub variables: Vec<Variable>,
    /// Where the state is.
    pub backend: Backend,
    /// The Terraform workspace or Pulumi stack.
    pub workspace: Option<String>,
    /// Pulumi's secrets provider.
    pub secrets_provider: Option<String>,
    /// Whether Pulumi updates without `--plan`.
    #[serde(default)]
    pub unenforced: bool,
    /// The tools to run after a plan.
    #[serde(default)]
    pub reports: Vec<ReportTool>,
}

/// Where the code comes from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Code {
    /// Files by their paths.
    Files(BTreeMap<String, ByteString>),
    /// A commit to check out.
    Git(Remote),
    /// A Flux source's artifact to download.
    Artifact(Artifact),
    /// An earlier checkout, or the part of it that was used.
    Archive(ByteString),
}

/// What a Flux source's status says of its artifact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Artifact {
    /// The source's kind, namespace and name.
    pub source: String,
    /// Where source-controller serves it.
    pub url: String,
    /// The algorithm, a colon and the checksum.
    pub digest: String,
    /// What it was made from, such as `main@sha1:…`.
    pub revision: String,
    /// Why Flux cannot look for a newer one.
    pub failure: Option<String>,
}

/// A reference in a git repository.
#[derive(Clone, Serialize, Deserialize)]
pub struct Remote {
    /// The repository's URL.
    pub url: String,
    /// The credentials.
    pub auth: Auth,
    /// The reference.
    pub reference: Reference,
}

/// The identity of a state when it was last read. Without it, a lost state would look like an empty
/// one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// Its lineage.
    pub lineage: String,
    /// Its serial.
    pub serial: Option<u64>,
}

/// How a Job's work ended. It holds no secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    /// Why it failed.
    pub error: Option<RunError>,
    /// A short summary of the plan; `None` if there is nothing to apply.
    pub changes: Option<String>,
    /// The commit that was checked out or found.
    pub commit: Option<String>,
    /// The email address of its author, if it was checked out from git.
    pub author: Option<String>,
    /// What a full plan, and then its apply, used of the source, with the id of the commit or artifact.
    pub uses: Option<(String, Footprint)>,
    /// The state at the end; `None` if it could not be read.
    pub state: Option<StateFacts>,
    /// A digest of where that state is.
    pub location: Option<String>,
    /// The variables that the module declares ephemeral; `None` unless a plan got that far.
    pub ephemeral: Option<Vec<String>>,
    /// Whether instance keys may come from a Secret; `None` unless a plan got that far.
    pub hides_keys: Option<bool>,
    /// Why the state that was found is not the pinned one.
    pub mismatch: Option<String>,
    /// The locks that blocked the work.
    pub locks: Vec<HeldLock>,
    /// Whether an apply could not save its state.
    pub state_unsaved: bool,
    /// Whether the Pod waits for the plan's apply.
    pub stands_by: bool,
    /// The digest of the packed [`Bundle`].
    pub digest: String,
}

/// Facts about a state that are not secret. The default describes a state that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateFacts {
    /// Its lineage.
    pub lineage: Option<String>,
    /// Its serial.
    pub serial: Option<u64>,
    /// How many resources it holds.
    pub resources: u64,
    /// The operations that an interrupted run began and did not finish.
    pub pending_operations: Vec<PendingOperation>,
}

/// A Job's results other than its [`Outcome`]. They can be large.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bundle {
    /// What the plan was made from, with any checkout as an archive.
    pub inputs: Option<Inputs>,
    /// What a full plan used of its commit.
    pub footprint: Option<Footprint>,
    /// What kind of plan it is.
    pub request: Request,
    /// The engine's saved plan.
    pub plan: Option<ByteString>,
    /// Where that plan expects the state store.
    pub endpoint: Option<Endpoint>,
    /// About how many gzipped bytes the state will take after the apply.
    pub state_size: u64,
    /// The plan's summary, for policies.
    pub summary: Option<Plan>,
    /// The plan with its secrets masked, for policies that ask for its details.
    pub masked_plan: Option<StoredPlan>,
    /// What the tools of `spec.reports` said about the plan.
    pub reports: BTreeMap<String, Report>,
    /// The plan's text, for people.
    pub text: Option<String>,
    /// The state's outputs; `None` if it could not be read.
    pub outputs: Option<BTreeMap<String, Output>>,
    /// The state that an apply could not save.
    pub rescued_state: Option<ByteString>,
    /// The files of a commit; `None` if there are too many.
    pub listing: Option<Listing>,
    /// The digest of the report's attachment: a large plan, or a large rescued state, gzipped. It
    /// is kept apart, so that reading the rest does not cost several times a state's size.
    pub attachment: Option<String>,
}

/// The fields of a [`Bundle`] that the operator reads. A plan's text can be as large as its state,
/// and is skipped without being held in memory.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of Bundle")]
pub struct BundleExcerpt {
    pub inputs: Option<Inputs>,
    pub summary: Option<Plan>,
    pub outputs: Option<BTreeMap<String, Output>>,
    pub rescued_state: Option<ByteString>,
    pub listing: Option<Listing>,
    pub attachment: Option<String>,
}

impl Code {
    /// A digest of what is followed, if this is a git reference or a Flux source.
    pub fn reference(&self) -> Option<String> {
        match self {
            Self::Git(remote) => Some(remote.digest()),
            Self::Artifact(artifact) => Some(Artifact::reference(&artifact.source)),
            Self::Files(_) | Self::Archive(_) => None,
        }
    }
}

impl Artifact {
    /// A digest of a source's kind, namespace and name.
    pub fn reference(source: &str) -> String {
        digest([source])[..24].to_owned()
    }

    /// What stands for a commit in status. One commit can give several artifacts.
    pub fn id(&self) -> String {
        let checksum = self.digest.rsplit(':').next();
        format!("{:.64}", checksum.unwrap_or_default())
    }

    /// The commit, manifest or set of objects that it was made from.
    pub fn commit(&self) -> &str {
        self.revision.rsplit(':').next().unwrap_or_default()
    }
}

impl Remote {
    /// A digest of the URL and the reference, without the credentials.
    pub fn digest(&self) -> String {
        digest([&self.url, &self.reference.to_string()])[..24].to_owned()
    }

    /// The same repository at one commit.
    pub fn at(&self, commit: String) -> Self {
        Self {
            reference: Reference::Commit(commit),
            ..self.clone()
        }
    }

    /// The repository.
    pub fn repository(&self) -> Repository {
        Repository {
            url: self.url.clone(),
            auth: self.auth.clone(),
        }
    }
}

impl Pin {
    /// Fails, with the reason, unless `found` is the pinned state or a later version of it.
    pub fn check(&self, found: &StateFacts) -> Result<(), String> {
        match (&found.lineage, found.serial, self.serial) {
            (None, ..) => Err(format!("The state {self} is gone.")),
            (Some(lineage), ..) if *lineage != self.lineage => Err(format!(
                "The state {self} has been replaced by another, of lineage {lineage}."
            )),
            (_, Some(serial), Some(pinned)) if serial < pinned => Err(format!(
                "The state {self} has been rolled back to serial {serial}."
            )),
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.lineage, self.serial.unwrap_or_default())
    }
}

impl StateFacts {
    /// How many pending operations are listed: enough to act on, and few enough for status.
    pub const MAX_PENDING: usize = 50;
}

impl From<&engine::State> for StateFacts {
    fn from(state: &engine::State) -> Self {
        Self {
            lineage: state.lineage.clone(),
            serial: state.serial,
            resources: state.resources,
            pending_operations: (state.pending_operations.iter())
                .take(Self::MAX_PENDING)
                .cloned()
                .collect(),
        }
    }
}

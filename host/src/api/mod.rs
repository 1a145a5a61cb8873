//! The Kubernetes resources that Runwarden serves.

pub mod run;
pub mod stack;
mod status;
pub mod workspace;

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use runwarden_sdk::{ApplyMethod, DeletionPolicy, Engine, Kind};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use status::{BlockingRun, CommonStatus, Condition, LastDecision, LockStatus, RunSummary};

/// A kind of object whose lifecycle the operator drives.
pub trait Managed:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Its status, which has [`CommonStatus`] flattened into it.
    type Status: AsRef<CommonStatus>
        + AsMut<CommonStatus>
        + Clone
        + Default
        + Serialize
        + Send
        + Sync;

    /// The kind, as policies are told it.
    const KIND: Kind;
    /// The finalizer that keeps it until its deletion is done.
    const FINALIZER: &'static str;

    /// Its stored status.
    fn status(&self) -> Option<&Self::Status>;
    /// What executes its runs.
    fn engine(&self) -> Engine;
    /// The most that deleting it may do.
    fn deletion_policy(&self) -> DeletionPolicy;
    /// Who approves its plans by default.
    fn apply_method(&self) -> ApplyMethod;
}

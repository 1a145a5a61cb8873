//! The traits that a kind's API types implement.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use runwarden_sdk::{ApplyMethod, DeletionPolicy, Engine, Kind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{CommonStatus, LifecycleStatus};
use crate::lifecycle::Memory;

/// A kind of object that the operator reconciles.
pub trait Managed:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// The kind's status type.
    type Status: Status + Clone + Default + Serialize + Send + Sync;

    /// The value of `kind`, such as `Workspace`.
    const KIND: &'static str;
    /// The finalizer that keeps an object until its deletion is done.
    const FINALIZER: &'static str;

    /// What stands between the object's name and `-outputs` in the name of its outputs.
    const OUTPUTS_INFIX: &'static str = "";

    /// The object's stored status.
    fn status(&self) -> Option<&Self::Status>;
}

/// A kind that has runs, which policies control through the lifecycle.
pub trait Runnable: Managed<Status: AsRef<LifecycleStatus> + AsMut<LifecycleStatus>> {
    /// The kind as policies see it.
    const POLICY_KIND: Kind;

    /// The engine that executes the object's runs.
    fn engine(&self) -> Engine;
    /// The most destructive thing that deleting the object may do.
    fn deletion_policy(&self) -> DeletionPolicy;
    /// Who approves the object's plans by default.
    fn apply_method(&self) -> ApplyMethod;
    /// Whether a policy may delete the object when it is idle.
    fn allows_expiry(&self) -> bool {
        false
    }
}

/// A status that has [`CommonStatus`] flattened into it.
pub trait Status {
    /// The part that every kind has.
    fn common(&self) -> &CommonStatus;
    /// The part that every kind has, for writing.
    fn common_mut(&mut self) -> &mut CommonStatus;
    /// The lifecycle's memory, if the kind has runs.
    fn memory(&self) -> Option<&Memory> {
        None
    }
}

impl<T: AsRef<LifecycleStatus> + AsMut<LifecycleStatus>> Status for T {
    fn common(&self) -> &CommonStatus {
        &self.as_ref().common
    }

    fn common_mut(&mut self) -> &mut CommonStatus {
        &mut self.as_mut().common
    }

    fn memory(&self) -> Option<&Memory> {
        Some(&self.as_ref().memory)
    }
}

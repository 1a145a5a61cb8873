//! The trait that each kind implements.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use super::{Approvals, Details, Leadership, Loader};
use crate::api::Managed;
use crate::cluster::archive::Archive;
use crate::cluster::{Cluster, Error, Handle, Key};
use crate::hcp::{Hcp, upstream};
use crate::lifecycle::{Bounds, driver};

/// How a reconcile ended that could store the object's status.
pub type Reconciled = driver::Reconciled<Error>;

/// What all kinds share.
pub struct Shared {
    /// The API server, its caches and the work queue.
    pub cluster: Arc<Cluster>,
    /// What people have said of plans.
    pub approvals: Approvals,
    /// The decisions of deleted objects.
    pub archive: Archive,
    /// The sessions with HCP Terraform, so that all kinds share each token's budget.
    pub hcp: Hcp,
    /// The policies that are loaded.
    pub policies: Arc<Loader>,
    /// The details of the plans that policies are reviewing.
    pub details: Details,
    /// Whether this replica may act.
    pub leadership: Leadership,
    /// The label selector of this shard's objects.
    pub selector: Option<String>,
    /// The limits that no policy can lift.
    pub bounds: Bounds,
}

impl Shared {
    /// [`Reconciler::why_not_by_default`] for a kind that HashiCorp's operator may be serving.
    pub async fn why_not_beside_upstream<K: Managed>(&self) -> anyhow::Result<Option<String>> {
        upstream::why_not_by_default::<K>(&self.cluster, &self.hcp.sessions()?.options).await
    }
}

/// Reconciles the objects of one kind. One object never has two reconciles at once.
pub trait Reconciler: Sized + Send + Sync + 'static {
    /// The kind.
    type Object: Managed;
    /// Its flags of `runwarden operator`.
    type Options: clap::Args;
    /// What is held in memory for each object between reconciles. Losing it may only cost requests.
    type Cache: Default + Send + Sync;

    /// The kind's CRD, then those of any objects that belong to it.
    fn crds() -> Vec<CustomResourceDefinition>;

    /// Why the kind must not be served unless `--kinds` names it, for the log. It is asked once, at
    /// start-up, and only if the kind's CRD is installed.
    fn why_not_by_default(
        _shared: &Shared,
    ) -> impl Future<Output = anyhow::Result<Option<String>>> {
        async { Ok(None) }
    }

    /// Checks the options and prepares to serve the kind.
    fn start(
        options: &Self::Options,
        shared: &Shared,
    ) -> impl Future<Output = anyhow::Result<Self>>;

    /// Whether this operator serves the object. If not, nothing is read or written for it.
    fn serves(&self, _object: &ObjectMeta) -> bool {
        true
    }

    /// Watches whatever else should requeue the kind's objects, for as long as the operator runs.
    fn watch(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Reconciles one object, which already has its finalizer. An error is retried with backoff.
    fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Self::Object>,
        cache: &mut Self::Cache,
    ) -> impl Future<Output = Result<Reconciled, Error>> + Send;

    /// Called when an object is gone or no longer served. Its cache has been dropped.
    fn forget(&self, _key: &Key) {}
}

//! Requests to the API server. Each function knows what a 404 or a 409 means for its request.

use std::time::Duration;

use backon::Retryable;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{DeleteParams, ListParams, ObjectList, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;

use super::names;
use crate::api::run::Run;
use crate::api::stack::{ActiveJob, Stack};
use crate::cluster::{
    self, Cause, Cluster, Error, Handle, Key, Readable, patch_error, status_code,
};
use crate::runner::input::BundleExcerpt;
use crate::runner::store;

/// The waits between the tries of [`create`].
const CREATE_PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(500),
    Duration::from_secs(2),
];

/// A namespaced kind that can be read and written.
pub trait Namespaced: cluster::Namespaced + Readable + Serialize {}

impl<K: cluster::Namespaced + Readable + Serialize> Namespaced for K {}

/// The API of a kind in a Job's namespace.
pub fn job_api<K: Namespaced>(handle: &Handle<Stack>, job: &ActiveJob) -> Api<K> {
    handle.cluster.api(&names::job_namespace(&handle.key, job))
}

/// The items of a list. A kind whose CRD has been deleted has none.
pub fn listed<K: Resource<DynamicType = ()> + Clone>(
    list: kube::Result<ObjectList<K>>,
) -> Result<Vec<K>, Error> {
    match list {
        Ok(list) => Ok(list.items),
        Err(error) if status_code(&error) == Some(404) => Ok(Vec::new()),
        Err(error) => Err(Error::attempting(format!("list {}", K::plural(&())))(error)),
    }
}

/// Lists objects that a Job can do without. An operator that may not list them sees none.
pub async fn listed_if_allowed<K: Namespaced>(
    api: &Api<K>,
    which: &ListParams,
) -> Result<Vec<K>, Error> {
    match api.list(which).await {
        Err(error) if status_code(&error) == Some(403) => Ok(Vec::new()),
        list => listed(list),
    }
}

/// Creates an object whose name nobody could have guessed, or that has just been found missing.
///
/// The name makes a repeat harmless, and one dropped connection should not fail a Run.
pub async fn create<K: Namespaced>(api: &Api<K>, object: &K) -> Result<(), Error> {
    let tries = (|| create_once(api, object)).retry(CREATE_PAUSES.into_iter());
    tries.when(|error| !error.is_lasting()).await
}

/// Creates an object with one request. It is not an error if the object already exists.
pub async fn create_once<K: Readable + Serialize>(api: &Api<K>, object: &K) -> Result<(), Error> {
    match api.create(&PostParams::default(), object).await {
        Err(error) if status_code(&error) != Some(409) => {
            let attempt = format!("create {} {}", K::kind(&()), object.name_any());
            Err(Error::attempting(attempt)(error))
        }
        _ => Ok(()),
    }
}

/// Writes an object back. Fails with [`Error::Stale`] if it has changed since it was read.
pub async fn replace<K: Namespaced>(api: &Api<K>, object: &K) -> Result<(), Error> {
    let name = object.name_any();
    let written = api.replace(&name, &PostParams::default(), object).await;
    conditional(written, format!("write {} {name}", K::kind(&()))).map(drop)
}

/// Deletes an object. It is not an error if the object is already gone.
pub async fn delete<K: Namespaced>(
    api: &Api<K>,
    name: &str,
    how: &DeleteParams,
) -> Result<(), Error> {
    match api.delete(name, how).await {
        Err(error) if status_code(&error) == Some(404) => Ok(()),
        deleted => conditional(deleted, format!("delete {} {name}", K::kind(&()))).map(drop),
    }
}

/// The result of a write with a precondition. A changed or deleted object gives [`Error::Stale`].
pub fn conditional<T>(written: kube::Result<T>, attempt: String) -> Result<T, Error> {
    written.map_err(|error| patch_error(error, attempt))
}

/// Reads the bundle in a Job's report. Returns `None` if the report is gone, or no longer has this digest.
pub async fn read_bundle(
    cluster: &Cluster,
    namespace: &str,
    job: &str,
    digest: &str,
) -> Result<Option<BundleExcerpt>, Error> {
    unless_lost(store::read(&cluster.api(namespace), job, Some(digest)).await)
}

/// What was read from a report's Secrets, or `None` if one of them is gone or altered.
pub fn unless_lost<T>(read: Result<T, store::Error>) -> Result<Option<T>, Error> {
    match read {
        Err(store::Error::Request(name, cause)) => {
            Err(Error::attempting(format!("read Secret {name}"))(*cause))
        }
        read => Ok(read.ok()),
    }
}

/// Reads the bundle of a Run's plan Job, if that Job has reported one.
pub async fn read_plan(cluster: &Cluster, run: &Run) -> Result<Option<BundleExcerpt>, Error> {
    match run.jobs().next().map(|job| (&job.name, &job.digest)) {
        Some((job, Some(digest))) => read_bundle(cluster, run.namespace_name(), job, digest).await,
        _ => Ok(None),
    }
}

/// An RBAC rule for the core objects with these names. Without a name, it would cover them all.
pub fn rule(resource: &str, verbs: &[&str], names: Vec<String>) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
        resource_names: Some(names),
        non_resource_urls: None,
    }
}

/// Has these Stacks reconciled, because something that they wait for has changed.
pub fn requeue(cluster: &Cluster, stacks: impl IntoIterator<Item = Key>) {
    for stack in stacks {
        cluster.queue.requeue(&stack, Cause::Progress);
    }
}

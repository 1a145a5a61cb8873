//! Requests to Kubernetes, with what a 404 or a 409 means to each.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, ObjectList, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{Error, status_code};

/// The waits between the tries of [`create`].
const CREATE_PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(500),
    Duration::from_secs(2),
];

/// A kind that lives in a namespace.
pub trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
{
}

impl<K> Namespaced for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
{
}

pub async fn get<K: Namespaced>(api: &Api<K>, name: &str) -> Result<Option<K>, Error> {
    let found = api.get_opt(name).await;
    found.map_err(Error::attempting(format!("read {} {name}", K::kind(&()))))
}

/// A kind whose CRD has been deleted has no objects.
pub fn listed<K: Resource<DynamicType = ()> + Clone>(
    list: kube::Result<ObjectList<K>>,
) -> Result<Vec<K>, Error> {
    match list {
        Ok(list) => Ok(list.items),
        Err(error) if status_code(&error) == Some(404) => Ok(Vec::new()),
        Err(error) => Err(Error::attempting(format!("list {}", K::plural(&())))(error)),
    }
}

/// Creates an object whose name nobody could have guessed, or that has just been found missing.
///
/// The name makes a repeat harmless, and one dropped connection should not fail a Run.
pub async fn create<K: Namespaced>(api: &Api<K>, object: &K) -> Result<(), Error> {
    for pause in CREATE_PAUSES {
        match create_once(api, object).await {
            Err(error) if !error.is_lasting() => tokio::time::sleep(pause).await,
            created => return created,
        }
    }
    create_once(api, object).await
}

pub async fn create_once<K: Namespaced>(api: &Api<K>, object: &K) -> Result<(), Error> {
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
    fenced(written, format!("write {} {name}", K::kind(&()))).map(drop)
}

pub async fn delete<K: Namespaced>(
    api: &Api<K>,
    name: &str,
    how: &DeleteParams,
) -> Result<(), Error> {
    match api.delete(name, how).await {
        Err(error) if status_code(&error) == Some(404) => Ok(()),
        deleted => fenced(deleted, format!("delete {} {name}", K::kind(&()))).map(drop),
    }
}

pub fn fenced<T>(written: kube::Result<T>, attempt: String) -> Result<T, Error> {
    written.map_err(|error| match status_code(&error) {
        Some(404 | 409) => Error::Stale,
        _ => Error::attempting(attempt)(error),
    })
}

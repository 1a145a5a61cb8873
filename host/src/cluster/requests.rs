//! Single requests to the API server that several modules make.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Error, MANAGER, status_code};

/// A kind that can be read from the API server.
pub trait Readable: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Readable for K {}

/// A kind whose objects are in a namespace.
pub trait Namespaced: Resource<DynamicType = (), Scope = NamespaceResourceScope> {}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>> Namespaced for K {}

/// Reads an object from the API server. Returns `None` if it does not exist.
pub async fn get<K: Readable>(api: &Api<K>, name: &str) -> Result<Option<K>, Error> {
    let found = api.get_opt(name).await;
    found.map_err(Error::attempting(format!("read {} {name}", K::kind(&()))))
}

/// Whether the API server serves this kind.
pub async fn is_installed(client: &Client, kind: &ApiResource) -> kube::Result<bool> {
    match client.list_api_group_resources(&kind.api_version).await {
        Ok(listed) => Ok(listed.resources.iter().any(|it| it.kind == kind.kind)),
        Err(error) if status_code(&error) == Some(404) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Parameters that delete this object, and never a newer one with the same name.
pub fn same_uid(object: &impl Resource) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: object.uid(),
        resource_version: None,
    })
}

/// Removes one finalizer. Fails with [`Error::Stale`] if the object changed after it was read.
pub async fn remove_finalizer<K: Readable>(
    api: &Api<K>,
    object: &K,
    finalizer: &str,
) -> Result<(), Error> {
    let Some(index) = object.finalizers().iter().position(|it| it == finalizer) else {
        return Ok(());
    };
    let (name, path) = (object.name_any(), format!("/metadata/finalizers/{index}"));
    let attempt = format!("remove the finalizer from {name}");
    let operations = json!([
        {"op": "test", "path": "/metadata/resourceVersion", "value": object.resource_version()},
        {"op": "test", "path": path, "value": finalizer},
        {"op": "remove", "path": path},
    ]);
    let operations = serde_json::from_value(operations).map_err(kube::Error::SerdeError);
    let patch = Patch::<()>::Json(operations.map_err(Error::attempting(&attempt))?);
    match api.patch(&name, &patch_params(), &patch).await {
        Ok(_) => Ok(()),
        // A failed `test` is a 422 with no causes. A failed validation is a 422 that lists them.
        Err(kube::Error::Api(status))
            if status.code == 422 && status.details.iter().all(|d| d.causes.is_empty()) =>
        {
            Err(Error::Stale)
        }
        Err(error) => Err(patch_error(error, attempt)),
    }
}

/// Parameters that name the operator as the field manager.
pub fn patch_params() -> PatchParams {
    PatchParams::apply(MANAGER)
}

/// Classifies the failure of a patch that had a `resourceVersion` precondition.
pub fn patch_error(error: kube::Error, attempt: String) -> Error {
    match status_code(&error) {
        Some(404 | 409) => Error::Stale,
        _ => Error::attempting(attempt)(error),
    }
}

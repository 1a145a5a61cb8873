//! One namespace of the cluster, as a test sees it.

use anyhow::Result;
use axum::http::Method;
use serde_json::json;

use super::client::expect;
use super::{Cluster, Json, Object};
use crate::tools::{Output, run};

/// Makes and finds objects in one namespace. Kinds that have no namespace work through it too.
#[derive(Clone)]
pub struct Namespace {
    cluster: Cluster,
    name: String,
}

impl Namespace {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The cluster that it is in.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Creates or updates an object, as `kubectl apply --server-side --force-conflicts` does.
    #[track_caller]
    pub fn apply(&self, manifest: impl Into<Json>) -> Object {
        expect(self.try_apply(manifest))
    }

    /// [`Self::apply`], for a manifest that the API server may refuse.
    pub fn try_apply(&self, manifest: impl Into<Json>) -> Result<Object> {
        let manifest = manifest.into();
        let object = self.object(manifest.text("/kind"), manifest.name());
        let query = "?fieldManager=test&force=true&fieldValidation=Strict";
        object.request(Method::PATCH, query, Some(&manifest))?;
        Ok(object)
    }

    /// A handle on an object, which need not exist.
    pub fn object(&self, kind: &str, name: &str) -> Object {
        Object::new(self.clone(), kind, name)
    }

    /// Every object of a kind.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Json> {
        expect(self.try_list(kind))
    }

    /// [`Self::list`], for a kind that may not be served.
    pub fn try_list(&self, kind: &str) -> Result<Vec<Json>> {
        let path = self.cluster.collection(kind, &self.name)?;
        Ok(self
            .cluster
            .request(Method::GET, &path, None)?
            .items("/items"))
    }

    /// Runs `kubectl` in this namespace, as the administrator.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.cluster.kubectl().args(["-n", &self.name]).args(args))
    }

    /// The text of a kubeconfig that acts as a service account of this namespace.
    #[track_caller]
    pub fn kubeconfig_of(&self, service_account: &str) -> String {
        let request = json!({"spec": {"expirationSeconds": 365 * 24 * 60 * 60}});
        let account = self.object("ServiceAccount", service_account);
        let reply = expect(account.request(Method::POST, "/token", Some(&request)));
        self.cluster
            .kubeconfig_for(reply.text("/status/token"), &self.name)
    }

    /// The Namespace object itself, to label or delete.
    pub fn itself(&self) -> Object {
        self.object("Namespace", &self.name)
    }

    pub(super) fn new(cluster: Cluster, name: &str) -> Self {
        Self {
            cluster,
            name: name.to_owned(),
        }
    }
}

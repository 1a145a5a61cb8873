//! Puts objects straight into etcd, as restoring a snapshot does.
//!
//! The API server would give each a new UID, and labels, owner references and digests hold the old.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use serde_json::json;

use super::{ControlPlane, Json};
use crate::loopback::http_client;
use crate::runtime::block_on;
use crate::wait::eventually;

impl ControlPlane {
    /// Stores objects as the API server once served them, and waits until it serves them again.
    /// Only their `resourceVersion` is new. Only for a private control plane.
    pub fn restore(&self, objects: &[Json]) -> Result<()> {
        let mut ordered: Vec<_> = objects.iter().collect();
        // Restore owners first: the garbage collector deletes an object whose owner does not exist
        // yet.
        ordered.sort_by_cached_key(|object| owners_above(object, objects));
        let (http, url) = (http_client(), self.etcd_address() + "/v3/kv/put");
        for object in ordered {
            let value = object
                .clone()
                .with(json!({"metadata": {"resourceVersion": null}}));
            let entry = json!({
                "key": ByteString(self.key_of(object)?.into_bytes()),
                "value": ByteString(serde_json::to_vec(&value)?),
            });
            block_on(async { http.post(&url).body(entry.to_string()).send().await })?
                .error_for_status()?;
        }
        for object in objects {
            let namespace = self.cluster().namespace(object.text("/metadata/namespace"));
            let restored = namespace.object(object.text("/kind"), object.name());
            eventually(&format!("{restored} is restored"), || {
                let found = restored.find().ok().flatten();
                found.is_some_and(|found| found["metadata"]["uid"] == object["metadata"]["uid"])
            });
        }
        Ok(())
    }

    fn key_of(&self, object: &Json) -> Result<String> {
        let namespace = object.text("/metadata/namespace");
        let collection = self.cluster().collection(object.text("/kind"), namespace)?;
        let plural = collection.rsplit('/').next().context("a path is empty")?;
        // Only the keys of custom resources name their group.
        let group = object.text("/apiVersion").split('/').next();
        let group = group.filter(|group| group.contains('.') && !group.ends_with(".k8s.io"));
        let parts = [
            "/registry",
            group.unwrap_or(""),
            plural,
            namespace,
            object.name(),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        Ok(parts.join("/"))
    }
}

/// The length of the object's longest chain of owners.
fn owners_above(object: &Json, all: &[Json]) -> usize {
    let references = object.items("/metadata/ownerReferences");
    let owners = all.iter().filter(|other| {
        references
            .iter()
            .any(|owner| owner["uid"] == other["metadata"]["uid"])
    });
    owners
        .map(|owner| 1 + owners_above(owner, all))
        .max()
        .unwrap_or(0)
}

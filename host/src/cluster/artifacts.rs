//! Pulled artifacts, stored in the namespace of the policy that names them.
//!
//! An artifact is cut into immutable ConfigMaps called `runwarden-artifact-<digest>-<number>`. The last
//! is the first that is not full. Tenants can write them, so what is read here must be verified.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};

use super::{Error, MANAGED_BY, MANAGER, get, status_code};
use crate::oci::{Digest, Packed};
use crate::size::Size;

/// What one ConfigMap or Secret holds of an artifact.
pub const PART: usize = Size::kib(1000).bytes();
/// The label whose value is the artifact's [`id`].
const LABEL: &str = "runwarden.io/artifact";
const KEY: &str = "part";

/// The names of the ConfigMaps of each stored artifact, by namespace and [`id`].
pub type Stored = BTreeMap<(String, String), BTreeSet<String>>;

/// As much of a digest as is used in names and labels.
pub fn id(digest: &Digest) -> &str {
    &digest.hex()[..32]
}

/// The names of the ConfigMaps that `packed` needs.
pub fn names(packed: &Packed) -> impl Iterator<Item = String> {
    (0..=packed.bytes.len() / PART).map(|number| name(&packed.digest, number))
}

/// As much as there is of the artifact, up to a little over `limit`.
pub async fn read(api: &Api<ConfigMap>, digest: &Digest, limit: Size) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for number in 0..=limit.bytes() / PART {
        let found = get(api, &name(digest, number)).await?;
        let part = found.as_ref().map(content).unwrap_or_default();
        bytes.extend_from_slice(part);
        if part.len() != PART {
            break;
        }
    }
    Ok(bytes)
}

/// Stores the artifact, and replaces any part of it that differs.
pub async fn write(api: &Api<ConfigMap>, packed: &Packed) -> Result<(), Error> {
    let parts = packed.bytes.chunks(PART).chain([&[][..]]);
    for (name, part) in names(packed).zip(parts) {
        match get(api, &name).await? {
            Some(found) if !found.labels().contains_key(LABEL) => {
                return Err(Error::Foreign(format!("ConfigMap {name}")));
            }
            Some(found) if content(&found) == part => continue,
            Some(_) => delete(api, &name).await?,
            None => {}
        }
        let labels = [(MANAGED_BY, MANAGER), (LABEL, id(&packed.digest))];
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(labels.map(|(k, v)| (k.into(), v.into())).into()),
                ..ObjectMeta::default()
            },
            binary_data: Some([(KEY.into(), ByteString(part.to_vec()))].into()),
            immutable: Some(true),
            data: None,
        };
        // A conflict means that another replica or shard was first.
        if let Err(error) = api.create(&PostParams::default(), &config_map).await
            && status_code(&error) != Some(409)
        {
            return Err(Error::attempting(format!("create ConfigMap {name}"))(error));
        }
    }
    Ok(())
}

/// The artifacts that are stored where `api` reaches.
pub async fn list(api: &Api<ConfigMap>) -> Result<Stored, Error> {
    let params = ListParams::default().labels(&format!("{LABEL},{MANAGED_BY}={MANAGER}"));
    let listed = api.list_metadata(&params).await;
    let mut stored = Stored::new();
    for part in listed.map_err(Error::attempting("list stored artifacts"))? {
        let id = part.labels().get(LABEL).cloned().unwrap_or_default();
        let parts = stored.entry((part.namespace().unwrap_or_default(), id));
        parts.or_default().insert(part.name_any());
    }
    Ok(stored)
}

/// Deletes one part, if it exists.
pub async fn delete(api: &Api<ConfigMap>, name: &str) -> Result<(), Error> {
    let deleted = api.delete_opt(name, &DeleteParams::default()).await;
    deleted
        .map(drop)
        .map_err(Error::attempting(format!("delete ConfigMap {name}")))
}

fn name(digest: &Digest, number: usize) -> String {
    format!("runwarden-artifact-{}-{number}", id(digest))
}

fn content(part: &ConfigMap) -> &[u8] {
    let bytes = part.binary_data.as_ref().and_then(|data| data.get(KEY));
    bytes.map_or(&[], |bytes| &bytes.0)
}

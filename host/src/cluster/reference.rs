//! The content of a Secret or ConfigMap that a spec refers to.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

/// The kind of object that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A Secret.
    Secret,
    /// A ConfigMap.
    ConfigMap,
}

/// The content of a Secret or ConfigMap.
pub struct Content {
    /// The values, by key. A ConfigMap's `data` and `binaryData` are both here.
    pub data: BTreeMap<String, Vec<u8>>,
    /// The UID of the Secret or ConfigMap.
    pub uid: String,
    /// The annotations of the Secret or ConfigMap.
    pub annotations: BTreeMap<String, String>,
}

impl Content {
    fn new(holder: &impl ResourceExt, binary: &Option<BTreeMap<String, ByteString>>) -> Self {
        let entries = binary.iter().flatten();
        Self {
            data: entries.map(|(k, v)| (k.clone(), v.0.clone())).collect(),
            uid: holder.uid().unwrap_or_default(),
            annotations: holder.annotations().clone(),
        }
    }
}

impl From<&Secret> for Content {
    fn from(secret: &Secret) -> Self {
        Self::new(secret, &secret.data)
    }
}

impl From<&ConfigMap> for Content {
    fn from(map: &ConfigMap) -> Self {
        let mut content = Self::new(map, &map.binary_data);
        let texts = map.data.iter().flatten();
        (content.data).extend(texts.map(|(key, text)| (key.clone(), text.clone().into_bytes())));
        content
    }
}

/// The content of one key of a Secret.
pub fn secret_key<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

//! The parts of an OCI manifest or index that are read and written here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, Error};
use crate::size::Size;

pub const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const IMAGE_INDEX: &str = "application/vnd.oci.image.index.v1+json";
/// The limit on a manifest, an index, a signature and a token.
pub const MAX_DOCUMENT: Size = Size::kib(256);

/// A manifest has `config` and `layers`, and an index has `manifests`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u32,
    pub media_type: String,
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    #[serde(skip_serializing)]
    pub manifests: Vec<Descriptor>,
}

/// A pointer to a blob or a manifest.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: usize,
    #[serde(default, skip_serializing)]
    pub artifact_type: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.to_owned(),
            digest: Digest::of(bytes),
            size: bytes.len(),
            artifact_type: String::new(),
            annotations: BTreeMap::new(),
        }
    }

    /// Checks that `bytes` are what this points to.
    pub fn check(&self, bytes: &[u8]) -> Result<(), Error> {
        match bytes.len() == self.size && Digest::of(bytes) == self.digest {
            true => Ok(()),
            false => Err(Error::Altered("a layer")),
        }
    }
}

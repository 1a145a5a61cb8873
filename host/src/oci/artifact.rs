//! A policy as an OCI artifact, in a registry and packed for keeping in the cluster.
//!
//! A module is the CNCF's wasm artifact: one `application/wasm` layer. Rego has a layer for each file,
//! with the media types of `conftest push`.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;

use super::cosign::{self, Key, Signature};
use super::manifest::{Descriptor, IMAGE_MANIFEST, MAX_DOCUMENT, Manifest};
use super::{Digest, Error, Registry};
use crate::files::read_bounded;
use crate::size::Size;

/// The name of the module among an artifact's [`Files`].
pub const MODULE: &str = "policy.wasm";

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const WASM: &str = "application/wasm";
const REGO_CONFIG: &str = "application/vnd.cncf.openpolicyagent.config.v1+json";
const REGO: &str = "application/vnd.cncf.openpolicyagent.policy.layer.v1+rego";
const DATA: &str = "application/vnd.cncf.openpolicyagent.data.layer.v1+json";
const TITLE: &str = "org.opencontainers.image.title";
/// The start of a packed artifact. Its manifest's length, manifest, layers and signature follow.
const FORMAT: &[u8] = b"runwarden-artifact/1\n";

/// The layers of an artifact, by file name.
pub type Files = BTreeMap<String, Vec<u8>>;

/// An artifact whose bytes match its digest, and which has a trusted signature if one is demanded.
#[derive(Debug, PartialEq, Eq)]
pub struct Artifact {
    manifest: Vec<u8>,
    files: Files,
    signature: Option<Signature>,
}

/// An artifact as it is kept in the cluster.
#[derive(Clone, Debug)]
pub struct Packed {
    /// The digest of the artifact's manifest.
    pub digest: Digest,
    /// What [`Artifact::unpack`] reads.
    pub bytes: Arc<[u8]>,
}

impl Artifact {
    /// Pulls the artifact that has this digest. If there are `keys`, one of them must have signed it.
    /// No layer is downloaded before the signature and the sizes have been checked.
    pub async fn pull(
        registry: &mut Registry,
        digest: &Digest,
        keys: &[Key],
        limit: Size,
    ) -> Result<Self, Error> {
        let manifest = registry.manifest(digest).await?;
        let layers = layers(&manifest, limit)?;
        let signature = match keys {
            [] => None,
            _ => Some(cosign::find(registry, digest, keys).await?),
        };
        let mut files = Files::new();
        for (name, layer) in layers {
            files.insert(name, registry.blob(&layer).await?);
        }
        Ok(Self {
            manifest,
            files,
            signature,
        })
    }

    /// Pushes `files` under `tag`. Equal files give an equal digest, so their signature stays valid.
    pub async fn push(registry: &mut Registry, files: &Files, tag: &str) -> Result<Digest, Error> {
        let (config, manifest) = describe(files);
        let blobs = files.values().chain([&config]).map(Vec::as_slice);
        registry.push(Vec::from_iter(blobs), &manifest, tag).await?;
        Ok(Digest::of(&manifest))
    }

    /// Reads what [`Artifact::pack`] wrote, with every check that [`Artifact::pull`] makes.
    pub fn unpack(
        packed: &[u8],
        digest: &Digest,
        keys: &[Key],
        limit: Size,
    ) -> Result<Self, Error> {
        let damaged = || Error::Altered("its copy");
        let bytes = read_bounded(GzDecoder::new(packed), Self::max_packed(limit));
        let bytes = bytes.ok().flatten().unwrap_or_default();
        let header = (bytes.strip_prefix(FORMAT)).and_then(<[u8]>::split_first_chunk);
        let (length, mut rest) = header.ok_or_else(damaged)?;
        let manifest = rest.split_off(..u32::from_be_bytes(*length) as usize);
        let manifest = (manifest.filter(|it| Digest::of(it) == *digest)).ok_or_else(damaged)?;
        let mut files = Files::new();
        for (name, layer) in layers(manifest, limit)? {
            let blob = rest.split_off(..layer.size).ok_or_else(damaged)?;
            layer.check(blob)?;
            files.insert(name, blob.to_vec());
        }
        let signature: Option<Signature> = serde_json::from_slice(rest).map_err(|_| damaged())?;
        match &signature {
            None if !keys.is_empty() => Err(Error::Unsigned),
            Some(it) if !keys.is_empty() && !it.vouches_for(digest, keys) => Err(Error::Untrusted),
            _ => Ok(Self {
                manifest: manifest.to_vec(),
                files,
                signature,
            }),
        }
    }

    /// The artifact and its signature as one gzipped file. Blocks while it compresses.
    pub fn pack(&self) -> Packed {
        let length = (self.manifest.len() as u32).to_be_bytes();
        let signature = json!(self.signature).to_string();
        let head = [FORMAT, &length, &self.manifest].into_iter();
        let layers = self.files.values().map(Vec::as_slice);
        let mut parts = head.chain(layers).chain([signature.as_bytes()]);
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let written = parts.try_for_each(|part| gzip.write_all(part));
        Packed {
            digest: Digest::of(&self.manifest),
            // Writing to memory cannot fail.
            bytes: written
                .and_then(|()| gzip.finish())
                .unwrap_or_default()
                .into(),
        }
    }

    /// The most that an artifact whose layers have `limit` can take, gzipped or not.
    pub fn max_packed(limit: Size) -> Size {
        Size(limit.bytes().saturating_add(4 * MAX_DOCUMENT.bytes()))
    }

    /// The layers.
    pub fn into_files(self) -> Files {
        self.files
    }
}

/// The config and the manifest of an artifact with these files.
pub(super) fn describe(files: &Files) -> (Vec<u8>, Vec<u8>) {
    let layers = files.iter().map(|(name, bytes)| {
        let media_type = match name.as_str() {
            MODULE => WASM,
            _ if name.ends_with(".rego") => REGO,
            _ => DATA,
        };
        Descriptor {
            annotations: [(TITLE.into(), name.clone())].into(),
            ..Descriptor::of(media_type, bytes)
        }
    });
    let (config_type, config) = match files.get(MODULE) {
        Some(module) => (
            WASM_CONFIG,
            json!({
                "architecture": "wasm",
                "created": "1970-01-01T00:00:00Z",
                "layerDigests": [Digest::of(module)],
                "os": "wasip1",
            }),
        ),
        None => (REGO_CONFIG, json!({})),
    };
    let config = config.to_string().into_bytes();
    let manifest = Manifest {
        schema_version: 2,
        media_type: IMAGE_MANIFEST.into(),
        config: Some(Descriptor::of(config_type, &config)),
        layers: layers.collect(),
        manifests: Vec::new(),
    };
    (config, json!(manifest).to_string().into_bytes())
}

/// A policy's layers by file name, if they fit in `limit` together.
fn layers(manifest: &[u8], limit: Size) -> Result<BTreeMap<String, Descriptor>, Error> {
    let manifest: Manifest = serde_json::from_slice(manifest)
        .map_err(|_| Error::NotAPolicy("its manifest is not valid"))?;
    let (count, mut size) = (manifest.layers.len(), 0usize);
    if count == 0 {
        return Err(Error::NotAPolicy("it is an index, or has no layers"));
    }
    let mut layers = BTreeMap::new();
    for layer in manifest.layers {
        let name = match layer.media_type.as_str() {
            WASM if count == 1 => MODULE.to_owned(),
            REGO | DATA => layer.annotations.get(TITLE).cloned().unwrap_or_default(),
            _ => return Err(Error::NotAPolicy("its layers are not one module, or Rego")),
        };
        size = size.saturating_add(layer.size);
        if name.is_empty() || layers.insert(name, layer).is_some() {
            return Err(Error::NotAPolicy("its files lack names of their own"));
        }
    }
    match size <= limit.bytes() {
        true => Ok(layers),
        false => Err(Error::TooLarge("it", limit)),
    }
}

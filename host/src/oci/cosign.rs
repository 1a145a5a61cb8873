//! The signatures that `cosign sign --key` makes: finding them, and verifying them.
//!
//! cosign 3 writes a bundle that holds a DSSE envelope. It is a referrer of the artifact, or is listed
//! under the tag `sha256-HEX` by a registry without the referrers API. cosign 2 writes a layer under
//! the tag `sha256-HEX.sig`. Only the key is trusted: no transparency log or certificate is consulted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use webpki::{RawPublicKeyEntity, ring};

use super::manifest::{Descriptor, MAX_DOCUMENT, Manifest};
use super::{Digest, Error, Registry};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// Some registries and clients list a bundle under the type of its empty config.
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
/// An attestation by the same key, such as a scanner's report, has another predicate.
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const LEGACY_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const LEGACY_TYPE: &str = "cosign container image signature";
/// How many of the newest signatures are tried in each of the three places.
const MAX_SIGNATURES: usize = 32;

const ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 4] = [
    ring::ECDSA_P256_SHA256,
    ring::ECDSA_P384_SHA256,
    ring::ECDSA_P384_SHA384,
    ring::RSA_PKCS1_2048_8192_SHA256,
];

/// A public key.
#[derive(Clone, Debug)]
pub struct Key(SubjectPublicKeyInfoDer<'static>);

/// A signature and what it signs, both in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "camelCase")]
pub enum Signature {
    /// An in-toto statement in a DSSE envelope.
    Bundle { payload: String, signature: String },
    /// A "simple signing" document.
    Legacy { payload: String, signature: String },
}

impl Key {
    /// The keys in a PEM file, which must have at least one.
    pub fn parse_all(pem: &str) -> Result<Vec<Self>, &'static str> {
        let lines = Vec::from_iter(pem.lines().map(str::trim)).join("\n");
        let keys = SubjectPublicKeyInfoDer::pem_slice_iter(lines.as_bytes());
        match keys.map(|it| it.map(Self)).collect::<Result<Vec<_>, _>>() {
            Ok(keys) if !keys.iter().all(Self::is_supported) => {
                Err("expected an ECDSA P-256, ECDSA P-384 or RSA key")
            }
            Ok(keys) if !keys.is_empty() => Ok(keys),
            _ => Err("expected a PUBLIC KEY in PEM, such as cosign.pub"),
        }
    }

    /// An algorithm for another type of key fails before it looks at the signature.
    fn is_supported(&self) -> bool {
        (self.try_each(b"", b"")).any(|it| it == Err(webpki::Error::InvalidSignatureForPublicKey))
    }

    fn try_each(
        &self,
        message: &[u8],
        signature: &[u8],
    ) -> impl Iterator<Item = Result<(), webpki::Error>> {
        ALGORITHMS.into_iter().map(move |algorithm| {
            RawPublicKeyEntity::try_from(&self.0)?.verify_signature(algorithm, message, signature)
        })
    }
}

impl Signature {
    /// Whether one of `keys` made this signature, over the manifest with this digest.
    pub fn vouches_for(&self, digest: &Digest, keys: &[Key]) -> bool {
        let (Self::Bundle { payload, signature } | Self::Legacy { payload, signature }) = self;
        let [Ok(payload), Ok(signature)] =
            [payload, signature].map(|it| BASE64_STANDARD.decode(it))
        else {
            return false;
        };
        let claim: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let (names_it, message) = match self {
            Self::Bundle { .. } => {
                let mut subjects = claim["subject"].as_array().into_iter().flatten();
                let names_it = subjects.any(|it| it["digest"]["sha256"] == digest.hex());
                let head = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
                let message = [head.into_bytes(), payload].concat();
                (names_it && claim["predicateType"] == PREDICATE, message)
            }
            Self::Legacy { .. } => {
                let claim = &claim["critical"];
                let names_it = claim["image"]["docker-manifest-digest"] == digest.to_string();
                (names_it && claim["type"] == LEGACY_TYPE, payload)
            }
        };
        let mut results = (keys.iter()).flat_map(|key| key.try_each(&message, &signature));
        names_it && results.any(|result| result.is_ok())
    }

    fn in_layer(layer: &Descriptor, blob: &[u8]) -> Option<Self> {
        if let Some(signature) = layer.annotations.get(LEGACY_ANNOTATION).cloned() {
            let payload = BASE64_STANDARD.encode(blob);
            return Some(Self::Legacy { payload, signature });
        }
        let envelope = &serde_json::from_slice::<Value>(blob).ok()?["dsseEnvelope"];
        Some(Self::Bundle {
            payload: envelope["payload"].as_str()?.to_owned(),
            signature: envelope["signatures"][0]["sig"].as_str()?.to_owned(),
        })
    }
}

/// A signature in the registry by one of `keys`, over the manifest with this digest.
pub async fn find(
    registry: &mut Registry,
    digest: &Digest,
    keys: &[Key],
) -> Result<Signature, Error> {
    let tag = format!("manifests/sha256-{}", digest.hex());
    let mut failure = Error::Unsigned;
    for place in [format!("referrers/{digest}"), tag.clone(), tag + ".sig"] {
        match search(registry, &place, digest, keys).await {
            Ok(signature) => return Ok(signature),
            // An outage is the best explanation, because it may hide a good signature.
            Err(error) if error == Error::Unsigned || failure.is_outage() => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn search(
    registry: &mut Registry,
    place: &str,
    digest: &Digest,
    keys: &[Key],
) -> Result<Signature, Error> {
    let listing = parse(optional(registry.document(place).await)?);
    let mut layers = Vec::from_iter(listing.layers.into_iter().rev().take(MAX_SIGNATURES));
    let referrers = listing.manifests.into_iter().rev().filter(may_be_signature);
    for referrer in Vec::from_iter(referrers.take(MAX_SIGNATURES)) {
        let manifest = parse(optional(registry.manifest(&referrer.digest).await)?);
        let mut own = manifest.layers.into_iter();
        layers.extend(own.find(|it| it.media_type.starts_with(BUNDLE)));
    }
    layers.retain(|layer| layer.size <= MAX_DOCUMENT.bytes());
    for layer in &layers {
        let blob = optional(registry.blob(layer).await)?;
        let signature = Signature::in_layer(layer, &blob);
        if let Some(signature) = signature.filter(|it| it.vouches_for(digest, keys)) {
            return Ok(signature);
        }
    }
    Err(match layers.is_empty() {
        true => Error::Unsigned,
        false => Error::Untrusted,
    })
}

fn may_be_signature(referrer: &Descriptor) -> bool {
    let kind = referrer.artifact_type.as_str();
    let predicate = referrer.annotations.get(PREDICATE_ANNOTATION);
    (kind.starts_with(BUNDLE) || ["", EMPTY].contains(&kind))
        && predicate.is_none_or(|it| it == PREDICATE)
}

/// A missing or damaged signature reads as empty, so that it does not hide the others.
fn optional(read: Result<Vec<u8>, Error>) -> Result<Vec<u8>, Error> {
    match read {
        Err(error) if !error.is_outage() => Ok(Vec::new()),
        read => read,
    }
}

fn parse(bytes: Vec<u8>) -> Manifest {
    serde_json::from_slice(&bytes).unwrap_or_default()
}

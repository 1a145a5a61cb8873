//! Policies in OCI registries: references, the registry protocol, the artifact and its cosign signature.
//!
//! A registry is not trusted. Every reply is bounded, every byte is checked against a digest, and no
//! error quotes a reply or a credential.

mod artifact;
mod auth;
mod cosign;
pub mod credentials;
mod error;
#[cfg(test)]
mod fuzz;
mod manifest;
mod reference;
mod registry;
#[cfg(test)]
mod tests;
mod trust;
pub mod workstation;

pub use self::artifact::{Artifact, Files, MODULE, Packed};
pub use self::cosign::Key;
pub use self::error::Error;
pub use self::reference::{Digest, Pinned, Reference, SCHEME};
pub use self::registry::{Registry, client};
pub use self::trust::Trust;

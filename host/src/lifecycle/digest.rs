//! Hashing, hex encoding, and the digests of a run's inputs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The SHA-256 of a list of byte strings, in hex. `["ab", "c"]` and `["a", "bc"]` differ.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    hex(&hash(parts))
}

/// The bytes of [`digest`].
pub(super) fn hash<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// The SHA-256 of one byte string, as `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// The bytes in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut hex = String::with_capacity(bytes.len() * 2);
    for byte in bytes {
        hex.push(digit(byte >> 4));
        hex.push(digit(byte & 15));
    }
    hex
}

/// A short digest for each named input, such as `source` or `variable/cidr`.
///
/// These are stored in status and shown to policies. So that a secret value cannot be guessed from
/// its digest, hash it with something that only its readers know, such as its Secret's UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputDigests(BTreeMap<String, String>);

impl InputDigests {
    /// Adds one input.
    pub fn insert<T: AsRef<[u8]>>(
        &mut self,
        name: impl Into<String>,
        content: impl IntoIterator<Item = T>,
    ) {
        self.0.insert(name.into(), short(content));
    }

    /// The digest of one input.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Sets an input's digest to one that [`Self::get`] returned.
    pub fn set(&mut self, name: &str, digest: &str) {
        self.0.insert(name.to_owned(), digest.to_owned());
    }

    /// Each input's name and digest.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, digest)| (name.as_str(), digest.as_str()))
    }

    /// One digest of all the inputs.
    pub fn digest(&self) -> String {
        short(self.0.iter().flat_map(|(name, digest)| [name, digest]))
    }

    /// The names of the inputs that were added, changed or removed since `earlier`.
    pub fn changed_since(&self, earlier: &Self) -> Vec<String> {
        let differing = self
            .0
            .keys()
            .filter(|name| self.0.get(*name) != earlier.0.get(*name));
        let removed = earlier.0.keys().filter(|name| !self.0.contains_key(*name));
        differing.chain(removed).cloned().collect()
    }
}

fn short<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    hex(&hash(parts)[..12])
}

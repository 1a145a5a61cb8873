//! The digest that identifies a module.

use sha2::{Digest, Sha256};

use crate::lifecycle::hex;

/// `sha256:` and the hash of `bytes`, as `sha256sum` prints it.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex(&Sha256::digest(bytes)))
}

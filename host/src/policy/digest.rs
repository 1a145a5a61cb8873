//! The digest that identifies a module.

use crate::lifecycle::sha256;

/// `sha256:` and the hash of `bytes`, as `sha256sum` prints it.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

//! Policies: running one in the sandbox, loading one from its ConfigMap, and binding them to objects.

mod budget;
mod chain;
mod config;
#[cfg(test)]
mod fuzz;
mod label;
mod library;
mod loaded;
pub mod manifest;
pub mod project;
pub mod resolve;
mod salvage;
pub mod sandbox;
mod selector;
mod shelves;
mod source;
#[cfg(test)]
mod tests;
pub mod toolchain;
mod turns;

use sha2::{Digest, Sha256};

pub use self::budget::Budget;
pub use self::chain::{Chain, Receipt};
pub use self::config::{Config, DEFAULT_STEPS, Mode};
pub use self::label::{LABEL, RETIRED, near_miss};
pub use self::library::{Guards, Library, named};
pub use self::loaded::{Code, Error, Policy, parse_answer};
pub use self::sandbox::{Fault, Limits, Outcome, Sandbox, Usage};
pub use self::selector::Selector;
pub use self::shelves::Ticket;
pub use self::source::{CONFIG_KEY, GZIP_KEY, MODULE_KEY, Source};

/// `sha256:` and the hash of `bytes`, as `sha256sum` prints it.
pub fn digest(bytes: &[u8]) -> String {
    let hash = Sha256::digest(bytes);
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

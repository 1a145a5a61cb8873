//! Policies: running one in the sandbox, loading one from its ConfigMap, and binding them to objects.

pub mod artifact;
mod budget;
mod chain;
mod concurrency;
mod config;
mod details;
mod digest;
mod error;
#[cfg(test)]
mod fuzz;
mod include;
mod index;
mod label;
mod library;
mod loaded;
pub mod manifest;
mod partial_config;
pub mod project;
pub mod rego;
pub mod rego_folder;
pub mod report;
pub mod resolve;
mod rollout;
#[cfg(test)]
mod rollout_tests;
pub mod sandbox;
mod selector;
mod source;
#[cfg(test)]
mod tests;
pub mod toolchain;
mod versions;
mod zones;

pub use self::budget::Budget;
pub use self::chain::{Chain, Receipt};
pub use self::config::{Config, DEFAULT_STEPS, Mode};
pub use self::digest::digest;
pub use self::error::Error;
pub use self::index::Ticket;
pub use self::label::{CANDIDATE, LABEL, RETIRED, near_miss};
pub use self::library::{Guards, Library, named, unreadable_namespace_labels};
pub use self::loaded::{Code, Policy, parse_answer};
pub use self::partial_config::partial_config;
pub use self::rollout::{ROLLOUT, Role, Rollout, Side, Stage, short};
pub use self::sandbox::{Fault, Limits, Outcome, Sandbox, Usage};
pub use self::selector::Selector;
pub use self::source::{CONFIG_KEY, GZIP_KEY, MODULE_KEY, Source};

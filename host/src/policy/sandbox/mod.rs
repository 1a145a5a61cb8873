//! The sandbox: runs a WASI command as a pure function from bytes to bytes, within limits.

mod cache;
mod compile;
mod engine;
mod error;
mod fault;
mod guest;
mod lazy;
mod limits;
mod module;
mod snapshot;
#[cfg(test)]
pub(crate) mod tests;
mod wasi;
mod watchdog;

pub use self::compile::{Sandbox, unpack};
pub use self::error::Error;
pub use self::fault::{Fault, quote};
pub use self::guest::Call;
pub use self::lazy::LazyFacts;
pub use self::limits::Limits;
pub use self::module::{Module, Outcome, Usage};
pub use self::snapshot::Snapshot;

//! The state store, which keeps the states of Stacks that name no backend.
//!
//! A version of a state is gzipped and cut into *chunks*, each in a Secret of its own. One more
//! Secret holds the [`History`]: the versions, their checksums and the lock. A writer stores a
//! version's chunks first, and then adds it to the history by compare-and-swap. It never touches
//! the chunks of the current version, so a kill at any moment leaves a whole state.
//!
//! The operator, a Job's runner and the commands all use this module, each with its own rights.

mod error;
pub mod file;
#[cfg(test)]
mod fuzz;
mod history;
mod packed;
mod secrets;
mod store;

pub use error::Error;
pub use history::{Draft, History, Lock, Moved, Origin, Retention, Version};
pub use packed::{
    MAX_CHUNKS, MAX_PACKED, MAX_PLAIN, MAX_UNPACKED, Packed, chunks_for, gunzip, gzip, unpack,
};
pub use secrets::{LABEL, Listed, Secrets};
pub use store::Store;

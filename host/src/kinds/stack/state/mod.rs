//! A Stack's state: where it is kept, what is known of it, and which Stack owns it.

mod claim;
mod owners;
mod status;
mod store;

pub use claim::claim;
pub use owners::{Claim, Owners};
pub use status::{backend_digest, current, describe, mismatch, pin, record_job, refresh};
pub use store::{StateStore, WatchedLock};

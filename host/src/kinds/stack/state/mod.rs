//! A Stack's state: where it is kept, what is known of it, and which Stack owns it.
//!
//! [`crate::state`] has the store's format and rules. This is the operator's part in it.

mod claim;
mod migration;
mod open;
mod owners;
mod pin;
mod rescue;
mod status;
mod steps;
mod store;
mod sweep;
mod upkeep;

pub use claim::{check_unshared, claim};
pub use migration::unlock as unlock_unmigrated;
pub use open::{StateCache, open};
pub use owners::{Claim, Owners};
pub use pin::{annotate, current, forget, mismatch, needs_move, pin};
pub use status::{describe, record_job, refresh};
pub use steps::{attach, has_left, look_after};
pub use store::{StateStore, leave, supply, writes};
pub use sweep::sweep;

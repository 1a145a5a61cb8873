//! Makes the things attached to a workspace or project, such as variables or team access, match a spec.
//!
//! A kind describes its spec as [`Wanted`] and the server's list as [`Found`]. A [`Collection`]
//! then plans the difference and applies it.

mod collection;
mod diff;

pub use collection::{Applied, Collection, Write};
pub use diff::{Found, Plan, Pruning, Receipt, Receipts, Step, Wanted, fingerprint};

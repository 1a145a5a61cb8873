//! Polls one organization with one token, 100 workspaces a request, and reports the ones that change.

mod poll;
mod source;
mod subscription;
mod table;

pub use poll::Poller;
pub use subscription::{Freshness, Subscription};

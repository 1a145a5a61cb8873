//! Polls one organization with one token, 100 workspaces a request, and reports the ones that change.

mod poll;
mod source;
mod subscription;
mod table;

pub use poll::Poller;
pub use source::Source;
pub use subscription::{Freshness, Subscription};

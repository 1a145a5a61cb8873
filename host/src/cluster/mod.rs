//! Access to Kubernetes that the controller and the kinds share.

pub mod artifacts;
mod cache;
mod client;
mod connection;
pub mod decisions;
mod error;
mod event;
mod fleet;
mod handle;
mod kept;
mod kept_index;
mod key;
mod labels;
pub mod outputs;
mod patience;
mod queue;
mod reference;
mod requests;
mod tally;
mod time;
mod watch;

pub use client::client;
pub use connection::Cluster;
pub use error::{Error, status_code};
pub use event::Severity;
pub use fleet::{FleetIndex, Stored};
pub use handle::Handle;
pub use kept::{Data, Keeper, sweep_kept};
pub use key::Key;
pub use labels::{MANAGED_BY, MANAGER, OWNER_UID, labels_for};
pub use patience::Patience;
pub use queue::{Cause, Queue};
pub use reference::{Content, Holder, secret_key};
pub use requests::{Namespaced, Readable, get, is_installed, patch_error, same_uid};
pub use time::{now, timestamp};
pub use watch::{Change, watch, watch_in_pages};

//! Makes a workspace's attachments match its spec: variables, tags, team access and the like.
//!
//! The diff itself is in [`crate::hcp::attachments`].
//!
//! | Module | Job |
//! |---|---|
//! | `definition`, `types` | each type of attachment, as data |
//! | `sync` | writes the types that are due, and retries after a failure |
//! | `records` | the status fields that say what has been written |
//! | `resync`, `organization_listing` | look for outside edits, in one workspace or in a whole organization |
//! | `resync_cache` | tells which of their listings need a reconcile |

mod definition;
mod organization_listing;
mod records;
mod resync;
mod resync_cache;
mod sync;
mod types;

pub use definition::Source;
pub use records::PENDING;
pub use resync::Resyncs;
pub use sync::{Cache, Report, sync};
pub use types::{ALL, VARIABLES};

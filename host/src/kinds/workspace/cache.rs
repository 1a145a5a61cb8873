//! What is held in memory for one Workspace between reconciles.

use std::sync::Arc;

use super::{attachments, commits, outputs, run_details, runs, secrets, settings, state};
use crate::hcp::Session;
use crate::hcp::poller::Subscription;

/// It is reset when the object's token or workspace changes.
#[derive(Default)]
pub struct Cache {
    /// The subscription to the workspace, and the session that it belongs to.
    pub(super) subscription: Option<(Arc<Session>, Arc<Subscription>)>,
    pub(super) attachments: attachments::Cache,
    pub(super) commits: commits::Cache,
    pub(super) outputs: outputs::Cache,
    pub(super) run_details: run_details::Cache,
    pub(super) runs: runs::Cache,
    pub(super) secrets: secrets::Cache,
    pub(super) settings: settings::Cache,
    pub(super) state: state::Cache,
    /// How many reconciles in a row could not observe the workspace.
    pub(super) failures: u32,
    /// How many times in a row the project or agent pool could not be found.
    pub(super) placement_failures: u32,
}

//! What is held in memory for one Workspace between reconciles.

use super::{attachments, commits, settings};
use crate::hcp::runs;

/// It is reset when the object's token or workspace changes.
#[derive(Default)]
pub struct Cache {
    pub(super) attachments: attachments::Cache,
    pub(super) commits: commits::Cache,
    pub(super) runs: runs::Cache,
    pub(super) settings: settings::Cache,
    /// How many reconciles in a row could not observe the workspace.
    pub(super) failures: u32,
    /// How many times in a row the project or agent pool could not be found.
    pub(super) placement_failures: u32,
}

//! The part of status that says what has been written to the workspace.

use std::collections::BTreeMap;

use crate::api::workspace::{
    NotificationStatus, VariableSetStatus, VariableStatus, WorkspaceStatus,
};

/// In `synced` in place of a fingerprint: the attachments must be listed, whatever the spec says.
pub const PENDING: &str = "pending";

/// They are cached until status has them, because a reconcile stores no status if its object is edited meanwhile.
#[derive(PartialEq)]
pub struct Records {
    /// By type of attachment, the fingerprint of the spec that is fully written. Absent for an empty one.
    pub synced: BTreeMap<String, String>,
    pub variables: Vec<VariableStatus>,
    pub variable_sets: Vec<VariableSetStatus>,
    pub notifications: Vec<NotificationStatus>,
    pub ssh_key_id: Option<String>,
}

impl Records {
    pub fn read(status: &WorkspaceStatus) -> Self {
        Self {
            synced: status.synced.clone(),
            variables: status.variables.clone(),
            variable_sets: status.variable_set.clone(),
            notifications: status.notifications.clone(),
            ssh_key_id: status.ssh_key_id.clone(),
        }
    }

    pub fn write(&self, status: &mut WorkspaceStatus) {
        status.synced.clone_from(&self.synced);
        status.variables.clone_from(&self.variables);
        status.variable_set.clone_from(&self.variable_sets);
        status.notifications.clone_from(&self.notifications);
        status.ssh_key_id.clone_from(&self.ssh_key_id);
    }

    pub fn set_synced(&mut self, attachment: &str, fingerprint: Option<&str>) {
        match fingerprint {
            Some(fingerprint) => self.synced.insert(attachment.into(), fingerprint.into()),
            None => self.synced.remove(attachment),
        };
    }
}

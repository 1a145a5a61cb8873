//! The `Workspace` kind: a superset of the one that HashiCorp's operator defines.

pub mod annotations;
mod attachments;
mod crd;
mod spec;
mod status;
mod validation;

use runwarden_sdk::{ApplyMethod, Engine, Kind};

pub use attachments::{
    CustomPermissions, Notification, RemoteStateSharing, RunTask, TeamAccess, ValueFrom, Variable,
};
pub use crd::crd;
pub use spec::{DeletionPolicy, VersionControl, Workspace, WorkspaceSpec};
pub use status::{
    NotificationStatus, RunStatus, VariableSetStatus, VariableStatus, WorkspaceStatus,
};

use super::remote_runs::{RemoteRuns, RemoteStatus};

/// The finalizer of version 1 of HashiCorp's operator. Objects that carry it still belong to that operator.
pub const LEGACY_FINALIZER: &str = "finalizer.workspace.app.terraform.io";

impl super::Managed for Workspace {
    type Status = WorkspaceStatus;

    const KIND: &'static str = "Workspace";
    /// The same as HashiCorp's operator uses, so that either controller can finish a deletion.
    const FINALIZER: &'static str = "workspace.app.terraform.io/finalizer";

    fn status(&self) -> Option<&WorkspaceStatus> {
        self.status.as_ref()
    }
}

impl super::hcp::HcpObject for Workspace {
    fn organization(&self) -> &str {
        &self.spec.organization
    }

    fn token(&self) -> &super::hcp::Token {
        &self.spec.token
    }

    fn needs_token_to_delete(&self) -> bool {
        self.spec.deletion_policy != DeletionPolicy::Retain
    }

    fn problems(&self) -> Vec<String> {
        validation::problems(&self.spec)
    }
}

impl RemoteRuns for Workspace {
    fn remote(status: &WorkspaceStatus) -> &RemoteStatus {
        &status.remote
    }

    fn remote_mut(status: &mut WorkspaceStatus) -> &mut RemoteStatus {
        &mut status.remote
    }
}

impl super::Runnable for Workspace {
    const POLICY_KIND: Kind = Kind::Workspace;

    fn engine(&self) -> Engine {
        Engine::Terraform
    }

    fn deletion_policy(&self) -> runwarden_sdk::DeletionPolicy {
        match self.spec.deletion_policy {
            DeletionPolicy::Retain => runwarden_sdk::DeletionPolicy::Retain,
            DeletionPolicy::Soft => runwarden_sdk::DeletionPolicy::Soft,
            DeletionPolicy::Destroy => runwarden_sdk::DeletionPolicy::Destroy,
            DeletionPolicy::Force => runwarden_sdk::DeletionPolicy::Force,
        }
    }

    fn allows_expiry(&self) -> bool {
        self.spec.allow_expiry
    }

    fn apply_method(&self) -> ApplyMethod {
        if self.spec.apply_method == "auto" {
            ApplyMethod::Auto
        } else {
            ApplyMethod::Manual
        }
    }
}

/// A minimal spec with these fields added.
#[cfg(test)]
pub fn spec_with(mut fields: serde_json::Value) -> WorkspaceSpec {
    fields["name"] = "demo".into();
    fields["organization"] = "acme".into();
    fields["token"] = serde_json::json!({"secretKeyRef": {"name": "tfc", "key": "token"}});
    serde_json::from_value(fields).unwrap()
}

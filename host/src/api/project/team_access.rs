//! A team's access to a project.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::hcp::{Reference, ids};

/// What one team may do in the project and its workspaces.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct TeamAccess {
    /// The team.
    #[schemars(transform = ids("^team-"))]
    pub team: Reference,
    /// A fixed set of permissions, or `custom` for the permissions under `custom`.
    pub access: Access,
    /// Single permissions. Give them with `access: custom`, and only then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomPermissions>,
}

/// A level of access.
#[expect(missing_docs, reason = "named as in the API")]
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
    Maintain,
    Admin,
    Custom,
}

/// A team's permissions, one by one.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase", default)]
pub struct CustomPermissions {
    /// What the team may do to the project itself.
    #[schemars(extend("enum" = ["read", "update", "delete"]))]
    pub project_access: String,
    /// What the team may do to other teams' access.
    #[schemars(extend("enum" = ["none", "read", "manage"]))]
    pub team_management: String,
    /// What the team may do with runs.
    #[schemars(extend("enum" = ["read", "plan", "apply"]))]
    pub runs: String,
    /// What the team may do with variables.
    #[schemars(extend("enum" = ["none", "read", "write"]))]
    pub variables: String,
    /// What the team may do with state.
    #[schemars(extend("enum" = ["none", "read-outputs", "read", "write"]))]
    pub state_versions: String,
    /// What the team may do with Sentinel mocks.
    #[schemars(extend("enum" = ["none", "read"]))]
    pub sentinel_mocks: String,
    /// Whether the team may create workspaces in the project.
    pub create_workspace: bool,
    /// Whether the team may delete the project's workspaces.
    pub delete_workspace: bool,
    /// Whether the team may move workspaces into and out of the project.
    pub move_workspace: bool,
    /// Whether the team may lock and unlock the project's workspaces.
    pub lock_workspace: bool,
    /// Whether the team may manage the workspaces' run tasks. Unset means false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_tasks: Option<bool>,
}

impl Default for CustomPermissions {
    fn default() -> Self {
        Self {
            project_access: "read".into(),
            team_management: "none".into(),
            runs: "read".into(),
            variables: "none".into(),
            state_versions: "none".into(),
            sentinel_mocks: "none".into(),
            create_workspace: false,
            delete_workspace: false,
            move_workspace: false,
            lock_workspace: false,
            run_tasks: None,
        }
    }
}

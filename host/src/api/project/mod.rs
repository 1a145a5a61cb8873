//! The `Project` kind: a superset of the one that HashiCorp's operator defines.

mod spec;
mod status;
mod team_access;

pub use spec::{DeletionPolicy, Project, ProjectSpec, crd};
pub use status::ProjectStatus;
pub use team_access::{Access, CustomPermissions, TeamAccess};

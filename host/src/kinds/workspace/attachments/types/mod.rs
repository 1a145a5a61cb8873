//! The types of attachment that a workspace has. Nothing here sends a request.

mod links;
mod notifications;
mod resources;
mod variables;

pub use self::variables::VARIABLES;
use super::definition::AttachmentType;

/// In the order in which they are written. Team access is last, because changing it can remove the
/// token's own permissions.
pub const ALL: [&AttachmentType; 9] = [
    &VARIABLES,
    &links::VARIABLE_SETS,
    &links::SSH_KEY,
    &links::TAGS,
    &links::STATE_CONSUMERS,
    &resources::RUN_TRIGGERS,
    &resources::RUN_TASKS,
    &notifications::NOTIFICATIONS,
    &resources::TEAM_ACCESS,
];

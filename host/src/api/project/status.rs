//! The Project status: every field of HashiCorp's operator, and the part that all kinds share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::hcp::{Creating, Location};
use crate::api::{CommonStatus, Status};

/// The project as it was last seen.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ProjectStatus {
    /// The project's id. It is empty until the project exists.
    // This and `name` are always written, because HashiCorp's CRD requires them.
    #[serde(default)]
    pub id: String,
    /// The project's name on the server.
    #[serde(default)]
    pub name: String,
    /// The server and organization that hold the project. The operator looks for it nowhere else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The record of a request to create the project, until its id is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creating: Option<Creating>,
    /// Whether a request to delete the project may have arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleting: bool,
    /// What every kind reports.
    #[serde(flatten)]
    pub common: CommonStatus,
}

impl Status for ProjectStatus {
    fn common(&self) -> &CommonStatus {
        &self.common
    }

    fn common_mut(&mut self) -> &mut CommonStatus {
        &mut self.common
    }
}

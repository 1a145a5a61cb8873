//! The Project status: every field of HashiCorp's operator, and the part that all kinds share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::owning::Custody;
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
    /// Where the project is.
    #[serde(flatten)]
    pub custody: Custody,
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

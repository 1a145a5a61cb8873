//! What the kinds have in common whose objects each own one named thing in an organization.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hcp::{Creating, HcpObject, Location};

/// A kind whose objects each own one named thing, such as a project.
pub trait Owning: HcpObject {
    /// What they own.
    const THING: Thing;

    /// The name that the spec gives it.
    fn wanted_name(&self) -> &str;

    /// Its id, which is empty until it exists, and what else status says of it.
    fn custody(status: &Self::Status) -> (&str, &Custody);

    /// The same, for writing.
    fn custody_mut(status: &mut Self::Status) -> (&mut String, &mut Custody);
}

/// Describes one type of thing in the API.
pub struct Thing {
    /// What it is called, such as `agent pool`.
    pub noun: &'static str,
    /// The same at the start of a sentence.
    pub title: &'static str,
    /// Its JSON:API type, which is also its path.
    pub collection: &'static str,
    /// The parameter that narrows a list down to a name.
    pub name_filter: &'static str,
    /// The organization's permission that shows all of them.
    pub permission: &'static str,
    /// Whether it has a description, which can hold a marker.
    pub has_description: bool,
    /// When the server lets it be deleted. It completes the sentence "It is deleted once ...".
    pub deletable: &'static str,
    /// The annotation in which the operator records it, for when status is lost.
    pub link: &'static str,
}

/// Where the owned thing is, and which requests about it may have arrived.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Custody {
    /// The server and organization that hold it. The operator looks for it nowhere else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The record of a request to create it, until its id is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creating: Option<Creating>,
    /// Whether a request to delete it may have arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleting: bool,
}

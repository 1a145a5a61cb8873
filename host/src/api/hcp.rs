//! What all the kinds of HashiCorp's operator have in common.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Managed;
use super::rules::ONE_REFERENCE;
use crate::lifecycle::{Condition, Reason};

/// The annotation that, set to `"true"`, stops all work on the object, including its deletion.
pub const PAUSED: &str = "app.terraform.io/paused";
/// The annotation that, set to `"true"`, makes [`PAUSED`] apply to HashiCorp's operator only.
pub const TAKE_OVER: &str = "runwarden.io/take-over";
/// The annotation that gives the id of something that exists, to manage it instead of creating one.
pub const ADOPT: &str = "runwarden.io/adopt";

/// A kind whose objects each name an organization and an API token.
pub trait HcpObject: Managed {
    /// The organization's name.
    fn organization(&self) -> &str;
    /// Where the token is kept.
    fn token(&self) -> &Token;
    /// Whether the object's deletion policy calls for requests to the server.
    fn needs_token_to_delete(&self) -> bool;

    /// What is wrong with the spec. HashiCorp's CRDs accept such specs, so they may be stored.
    fn problems(&self) -> Vec<String>;

    /// Fails with [`Reason::InvalidSpec`] if the spec cannot be carried out.
    fn validate(&self) -> Result<(), Condition> {
        match self.problems().join("; ") {
            problems if problems.is_empty() => Ok(()),
            problems => Err(Condition::stalled(Reason::InvalidSpec, problems + ".")),
        }
    }
}

/// Where an API token is kept.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    /// A key of a Secret in this namespace. Surrounding white space is ignored.
    pub secret_key_ref: KeyRef,
}

/// One key of a Secret or ConfigMap in the same namespace.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct KeyRef {
    /// The name of the Secret or ConfigMap.
    #[serde(default)]
    pub name: String,
    /// The key within it.
    pub key: String,
    /// Accepted and ignored: the key must exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

/// What deleting the object does on the server.
#[expect(missing_docs, reason = "the field's description covers them")]
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Destroy,
}

/// A server and one of its organizations.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct Location {
    /// The server's host name, with its port if that is not the default.
    pub host: String,
    /// The organization's name.
    pub organization: String,
}

/// A request to create something, which may or may not have arrived.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct Creating {
    /// The name that was asked for.
    pub name: String,
    /// The request cannot arrive after this time.
    pub deadline: jiff::Timestamp,
}

/// Names something in the organization, by id or by name.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// Its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Reference {
    /// What is wrong with it, as the value of this field of the spec.
    pub fn problem(&self, field: &str) -> Option<String> {
        let is_valid = self.id.is_some() != self.name.is_some();
        (!is_valid).then(|| format!("spec.{field}: {}", ONE_REFERENCE.1))
    }

    /// The id or else the name, for messages.
    pub fn label(&self) -> &str {
        self.id
            .as_deref()
            .or(self.name.as_deref())
            .unwrap_or_default()
    }
}

impl JsonSchema for Reference {
    fn schema_name() -> Cow<'static, str> {
        "Reference".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "properties": {
                "id": {"type": "string", "description": "Its id. Give this or `name`."},
                "name": {"type": "string", "minLength": 1, "description": "Its name. Give this or `id`."},
            },
        })
    }
}

/// A schema transform: the ids of this [`Reference`], or list of them, start with `prefix`.
pub fn ids(prefix: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        for path in ["/properties/id", "/items/properties/id"] {
            if let Some(id) = schema.pointer_mut(path) {
                id["pattern"] = format!("{prefix}[a-zA-Z0-9]+$").into();
            }
        }
    }
}

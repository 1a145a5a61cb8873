//! Things with no behaviour of their own, kept in the shape that the API shows.

use serde_json::{Value, json};

/// A variable, team, project, notification or the like.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The JSON:API type, such as `vars`.
    pub kind: &'static str,
    /// The id.
    pub id: String,
    /// The attributes, write-only ones included.
    pub attributes: Value,
    /// The JSON:API relationships.
    pub relationships: Value,
}

impl Record {
    /// A text attribute, or "" when it is unset.
    pub fn text(&self, attribute: &str) -> &str {
        self.attributes[attribute].as_str().unwrap_or_default()
    }

    /// The ids in a to-many relationship.
    pub fn all_related(&self, relationship: &str) -> impl Iterator<Item = &str> {
        let items = self.relationships[relationship]["data"].as_array();
        items
            .into_iter()
            .flatten()
            .filter_map(|item| item["id"].as_str())
    }

    /// The id at the end of a to-one relationship, or "".
    pub fn related(&self, relationship: &str) -> &str {
        self.relationships[relationship]["data"]["id"]
            .as_str()
            .unwrap_or_default()
    }
}

/// A to-one relationship.
pub fn link(kind: &str, id: Option<&str>) -> Value {
    json!({"data": id.map(|id| json!({"type": kind, "id": id}))})
}

/// A to-many relationship.
pub fn links(kind: &str, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    let data = ids
        .into_iter()
        .map(|id| json!({"type": kind, "id": id.as_ref()}));
    json!({"data": data.collect::<Value>()})
}

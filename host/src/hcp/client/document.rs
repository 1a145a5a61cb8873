//! JSON:API documents. Fields that nobody asks for stay unparsed, so numbers stay exact.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// A reply: one [`Resource`] or a list of them, with whatever was sideloaded.
#[derive(Debug, Deserialize)]
pub struct Document<D> {
    /// The primary data.
    pub data: D,
    /// The resources named by `include=`.
    #[serde(default)]
    pub included: Included,
    #[serde(default, deserialize_with = "null_as_default")]
    meta: Meta,
}

/// One resource with attributes of type `A`.
#[derive(Debug, Deserialize)]
pub struct Resource<A> {
    /// Its id, such as `ws-abc`.
    pub id: String,
    /// Its type, such as `workspaces`.
    #[serde(rename = "type", default)]
    pub kind: String,
    /// Its attributes. Use `Option<_>` where the server may send none.
    pub attributes: A,
    #[serde(default, deserialize_with = "null_as_default")]
    relationships: BTreeMap<String, Relationship>,
}

/// A resource of any type.
pub type Entry = Resource<Option<Map<String, Value>>>;

/// Names a resource.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Identifier {
    /// Its id.
    pub id: String,
    /// Its type.
    #[serde(rename = "type", default)]
    pub kind: String,
}

/// Sideloaded resources, by type and id.
#[derive(Debug, Default)]
pub struct Included(BTreeMap<(String, String), Box<RawValue>>);

impl<D> Document<D> {
    /// The number of the next page. A reply without paging is the only page.
    pub fn next_page(&self) -> Option<u32> {
        // HashiCorp's client takes 0 for none, so a server may send that.
        (self.meta.pagination.as_ref()?.next_page).filter(|number| *number > 0)
    }

    /// How many pages there were when this page was read. It is only a hint: go by [`Self::next_page`].
    pub fn total_pages(&self) -> Option<u32> {
        self.meta.pagination.as_ref()?.total_pages
    }

    /// How many resources the whole list had when this page was read.
    pub fn total_count(&self) -> Option<usize> {
        self.meta.pagination.as_ref()?.total_count
    }
}

impl<A> Resource<A> {
    /// The target of a to-one relationship.
    pub fn related(&self, name: &str) -> Option<Identifier> {
        self.linkage(name)
    }

    /// Whether the reply says explicitly that a relationship has no target. False if the reply
    /// omits the relationship.
    pub fn has_none(&self, name: &str) -> bool {
        let data = self.relationships.get(name).and_then(|it| it.data.as_ref());
        data.is_some_and(|data| data.get() == "null")
    }

    /// The id of the target of a to-one relationship.
    pub fn related_id(&self, name: &str) -> Option<String> {
        self.related(name).map(|target| target.id)
    }

    /// The targets of a to-many relationship, if the reply names them.
    pub fn related_many(&self, name: &str) -> Option<Vec<Identifier>> {
        self.linkage(name)
    }

    /// The ids of the targets of a to-many relationship.
    pub fn related_ids(&self, name: &str) -> Vec<String> {
        let targets = self.related_many(name).unwrap_or_default();
        targets.into_iter().map(|target| target.id).collect()
    }

    /// Whether it is in this organization. True if the reply names none.
    pub fn is_in(&self, organization: &str) -> bool {
        (self.related_id("organization")).is_none_or(|it| it.eq_ignore_ascii_case(organization))
    }

    fn linkage<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.relationships.get(name)?.data.as_ref()?.get()).ok()
    }
}

impl Entry {
    /// The value of an attribute; empty unless it is a string.
    pub fn text(&self, name: &str) -> &str {
        let value = self.attributes.as_ref().and_then(|all| all.get(name));
        value.and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether an attribute is `true`.
    pub fn flag(&self, name: &str) -> bool {
        self.attributes.as_ref().and_then(|all| all.get(name)) == Some(&Value::Bool(true))
    }
}

impl Included {
    /// The sideloaded resource that `target` names, if the server sent it in a usable form.
    pub fn get<A: DeserializeOwned>(&self, target: &Identifier) -> Option<Resource<A>> {
        let raw = self.0.get(&(target.kind.clone(), target.id.clone()))?;
        serde_json::from_str(raw.get()).ok()
    }
}

/// A to-one relationship, for a request body.
pub fn link(kind: &str, id: &str) -> Value {
    json!({"data": {"type": kind, "id": id}})
}

/// For `deserialize_with`: the API sends `null` for empty lists, strings and flags.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl<'de> Deserialize<'de> for Included {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let resources: Vec<Box<RawValue>> = null_as_default(deserializer)?;
        let keyed = resources.into_iter().filter_map(|raw| {
            let Identifier { id, kind } = serde_json::from_str(raw.get()).ok()?;
            Some(((kind, id), raw))
        });
        Ok(Self(keyed.collect()))
    }
}

#[derive(Debug, Deserialize)]
struct Relationship {
    /// `None` only if the key is missing.
    #[serde(default, deserialize_with = "present")]
    data: Option<Box<RawValue>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(deserializer).map(Some)
}

#[derive(Debug, Default, Deserialize)]
struct Meta {
    pagination: Option<Pagination>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Pagination {
    next_page: Option<u32>,
    total_pages: Option<u32>,
    total_count: Option<usize>,
}

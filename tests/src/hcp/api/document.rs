//! JSON:API requests, replies, errors and paging.

use std::collections::BTreeMap;
use std::fmt;

use axum::extract::Query;
use axum::http::Uri;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::hcp::model::{Caller, Record};

pub type Outcome<T = Reply> = Result<T, Refusal>;

/// An authenticated request.
pub struct Call {
    pub caller: Caller,
    pub query: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// The length of the list in the body, which latency depends on.
    pub items: usize,
}

/// An error reply.
#[derive(Debug)]
pub struct Refusal {
    status: u16,
    title: String,
    detail: Option<String>,
    attribute: Option<String>,
}

#[derive(Serialize)]
pub struct Resource {
    #[serde(rename = "type")]
    kind: &'static str,
    id: String,
    attributes: Attributes,
    relationships: Value,
}

#[derive(Serialize)]
struct Attributes {
    #[serde(flatten)]
    plain: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Document<T> {
    data: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    included: Vec<Resource>,
    #[serde(skip_serializing_if = "Value::is_null")]
    meta: Value,
}

/// One page of a list.
pub struct Page<T> {
    pub items: Vec<T>,
    pub meta: Value,
}

/// The parameters of a URI. Repeats of one are joined by commas.
pub fn parse_query(uri: &Uri) -> BTreeMap<String, String> {
    let pairs = Query::<Vec<(String, String)>>::try_from_uri(uri).map(|query| query.0);
    let mut query = BTreeMap::<String, String>::new();
    for (key, value) in pairs.unwrap_or_default() {
        query
            .entry(key)
            .and_modify(|old| *old = format!("{old},{value}"))
            .or_insert(value);
    }
    query
}

/// HCP answers 404 for what is forbidden, just as for what is absent.
pub fn permit(allowed: bool) -> Outcome<()> {
    found(allowed.then_some(()))
}

pub fn found<T>(thing: Option<T>) -> Outcome<T> {
    thing.ok_or_else(|| Refusal::bare(404))
}

/// Refuses an attribute with 422 unless `valid`.
pub fn require(valid: bool, attribute: &str, detail: &str) -> Outcome<()> {
    if valid {
        return Ok(());
    }
    Err(Refusal {
        title: "invalid attribute".into(),
        attribute: Some(attribute.into()),
        ..Refusal::new(422, detail)
    })
}

/// Copies from `sent` the attributes that `stored` has a place for. Others are ignored, as in HCP.
pub fn overlay(stored: &mut Value, sent: &Value) -> Outcome<()> {
    for (name, new) in sent.as_object().into_iter().flatten() {
        let Some(old) = stored.get_mut(name) else {
            continue;
        };
        *old = match (&*old, new) {
            (Value::Array(_), Value::Null) => json!([]),
            (Value::Bool(_), Value::Bool(_))
            | (Value::Array(_), Value::Array(_))
            | (Value::String(_) | Value::Null, Value::String(_) | Value::Null) => new.clone(),
            _ => return require(false, name, &format!("{name} is of the wrong type")),
        };
    }
    Ok(())
}

impl Call {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.parameter(name)
            .into_iter()
            .flat_map(|list| list.split(','))
    }

    /// Whether a comma-separated filter is absent or names this value.
    pub fn admits(&self, filter: &str, value: &str) -> bool {
        self.parameter(filter).is_none() || self.list(filter).any(|wanted| wanted == value)
    }

    /// The `include` values, each of which must be known.
    pub fn includes(&self, known: impl Fn(&str) -> bool) -> Outcome<Vec<&str>> {
        if self.list("include").all(known) {
            Ok(self.list("include").collect())
        } else {
            Err(Refusal::new(400, "Invalid include parameter"))
        }
    }

    /// The attributes of the resource in the body, which must be of this type.
    pub fn attributes(&self, kind: &str) -> Outcome<&Value> {
        let data = &self.body["data"];
        if data["type"] != kind {
            return Err(Refusal::new(
                422,
                &format!("The body must hold data of type {kind}"),
            ));
        }
        Ok(&data["attributes"])
    }

    pub fn relationship(&self, name: &str) -> &Value {
        &self.body["data"]["relationships"][name]["data"]
    }

    pub fn related(&self, name: &str) -> Option<&str> {
        self.relationship(name)["id"].as_str()
    }

    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> Page<T> {
        let number = |name| {
            self.parameter(name)?
                .parse::<usize>()
                .ok()
                .filter(|n| *n > 0)
        };
        let size = number("page[size]").unwrap_or(20).min(100);
        let current = number("page[number]").unwrap_or(1);
        let all: Vec<T> = all.into_iter().collect();
        let pages = all.len().div_ceil(size).max(1);
        let meta = json!({"pagination": {
            "current-page": current,
            "page-size": size,
            "prev-page": (current > 1).then(|| current - 1),
            "next-page": (current < pages).then(|| current + 1),
            "total-pages": pages,
            "total-count": all.len(),
        }});
        let items = all
            .into_iter()
            .skip((current - 1).saturating_mul(size))
            .take(size);
        Page {
            items: items.collect(),
            meta,
        }
    }
}

impl<T> Page<T> {
    /// For lists that have no paging.
    pub fn whole(all: impl IntoIterator<Item = T>) -> Self {
        Self {
            items: all.into_iter().collect(),
            meta: Value::Null,
        }
    }

    pub fn try_map<U>(self, change: impl FnMut(T) -> Outcome<U>) -> Outcome<Page<U>> {
        Ok(Page {
            items: self.items.into_iter().map(change).collect::<Outcome<_>>()?,
            meta: self.meta,
        })
    }

    pub fn reply(self, show: impl FnMut(T) -> Resource) -> Reply {
        self.reply_with(Vec::new(), show)
    }

    pub fn reply_with(self, included: Vec<Resource>, show: impl FnMut(T) -> Resource) -> Reply {
        let data: Vec<_> = self.items.into_iter().map(show).collect();
        Reply {
            items: data.len(),
            ..Reply::document(200, data, included, self.meta)
        }
    }
}

impl Resource {
    pub fn new(kind: &'static str, id: &str, attributes: Value, relationships: Value) -> Self {
        Self {
            kind,
            id: id.into(),
            attributes: Attributes {
                plain: attributes,
                value: None,
            },
            relationships,
        }
    }

    /// Adds the attribute `value` from JSON text, which is passed on untouched.
    pub fn with_value(mut self, json: &str) -> Self {
        self.attributes.value = RawValue::from_string(json.into()).ok();
        self
    }

    pub fn reply(self, status: u16) -> Reply {
        self.reply_with(status, Vec::new())
    }

    pub fn reply_with(self, status: u16, included: Vec<Resource>) -> Reply {
        Reply::document(status, self, included, Value::Null)
    }
}

impl From<&Record> for Resource {
    /// Leaves out what is write-only.
    fn from(record: &Record) -> Self {
        let mut attributes = record.attributes.clone();
        let secret = match record.kind {
            "vars" if attributes["sensitive"] == true => Some("value"),
            "notification-configurations" | "authentication-tokens" => Some("token"),
            _ => None,
        };
        if let Some(secret) = secret {
            attributes[secret] = Value::Null;
        }
        Self::new(
            record.kind,
            &record.id,
            attributes,
            record.relationships.clone(),
        )
    }
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn bytes(status: u16, content_type: &str, body: Vec<u8>) -> Self {
        Self {
            status,
            headers: vec![("content-type", content_type.into())],
            body,
            items: 0,
        }
    }

    pub fn redirect(location: String) -> Self {
        Self {
            headers: vec![("location", location)],
            ..Self::empty(307)
        }
    }

    pub fn json_api(status: u16, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("documents have only text keys");
        Self::bytes(status, "application/vnd.api+json", body)
    }

    fn document(
        status: u16,
        data: impl Serialize,
        mut included: Vec<Resource>,
        meta: Value,
    ) -> Self {
        // Sorted, so that a client which joins by position, not by type and id, is found out.
        included.sort_by(|a, b| (a.kind, &a.id).cmp(&(b.kind, &b.id)));
        included.dedup_by(|a, b| (a.kind, &a.id) == (b.kind, &b.id));
        Self::json_api(
            status,
            &Document {
                data,
                included,
                meta,
            },
        )
    }
}

impl Refusal {
    pub fn bare(status: u16) -> Self {
        let reason = axum::http::StatusCode::from_u16(status)
            .ok()
            .and_then(|code| code.canonical_reason());
        Self {
            status,
            title: reason.unwrap_or("error").to_lowercase(),
            detail: None,
            attribute: None,
        }
    }

    pub fn new(status: u16, detail: &str) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::bare(status)
        }
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let mut error = json!({"status": refusal.status.to_string(), "title": refusal.title});
        if let Some(detail) = refusal.detail {
            error["detail"] = detail.into();
        }
        if let Some(attribute) = refusal.attribute {
            error["source"] = json!({"pointer": format!("/data/attributes/{attribute}")});
        }
        Self::json_api(refusal.status, &json!({"errors": [error]}))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.status,
            self.detail.as_ref().unwrap_or(&self.title)
        )
    }
}

impl std::error::Error for Refusal {}

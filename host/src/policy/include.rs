//! How `include` is written in `policy.yaml`.

use std::borrow::Cow;
use std::fmt;

use runwarden_policies::Include;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::files::word::unknown;

const WORDS: [&str; 3] = ["values", "configuration", "reports"];

/// One entry of `include`: a word, `values` with a list of types, or `reports` with a list of names.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry(pub Include);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    values: Option<Vec<String>>,
    reports: Option<Vec<String>>,
}

struct EntryVisitor;

impl<'de> de::Visitor<'de> for EntryVisitor {
    type Value = Include;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`values`, `configuration`, `reports`, `{values: [TYPE, ...]}` or `{reports: [NAME, ...]}`")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Include, E> {
        let mut include = Include::default();
        match word {
            "values" => include.values.push("*".into()),
            "configuration" => include.configuration = true,
            "reports" => include.reports = true,
            _ => return Err(E::custom(unknown("value", word, WORDS))),
        }
        Ok(include)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Include, A::Error> {
        let Lists { values, reports } =
            Lists::deserialize(de::value::MapAccessDeserializer::new(map))?;
        if reports.as_ref().is_some_and(Vec::is_empty) {
            let fix = "`reports` lists no name; list one, or write the word alone for every report";
            return Err(de::Error::custom(fix));
        }
        if values.as_ref().map_or(reports.is_none(), Vec::is_empty) {
            let fix = "`values` lists no type; list one, or write the word alone for every type";
            return Err(de::Error::custom(fix));
        }
        let values = values.unwrap_or_default();
        if let Some(typed) = values.iter().find(|it| !may_be_a_type(it)) {
            return Err(de::Error::custom(format!(
                "`{typed}` is not a resource type, such as `aws_instance` or `aws_s3_*`"
            )));
        }
        Ok(Include {
            values,
            ..reports.map(Include::reports).unwrap_or_default()
        })
    }
}

/// An address, or two types in one entry, would match nothing. Only Pulumi's types have dots, and
/// they have colons or slashes too.
fn may_be_a_type(pattern: &str) -> bool {
    let is_address = pattern.contains('.') && !pattern.contains([':', '/']);
    !(pattern.is_empty() || is_address || pattern.contains([' ', ',', '[']))
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor).map(Self)
    }
}

impl JsonSchema for Entry {
    fn schema_name() -> Cow<'static, str> {
        "Include".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"type": "string", "enum": WORDS},
            {
                "type": "object",
                "properties": {"values": {
                    "description": "The resource types whose values the policy gets. `*` stands for any text.",
                    "type": "array",
                    "items": {"type": "string"},
                    "minItems": 1,
                }, "reports": {
                    "description": "The names of the reports that the policy needs.",
                    "type": "array",
                    "items": {"type": "string"},
                    "minItems": 1,
                }},
                "minProperties": 1,
                "additionalProperties": false,
            },
        ]})
    }
}

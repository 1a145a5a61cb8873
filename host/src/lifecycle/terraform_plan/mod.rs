//! Summarises the JSON form of a Terraform or OpenTofu plan. It reads one resource at a time, and
//! keeps no attribute values.
//!
//! Whatever may have an effect that the summary cannot describe, such as an invoked action or a
//! field from a later release, is listed as a change with the action `unknown`.

mod difference;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Read;

use runwarden_sdk::{Change, ChangeAction, ChangeDetail, Move, Plan};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use self::difference::Difference;
pub(super) use self::difference::action;
use super::errors::printable;
use super::plan::{add_warnings, summarize_with_moves};

/// The summary of a plan. An error's text may quote the plan, so show only its position.
pub fn summarize(json: &mut dyn Read) -> serde_json::Result<Plan> {
    let mut found: Findings = serde_json::from_reader(json)?;
    for field in std::mem::take(&mut found.unknown_fields) {
        let field = printable(&field, 100);
        found.warn(format!(
            "The plan has `{field}`, which the operator does not know."
        ));
        found.add_unknown(field, String::new(), None);
    }
    let mut plan = summarize_with_moves(found.changes, found.moves);
    add_warnings(&mut plan, found.warnings);
    Ok(plan)
}

/// The fields that have no effect: those of the plan, of a resource, and of a resource's change.
const OF_PLAN: &[&str] = &[
    "applyable",
    "condition_results",
    "configuration",
    "output_changes",
    "planned_values",
    "prior_state",
    "proposed_unknown",
    "provider_format_version",
    "provider_schemas",
    "relevant_attributes",
    "resource_drift",
    "terraform_version",
    "timestamp",
    "variables",
];
const OF_RESOURCE: &[&str] = &[
    "action_reason",
    "deposed",
    "index",
    "index_unknown",
    "mode",
    "module_address",
    "name",
    "provider_name",
];
const OF_CHANGE: &[&str] = &[
    "after_identity",
    "before_identity",
    "generated_config",
    "replace_paths",
];

#[derive(Default)]
struct Findings {
    changes: Vec<Change>,
    moves: Vec<Move>,
    warnings: Vec<String>,
    unknown_fields: BTreeSet<String>,
}

/// Reads `resource_changes` one resource at a time.
struct Resources<'a>(&'a mut Findings);

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    r#type: String,
    change: Difference,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// A resource or an action.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    address: String,
    r#type: String,
}

#[derive(Deserialize)]
struct Deferred {
    #[serde(default, rename = "resource_change", alias = "action_invocation")]
    what: Named,
}

/// A check's result. Its messages are not read, because they may contain secret values.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    address: CheckAddress,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CheckAddress {
    to_display: String,
}

impl Findings {
    fn add_resource(&mut self, resource: ResourceChange) {
        let ResourceChange {
            address,
            r#type,
            change: difference,
            ..
        } = resource;
        self.note_fields("resource_changes.", OF_RESOURCE, &resource.others);
        self.note_fields("resource_changes.change.", OF_CHANGE, &difference.others);
        if let Some(from) = resource.previous_address.filter(|from| *from != address) {
            self.moves.push(Move::new(from, &address, &r#type));
        }
        let Some(action) = difference.action() else {
            return;
        };
        let mut change = Change::new(action, address, r#type);
        if matches!(action, ChangeAction::Update | ChangeAction::Replace) {
            change.attributes = difference.paths();
        }
        if difference.importing.is_some() && action != ChangeAction::Import {
            change.detail = Some(ChangeDetail::ImportFirst);
        }
        self.changes.push(change);
    }

    fn add_unknown(&mut self, address: String, r#type: String, detail: Option<ChangeDetail>) {
        let mut change = Change::new(ChangeAction::Unknown, address, r#type);
        change.detail = detail;
        self.changes.push(change);
    }

    fn note_fields(&mut self, prefix: &str, known: &[&str], fields: &BTreeMap<String, Value>) {
        let unknown = (fields.iter())
            .filter(|(name, value)| !known.contains(&name.as_str()) && !is_blank(value));
        self.unknown_fields
            .extend(unknown.map(|(name, _)| format!("{prefix}{name}")));
    }

    fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    fn read_field<'de, A: MapAccess<'de>>(
        &mut self,
        name: &str,
        map: &mut A,
    ) -> Result<(), A::Error> {
        match name {
            "resource_changes" => map.next_value_seed(Resources(self))?,
            "action_invocations" => {
                for Named { address, r#type } in list(map)? {
                    self.add_unknown(address, r#type, Some(ChangeDetail::Invoke));
                }
            }
            "deferred_changes" | "deferred_action_invocations" => {
                for Deferred { what } in list(map)? {
                    self.add_unknown(what.address, what.r#type, Some(ChangeDetail::Deferred));
                }
            }
            "checks" => {
                for Check { address, status } in list(map)? {
                    // A check is `unknown` while it waits for values that only the apply gives.
                    if !matches!(status.as_str(), "pass" | "unknown") {
                        self.warn(format!("A check failed: {}.", address.to_display));
                    }
                }
            }
            "complete" => {
                if map.next_value::<Option<bool>>()? == Some(false) {
                    self.warn("The plan is incomplete: it leaves changes for a later run.");
                }
            }
            "errored" => {
                if map.next_value::<Option<bool>>()? == Some(true) {
                    self.warn("Planning ended with an error, so the plan is not whole.");
                    self.add_unknown(name.to_owned(), String::new(), None);
                }
            }
            _ if OF_PLAN.contains(&name) => drop(map.next_value::<IgnoredAny>()?),
            _ => {
                if !is_blank(&map.next_value()?) {
                    self.unknown_fields.insert(name.to_owned());
                }
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Findings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Findings {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plan")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut format = None;
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                "format_version" | "plan_format_version" => {
                    format = Some(map.next_value::<String>()?);
                }
                name => self.read_field(name, &mut map)?,
            }
        }
        // Without it, any JSON object would read as a plan that changes nothing.
        let format = format.ok_or_else(|| de::Error::missing_field("format_version"))?;
        if !matches!(format.split('.').next(), Some("0" | "1")) {
            self.unknown_fields
                .insert(format!("format_version {format}"));
        }
        Ok(self)
    }
}

impl<'de> DeserializeSeed<'de> for Resources<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Resources<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of resource changes")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(resource) = list.next_element()? {
            self.0.add_resource(resource);
        }
        Ok(())
    }
}

fn list<'de, A: MapAccess<'de>, T: Deserialize<'de>>(map: &mut A) -> Result<Vec<T>, A::Error> {
    Ok(map.next_value::<Option<_>>()?.unwrap_or_default())
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

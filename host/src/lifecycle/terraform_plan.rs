//! Summarises the JSON form of a Terraform or OpenTofu plan. No value outlives its resource's turn.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Read;

use runwarden_sdk::{Change, ChangeAction, Plan};
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The summary of a plan. An error's text may quote the plan, so show only its position.
pub fn summarize(json: &mut dyn Read) -> serde_json::Result<Plan> {
    let document: Document = serde_json::from_reader(json)?;
    Ok(super::summarize(
        document.resource_changes.unwrap_or_default().0,
    ))
}

const MOST_PATHS: usize = 64;
const DEEPEST_PATH: usize = 4;

#[derive(Deserialize)]
struct Document {
    /// Without it, any JSON object would read as a plan that changes nothing.
    #[serde(rename = "format_version", alias = "plan_format_version")]
    _format: String,
    resource_changes: Option<Changes>,
}

#[derive(Default)]
struct Changes(Vec<Change>);

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    r#type: String,
    change: Difference,
}

#[derive(Deserialize)]
struct Difference {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
    before: Option<Box<RawValue>>,
    after: Option<Box<RawValue>>,
    #[serde(default)]
    after_unknown: Value,
    #[serde(default)]
    before_sensitive: Value,
    #[serde(default)]
    after_sensitive: Value,
}

/// One place within a resource, before and after, with Terraform's marks on it.
struct Place<'a> {
    values: [Option<&'a RawValue>; 2],
    sensitive: [&'a Value; 2],
    unknown: &'a Value,
}

impl<'de> Deserialize<'de> for Changes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Changes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of resource changes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(resource) = list.next_element::<ResourceChange>()? {
            let Some(action) = resource.change.action() else {
                continue;
            };
            let mut change = Change::new(action, resource.address, resource.r#type);
            if matches!(action, ChangeAction::Update | ChangeAction::Replace) {
                change.attributes = resource.change.paths();
            }
            self.0.push(change);
        }
        Ok(self)
    }
}

impl Difference {
    fn action(&self) -> Option<ChangeAction> {
        let actions: Vec<&str> = self.actions.iter().map(String::as_str).collect();
        Some(match actions[..] {
            ["no-op"] if self.importing.is_some() => ChangeAction::Import,
            ["no-op" | "read"] => return None,
            ["create"] => ChangeAction::Create,
            ["update"] => ChangeAction::Update,
            ["delete"] => ChangeAction::Delete,
            ["forget"] => ChangeAction::Forget,
            ["delete", "create"] | ["create", "delete"] => ChangeAction::Replace,
            _ => ChangeAction::Unknown,
        })
    }

    /// As deep as fits, and never a partial list: a policy may allow only certain attributes.
    fn paths(&self) -> Option<Vec<String>> {
        let root = Place {
            values: [self.before.as_deref(), self.after.as_deref()],
            sensitive: [&self.before_sensitive, &self.after_sensitive],
            unknown: &self.after_unknown,
        };
        (1..=DEEPEST_PATH).rev().find_map(|depth| {
            let mut paths = Vec::new();
            root.changed("", depth, &mut paths);
            (paths.len() <= MOST_PATHS && !paths.iter().any(String::is_empty)).then_some(paths)
        })
    }
}

impl Place<'_> {
    fn changed(&self, path: &str, depth: usize, paths: &mut Vec<String>) {
        let [before, after] = self.values.map(|value| value.map_or("null", RawValue::get));
        if before == after && !marks_anything(self.unknown) {
            return;
        }
        // The keys of a sensitive map are as secret as its values.
        let opaque = depth == 0
            || self
                .sensitive
                .into_iter()
                .chain([self.unknown])
                .any(|mark| *mark == true);
        let (false, Some(before), Some(after)) = (opaque, children(before), children(after)) else {
            return paths.push(path.to_owned());
        };
        let computed = self
            .unknown
            .as_object()
            .into_iter()
            .flat_map(|marks| marks.keys());
        let keys: BTreeSet<&String> = before.keys().chain(after.keys()).chain(computed).collect();
        for key in keys {
            let child = Place {
                values: [before.get(key).copied(), after.get(key).copied()],
                sensitive: self.sensitive.map(|marks| mark(marks, key)),
                unknown: mark(self.unknown, key),
            };
            let separator = if path.is_empty() { "" } else { "." };
            child.changed(&format!("{path}{separator}{key}"), depth - 1, paths);
        }
    }
}

/// The members of an object, or of a list by index, still as text so that numbers compare exactly.
fn children(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    if json.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        return Some(
            items
                .into_iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
        );
    }
    serde_json::from_str(json).ok()
}

fn mark<'a>(marks: &'a Value, key: &str) -> &'a Value {
    match key.parse::<usize>() {
        Ok(index) if marks.is_array() => &marks[index],
        _ => &marks[key],
    }
}

fn marks_anything(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(marks_anything),
        Value::Object(members) => members.values().any(marks_anything),
        mark => *mark == true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(changes: impl IntoIterator<Item = String>) -> Plan {
        let resources: Vec<String> = (changes.into_iter().enumerate())
            .map(|(n, change)| {
                format!(r#"{{"address":"t.r{n}","type":"t","change":{{{change}}}}}"#)
            })
            .collect();
        let text = format!(
            r#"{{"format_version":"1.2","resource_changes":[{}]}}"#,
            resources.join(",")
        );
        summarize(&mut text.as_bytes()).unwrap()
    }

    fn actions(list: &str) -> String {
        format!(r#""actions":[{list}]"#)
    }

    #[test]
    fn deletions_come_first_and_a_replacement_counts_in_either_order() {
        let lists = [
            r#""create""#,
            r#""no-op""#,
            r#""create","delete""#,
            r#""read""#,
            r#""delete","create""#,
            r#""new""#,
            r#""delete""#,
        ];
        let plan = plan(lists.map(actions));
        let listed: Vec<_> = plan
            .changes
            .iter()
            .map(|change| change.action.as_str())
            .collect();
        assert_eq!(
            listed,
            ["unknown", "delete", "replace", "replace", "create"]
        );
        assert_eq!(plan.counts.unwrap().total(), 5);
        assert!(!plan.truncated);
    }

    #[test]
    fn paths_name_what_changes_and_stop_at_anything_sensitive() {
        let plan = plan([r#""actions":["update"],
            "before":{"same":1,"big":9007199254740993123456,"rule":[{"port":1}],"env":{"canary":"a"}},
            "after":{"same":1,"big":9007199254740993123457,"rule":[{"port":2}],"env":{"canary":"b"}},
            "after_unknown":{"id":true,"rule":[{}]},"after_sensitive":{"env":true}"#
            .to_owned()]);
        assert_eq!(
            plan.changes[0].attributes.as_deref().unwrap(),
            ["big", "env", "id", "rule.0.port"]
        );
    }

    #[test]
    fn what_is_not_a_whole_plan_does_not_pass_for_an_empty_one() {
        for text in [
            "",
            "{}",
            r#"{"errors":["x"]}"#,
            r#"{"format_version":"1.2","resource_changes":["#,
        ] {
            assert!(summarize(&mut text.as_bytes()).is_err(), "{text}");
        }
    }
}

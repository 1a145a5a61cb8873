//! What a plan does to one resource: its action, and the paths of the attributes that change.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::ChangeAction;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::lifecycle::plan::MAX_ATTRIBUTES;

const DEEPEST_PATH: usize = 4;

#[derive(Deserialize)]
pub struct Difference {
    actions: Vec<String>,
    pub importing: Option<IgnoredAny>,
    before: Option<Box<RawValue>>,
    after: Option<Box<RawValue>>,
    #[serde(default)]
    after_unknown: Value,
    #[serde(default)]
    before_sensitive: Value,
    #[serde(default)]
    after_sensitive: Value,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

/// One attribute path's value before and after, with Terraform's sensitive and unknown marks.
struct Place<'a> {
    values: [Option<&'a RawValue>; 2],
    sensitive: [&'a Value; 2],
    unknown: &'a Value,
}

/// What a change with these `actions` does, or `None` if it does nothing.
pub fn action(actions: &[&str], imports: bool) -> Option<ChangeAction> {
    Some(match actions {
        ["no-op"] if imports => ChangeAction::Import,
        ["no-op" | "read"] => return None,
        ["create"] => ChangeAction::Create,
        ["update"] => ChangeAction::Update,
        ["delete"] => ChangeAction::Delete,
        ["forget"] => ChangeAction::Forget,
        ["delete" | "forget", "create"] | ["create", "delete" | "forget"] => ChangeAction::Replace,
        _ => ChangeAction::Unknown,
    })
}

impl Difference {
    pub fn action(&self) -> Option<ChangeAction> {
        let actions: Vec<&str> = self.actions.iter().map(String::as_str).collect();
        action(&actions, self.importing.is_some())
    }

    /// The changed paths, as deep as the limit on their number allows. The list is never partial,
    /// because a policy may allow only certain attributes.
    pub fn paths(&self) -> Option<Vec<String>> {
        let root = Place {
            values: [self.before.as_deref(), self.after.as_deref()],
            sensitive: [&self.before_sensitive, &self.after_sensitive],
            unknown: &self.after_unknown,
        };
        (1..=DEEPEST_PATH).rev().find_map(|depth| {
            let mut paths = Vec::new();
            root.changed("", depth, &mut paths);
            (paths.len() <= MAX_ATTRIBUTES && !paths.iter().any(String::is_empty)).then_some(paths)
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

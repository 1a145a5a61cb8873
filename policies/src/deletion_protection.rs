//! `deletion-protection`: keeps labelled objects from being destroyed.

use std::collections::BTreeMap;

use runwarden_sdk::Object;
use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::Standard;
use crate::settings::require;

/// Holds the deletion of an object, and any destroy of it, while it has one of these labels.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DeletionProtection {
    /// Each is `key=value`, or `key` for any value but `false`.
    labels: Vec<String>,
    /// The same, on the object's namespace.
    namespace_labels: Vec<String>,
}

impl Default for DeletionProtection {
    fn default() -> Self {
        Self {
            labels: vec!["runwarden.io/protected".to_owned()],
            namespace_labels: Vec::new(),
        }
    }
}

impl Policy for DeletionProtection {
    fn validate(&self) -> Result<(), String> {
        let mut labels = self.labels.iter().chain(&self.namespace_labels).peekable();
        require(
            labels.peek().is_some(),
            "with no `labels` and no `namespaceLabels` nothing is protected",
        )?;
        // One that no object can have would protect nothing, and nobody would know.
        let legal = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        labels.try_for_each(|label| {
            let (key, value) = label.split_once('=').unwrap_or((label, ""));
            require(
                !key.is_empty() && key.chars().chain(value.chars()).all(legal),
                format!("`{label}` is not a label; write `key` or `key=value`"),
            )
        })
    }

    fn delete(&self, input: &Input) -> Delete {
        let Some(why) = self.protection(&input.object) else {
            return Delete::pass();
        };
        match (Standard {}).delete(input) {
            // Letting go leaves the infrastructure and its state as they are.
            release if release.action == Action::Release => release,
            _ => Delete::hold(format!(
                "{why}, or set deletionPolicy to retain to keep it all"
            )),
        }
    }

    fn review(&self, input: &Input) -> Review {
        let (Some(run), Some(why)) = (&input.runs.head, self.protection(&input.object)) else {
            return Review::pass();
        };
        if run.operation == Operation::Destroy {
            Review::hold(format!("{why}, or discard the plan"))
        } else if (Standard {}).review(input).action == Action::Discard {
            // `standard` would clear the way for a deletion that is not going ahead.
            Review::wait(minutes(1)).because("the deletion is held, so a person decides")
        } else {
            Review::pass()
        }
    }
}

impl DeletionProtection {
    /// What protects the object, and how to lift that.
    fn protection(&self, object: &Object) -> Option<String> {
        if let Some(label) = first_match(&self.labels, &object.labels) {
            return Some(format!(
                "the label {label} protects it; remove that to go on"
            ));
        }
        match &object.namespace_labels {
            Some(labels) => first_match(&self.namespace_labels, labels).map(|label| {
                format!("its namespace's label {label} protects it; remove that to go on")
            }),
            None if self.namespace_labels.is_empty() => None,
            None => Some("its namespace may protect it; let the operator read namespaces".into()),
        }
    }
}

fn first_match<'a>(wanted: &'a [String], labels: &BTreeMap<String, String>) -> Option<&'a String> {
    wanted.iter().find(|label| match label.split_once('=') {
        Some((key, value)) => labels.get(key).is_some_and(|actual| actual == value),
        None => labels.get(*label).is_some_and(|actual| actual != "false"),
    })
}

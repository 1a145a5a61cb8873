//! `deletion-protection`: keeps labelled objects from being destroyed.

use std::collections::BTreeMap;

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Change, Object};
use serde::Deserialize;

use crate::Standard;
use crate::plans::{all_changes, name_changes};
use crate::settings::require;

const PROTECTED: &str = "runwarden.io/protected";

/// Holds the deletion of an object that has one of these labels, and any destroy of it. A plan that
/// removes any of its resources needs a person's approval.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DeletionProtection {
    /// The labels that protect an object. Each is `key=value`, or `key` for any value except
    /// `false`.
    labels: Vec<String>,
    /// The labels that protect every object in a namespace, in the same form.
    namespace_labels: Vec<String>,
}

impl Default for DeletionProtection {
    fn default() -> Self {
        Self {
            labels: vec![PROTECTED.to_owned()],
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
        // An invalid label would match no object, and so silently protect nothing.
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
            // A release leaves the infrastructure and its state as they are.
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
            return Review::hold(format!("{why}, or discard the plan"));
        }
        let usual = (Standard {}).review(input).action;
        if usual == Action::Discard {
            // `standard` would discard the plan to unblock the deletion, but this policy holds the
            // deletion.
            return Review::wait(minutes(1)).because("the deletion is held, so a person decides");
        }
        let approved = input.plan.iter().any(|plan| plan.approved);
        let Some(loss) = loss(input).filter(|_| !approved) else {
            return Review::pass();
        };
        let reason = format!("the object is protected and {loss}, so a person must approve it");
        match usual {
            // The plan needs a person's approval anyway, so the object is not stalled.
            Action::Wait => Review::wait(minutes(1)).because(reason),
            _ => Review::hold(reason),
        }
    }
}

impl DeletionProtection {
    /// Its name in `policy.yaml`.
    pub const NAME: &str = "deletion-protection";

    /// The key of the label, among an object's `labels`, that protects the object.
    pub fn protecting_label(&self, labels: &BTreeMap<String, String>) -> Option<String> {
        let label = first_match(&self.labels, labels)?;
        label.split('=').next().map(str::to_owned)
    }

    /// A reason that says what protects the object, and how to remove the protection.
    fn protection(&self, object: &Object) -> Option<String> {
        let protects = |what: &str, key| format!("{what} {key} protects it; remove that to go on");
        if let Some(label) = first_match(&self.labels, &object.labels) {
            return Some(protects("the label", label));
        }
        // Someone who put the label under `annotations` by mistake believes that the object is
        // protected.
        let ours = (self.labels.iter()).filter(|label| label.starts_with(PROTECTED));
        if let Some(annotation) = first_match(ours, &object.annotations) {
            return Some(protects("the annotation", annotation));
        }
        match &object.namespace_labels {
            Some(labels) => first_match(&self.namespace_labels, labels)
                .map(|label| protects("its namespace's label", label)),
            None if self.namespace_labels.is_empty() => None,
            None => Some("its namespace may protect it; let the operator read namespaces".into()),
        }
    }
}

/// What the plan would remove, or why a removal cannot be ruled out.
fn loss(input: &Input) -> Option<String> {
    use ChangeAction::{Create, Import, Update};
    let removes = |change: &&Change| !matches!(change.action, Create | Update | Import);
    match all_changes(input) {
        Ok(changes) => name_changes(changes.iter().filter(removes))
            .map(|changes| format!("the plan would {changes}")),
        Err(unseen) => Some(unseen.to_owned()),
    }
}

/// The first of the `wanted` labels that the object has, in the object's spelling. A typo matches
/// too.
fn first_match<'a>(
    wanted: impl IntoIterator<Item = &'a String>,
    labels: &BTreeMap<String, String>,
) -> Option<String> {
    wanted.into_iter().find_map(|label| {
        let (key, value) = (label.split_once('=')).map_or((&**label, None), |(k, v)| (k, Some(v)));
        labels.iter().find_map(|(typed, actual)| match value {
            _ if !is_same_key(typed, key) => None,
            Some(value) => is_same_value(actual, value).then(|| format!("{typed}={actual}")),
            None => (actual != "false").then(|| typed.clone()),
        })
    })
}

/// Typos are allowed only in our own key. A key that is close to any other may mean something else.
fn is_same_key(typed: &str, key: &str) -> bool {
    let typed = typed.to_lowercase();
    let is_near =
        || typed.starts_with("runwarden.io/protect") || strsim::osa_distance(&typed, key) == 1;
    typed.eq_ignore_ascii_case(key) || key == PROTECTED && is_near()
}

fn is_same_value(typed: &str, value: &str) -> bool {
    let is_yes = |it: &str| ["true", "yes", "on", "1"].contains(&it.to_lowercase().as_str());
    typed.eq_ignore_ascii_case(value) || is_yes(typed) && is_yes(value)
}

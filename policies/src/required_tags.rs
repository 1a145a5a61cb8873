//! `required-tags`: holds a plan that would leave a resource without its tags.

use std::collections::BTreeMap;

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Change, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::Include;
use crate::plans::{applied_plan, hold_for};
use crate::settings::{Patterns, require};

/// Where providers keep a resource's tags. Those that include the provider's defaults come first.
const ATTRIBUTES: [&str; 7] = [
    "tags_all",
    "tagsAll",
    "effective_labels",
    "effectiveLabels",
    "terraform_labels",
    "tags",
    "labels",
];

/// Holds a plan that creates or changes a resource which lacks a required tag.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RequiredTags {
    /// The tags that each resource must have, with any value.
    tags: Vec<String>,
    /// Tags that it must have with one of these values.
    values: BTreeMap<String, Patterns>,
    /// The resources to check. The default is every resource that can have tags.
    resources: Patterns,
    /// The resources not to check.
    except: Patterns,
}

impl Policy for RequiredTags {
    fn validate(&self) -> Result<(), String> {
        require(
            !self.tags.is_empty() || !self.values.is_empty(),
            "no tag is required; list some in `tags` or `values`",
        )?;
        self.values.iter().try_for_each(|(tag, allowed)| {
            let fix = format!("`values` allows no value for {tag}; list one, or move it to `tags`");
            require(!allowed.is_empty(), fix)
        })
    }

    fn review(&self, input: &Input) -> Review {
        let Some(plan) = applied_plan(input) else {
            return Review::pass();
        };
        // Pulumi's preview has only the inputs that are set, so it does not show what can have tags.
        let has_schema = input.object.engine != Engine::Pulumi;
        if !has_schema && self.resources.is_empty() {
            return Review::hold("under Pulumi it cannot tell what can have tags; set `resources`");
        }
        if plan.truncated {
            return Review::hold("the plan is too long to be seen whole");
        }
        let checked = plan.changes.iter().filter(|change| self.checks(change));
        hold_for(checked.filter_map(|change| self.finding(change, has_schema)))
    }
}

impl RequiredTags {
    pub(crate) fn include(_settings: &Value) -> Include {
        Include {
            values: vec!["*".into()],
            ..Include::default()
        }
    }

    fn checks(&self, change: &Change) -> bool {
        use ChangeAction::{Create, Replace, Update};
        let is_listed = self.resources.is_empty()
            || self.resources.matches(&change.r#type)
            || self.resources.may_match(&change.address);
        matches!(change.action, Create | Update | Replace)
            && is_listed
            && !self.except.selects(change)
    }

    fn finding(&self, change: &Change, has_schema: bool) -> Option<Finding> {
        let maps = tag_maps(change);
        if maps.is_empty() && has_schema {
            return None;
        }
        let plain = (self.tags.iter()).filter(|tag| !self.values.contains_key(*tag));
        let problems = plain.chain(self.values.keys());
        let problems = Vec::from_iter(problems.filter_map(|tag| self.problem(tag, &maps)));
        (!problems.is_empty()).then(|| Finding::error(problems.join("; ")).at(&change.address))
    }

    /// What is wrong with one tag. It does not quote the value, which would then be in status.
    fn problem(&self, tag: &str, maps: &[Attribute]) -> Option<String> {
        let shown = maps.iter().filter(|map| !map.is_hidden());
        let mut values = shown.map(|map| map.key(tag));
        let value = values.find(|it| *it != Attribute::Absent && it.as_str() != Some(""));
        let problem = match (value, self.values.get(tag)) {
            (Some(_), None) => return None,
            (Some(value), Some(allowed)) => match value.as_str() {
                Some(text) if allowed.matches(text) => return None,
                Some(_) => "has a value that is not allowed",
                None => "has a value that the plan does not show",
            },
            (None, _) if maps.iter().any(Attribute::is_hidden) => {
                "is not among those that the plan shows"
            }
            (None, _) => "is missing",
        };
        Some(format!("the tag {tag} {problem}"))
    }
}

/// The attributes that hold the resource's tags, set or not. A list holds something else, such as a
/// machine's network tags.
fn tag_maps(change: &Change) -> Vec<Attribute> {
    let after = change.after("");
    let Some(members) = after.known() else {
        return vec![after];
    };
    let maps = ATTRIBUTES.iter().filter_map(|name| members.get(name));
    let maps = maps.filter(|map| !map.is_array());
    maps.cloned().map(Attribute::from).collect()
}

//! Label selectors, with the meaning that Kubernetes gives them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Chooses objects by their labels. Every condition must hold; with none, every object is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    match_labels: BTreeMap<String, String>,
    /// Other conditions on labels.
    match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requirement {
    /// The label.
    key: String,
    /// How it is tested.
    operator: Operator,
    /// What `In` and `NotIn` compare it with.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether it chooses everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether it chooses an object with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let has = |(key, value)| labels.get(key) == Some(value);
        self.match_labels.iter().all(has) && self.match_expressions.iter().all(|r| r.holds(labels))
    }

    /// Adds the labels that it asks for. Those that are there already stay as they are.
    pub fn supply(&self, labels: &mut BTreeMap<String, String>) {
        for (key, value) in &self.match_labels {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        for requirement in &self.match_expressions {
            if matches!(requirement.operator, Operator::In | Operator::Exists) {
                let value = requirement.values.first().map_or("true", String::as_str);
                labels
                    .entry(requirement.key.clone())
                    .or_insert(value.into());
            }
        }
    }

    /// Refuses what Kubernetes would: such a selector never means what its author thought.
    pub(super) fn check(&self) -> Result<(), String> {
        self.match_expressions.iter().try_for_each(|requirement| {
            let Requirement { key, operator, .. } = requirement;
            let compares = matches!(operator, Operator::In | Operator::NotIn);
            match (compares, requirement.values.is_empty()) {
                (true, true) => Err(format!("`{operator:?}` on `{key}` needs `values`")),
                (false, false) => Err(format!("`{operator:?}` on `{key}` takes no `values`")),
                _ => Ok(()),
            }
        })
    }
}

impl Requirement {
    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::yaml;

    #[test]
    fn selectors_choose_as_kubernetes_does() {
        let labels = BTreeMap::from([("env".into(), "prod".into()), ("n".into(), "1".into())]);
        let expression = |text| format!("matchExpressions: [{{{text}}}]");
        let cases = [
            ("{}".into(), true),
            ("matchLabels: {env: prod, n: 1}".into(), true),
            ("matchLabels: {env: prod, team: a}".into(), false),
            (
                expression("key: env, operator: In, values: [a, prod]"),
                true,
            ),
            (expression("key: team, operator: In, values: [a]"), false),
            (
                expression("key: env, operator: NotIn, values: [prod]"),
                false,
            ),
            (expression("key: team, operator: NotIn, values: [a]"), true),
            (expression("key: env, operator: Exists"), true),
            (expression("key: env, operator: DoesNotExist"), false),
        ];
        for (text, expected) in cases {
            let selector: Selector = yaml::one("selector", &text).unwrap();
            assert_eq!(selector.matches(&labels), expected, "{text}");
        }
    }
}

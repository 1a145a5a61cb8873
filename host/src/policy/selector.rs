//! Label selectors in `policy.yaml`.
//!
//! These types parse strictly, because Kubernetes' own `LabelSelector` ignores a misspelt key and
//! then selects everything. `kube::core::Selector` does the matching.

use std::collections::BTreeMap;

use kube::core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::Deserialize;

/// Selects objects by their labels. Every condition must hold. An empty selector selects every
/// object.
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
    /// The label's key.
    key: String,
    /// How the label is tested.
    operator: Operator,
    /// The values that `In` and `NotIn` compare the label with.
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
    /// Whether the selector selects every object.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether the selector selects an object with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let expressions = self.match_expressions.iter().cloned().map(Expression::from);
        let mut selector = kube::core::Selector::from_iter(self.match_labels.clone());
        selector.extend(expressions).matches(labels)
    }

    /// Adds the labels that the selector requires. Existing labels are not changed.
    pub fn supply(&self, labels: &mut BTreeMap<String, String>) {
        for (key, value) in &self.match_labels {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        for requirement in &self.match_expressions {
            if matches!(requirement.operator, Operator::In | Operator::Exists) {
                let value = requirement.values.first().map_or("true", String::as_str);
                let entry = labels.entry(requirement.key.clone());
                entry.or_insert(value.into());
            }
        }
    }

    /// Refuses an operator with the wrong number of `values`, as Kubernetes does.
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

impl From<Requirement> for Expression {
    fn from(requirement: Requirement) -> Self {
        let (key, values) = (requirement.key, requirement.values.into_iter());
        match requirement.operator {
            Operator::In => Self::In(key, values.collect()),
            Operator::NotIn => Self::NotIn(key, values.collect()),
            Operator::Exists => Self::Exists(key),
            Operator::DoesNotExist => Self::DoesNotExist(key),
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

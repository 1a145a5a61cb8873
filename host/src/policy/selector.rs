//! Label selectors in `policy.yaml`.
//!
//! These types parse strictly, because Kubernetes' own `LabelSelector` ignores a misspelt key and
//! then selects everything. `kube::core::Selector` does the matching.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use kube::core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Selects objects by their labels. Every condition must hold. An empty selector selects every
/// object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    match_labels: BTreeMap<String, String>,
    /// Other conditions on labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
        self.to_kube().matches(labels)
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

    fn to_kube(&self) -> kube::core::Selector {
        let mut selector = kube::core::Selector::from_iter(self.match_labels.clone());
        selector.extend(self.match_expressions.iter().cloned().map(Expression::from));
        selector
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_kube().fmt(f)
    }
}

/// Reads a selector as kubectl's `-l` takes it.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        let terms = terms.map(|term| {
            Requirement::parse(term.trim()).ok_or_else(|| {
                format!("`{term}` is not KEY=VALUE, KEY!=VALUE, KEY, !KEY or KEY in (A,B)")
            })
        });
        Ok(Self {
            match_labels: BTreeMap::new(),
            match_expressions: terms.collect::<Result<_, _>>()?,
        })
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let set = |word| {
            let (key, rest) = term.split_once(word)?;
            let values = rest.trim().strip_prefix('(')?.strip_suffix(')')?;
            Some((key, Vec::from_iter(values.split(','))))
        };
        let one = |sign| term.split_once(sign).map(|(key, value)| (key, vec![value]));
        let (operator, (key, values)) = if let Some(found) = set(" notin").or(one("!=")) {
            (Operator::NotIn, found)
        } else if let Some(found) = set(" in").or(one("==")).or(one("=")) {
            (Operator::In, found)
        } else if let Some(key) = term.strip_prefix('!') {
            (Operator::DoesNotExist, (key, Vec::new()))
        } else {
            (Operator::Exists, (term, Vec::new()))
        };
        let key = key.trim().to_owned();
        let values = Vec::from_iter(values.into_iter().map(|value| value.trim().to_owned()));
        let legal = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let is_legal = values.iter().chain([&key]).all(|it| it.chars().all(legal));
        (is_legal && !key.is_empty()).then_some(Self {
            key,
            operator,
            values,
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
        let matches = |text: &str| text.parse::<Selector>().map(|it| it.matches(&labels));
        for text in ["env=prod, n==1", "env in (a, prod),n", "!team,env!=a"] {
            assert_eq!(matches(text), Ok(true), "{text}");
        }
        for text in ["env=prod,n=2", "env notin (a,prod)", "team"] {
            assert_eq!(matches(text), Ok(false), "{text}");
        }
        for text in ["", "env: prod", "env in (a", "a=b=c", "env=prod,"] {
            assert!(matches(text).is_err(), "{text}");
        }
    }
}

//! The label that makes a ConfigMap a policy, and common mistakes in writing it.

use std::collections::BTreeMap;

use crate::lifecycle::annotations::{POLICIES, is_near};

/// The label that marks a ConfigMap as a policy, with the value `true`.
pub const LABEL: &str = "runwarden.io/policy";
/// The value of [`LABEL`] that an administrator sets to end a platform policy's protection.
pub const RETIRED: &str = "retired";
/// The value of [`LABEL`] for a version that answers only while a policy's rollout names it.
pub const CANDIDATE: &str = "candidate";

/// Describes the mistake, if this metadata suggests that the ConfigMap was meant to be a policy but
/// is not one.
pub fn near_miss(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> Option<String> {
    let is_similar = |key: &&String| is_near(key, LABEL) || is_near(key, POLICIES);
    match labels.get(LABEL).map(String::as_str) {
        Some("true" | "false" | RETIRED | CANDIDATE) => None,
        Some(value) => Some(format!("its label {LABEL} is `{value}`")),
        None => match labels.keys().find(is_similar) {
            Some(key) => Some(format!("its label is spelled {key}")),
            None => (annotations.keys().find(is_similar))
                .map(|key| format!("{key} is among its annotations")),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_told_from_a_choice() {
        let one = |key: &str, value: &str| BTreeMap::from([(key.to_owned(), value.to_owned())]);
        let is_miss = |key, value| near_miss(&one(key, value), &BTreeMap::new()).is_some();
        for value in ["True", "yes", "1", "", "Retired"] {
            assert!(is_miss(LABEL, value), "{value}");
        }
        for key in [POLICIES, "runwarden.io/Policy", "runwarden.io/polcy"] {
            assert!(is_miss(key, "true"), "{key}");
        }
        assert!(near_miss(&BTreeMap::new(), &one(LABEL, "true")).is_some());

        for value in ["true", "false", RETIRED, CANDIDATE] {
            assert!(!is_miss(LABEL, value), "{value}");
        }
        for key in ["runwarden.io/decisions", "kyverno.io/policy", "policy"] {
            assert!(!is_miss(key, "true"), "{key}");
        }
    }
}

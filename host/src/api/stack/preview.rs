//! Previews: plans of other git references, and whose identity they run under.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{EnvFrom, EnvVar, KeyRef, Variable};
use crate::api::schema::{any_objects, is_default};

/// The identity of previews. With it, they get none of the Stack's service account, environment from Secrets, Pod labels, Pod annotations or volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PreviewIdentity {
    /// The service account of their Pods. The default has no rights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// More of the engine's environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps whose keys are all added to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<EnvFrom>,
    /// Variables that replace the Stack's of the same name. Previews get all the others, even those from Secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Variable>,
    /// Their Pods' labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Their Pods' annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Their Pods' volumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub volumes: Vec<Value>,
    /// Where the engine sees those volumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub volume_mounts: Vec<Value>,
}

/// Has the operator preview each open pull request, and report in a comment and a commit status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequests {
    /// Whose API the server has.
    pub provider: Provider,
    /// A token that may read pull requests, and write comments and statuses. No Job gets it.
    pub token: SecretValue,
    /// The API's URL. The default follows from the repository's host.
    #[serde(rename = "apiURL", default, skip_serializing_if = "Option::is_none")]
    pub api_url: Option<String>,
    /// Whether pull requests from forks are previewed. Anyone can then run code under previewIdentity, and read the state and the credentials for git, modules and the backend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forks: bool,
    /// The name of the commit status. The default is runwarden/INSTALLATION/NAMESPACE/NAME.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub context: Option<String>,
    /// How often to list the pull requests. The default is 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
}

/// A kind of server that has pull requests.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    /// GitHub or GitHub Enterprise.
    GitHub,
    /// GitLab.
    GitLab,
}

/// A value in a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretValue {
    /// The Secret and its key.
    pub secret_key_ref: KeyRef,
}

impl PullRequests {
    /// The reference that the server keeps at the head of the pull request with this number.
    pub fn head(&self, number: impl std::fmt::Display) -> String {
        match self.provider {
            Provider::GitHub => format!("refs/pull/{number}/head"),
            Provider::GitLab => format!("refs/merge-requests/{number}/head"),
        }
    }
}

/// The full name of a reference or of a pattern. One that does not begin with `refs/` is a branch.
pub fn full_ref(name: &str) -> String {
    match name.starts_with("refs/") {
        true => name.to_owned(),
        false => format!("refs/heads/{name}"),
    }
}

/// Whether one of the patterns matches the reference.
pub(super) fn matches(patterns: &[String], reference: &str) -> bool {
    let reference = full_ref(reference);
    (patterns.iter()).any(|pattern| WildMatch::new(&full_ref(pattern)).matches(&reference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_pattern_matches_only_branches_so_a_star_lets_no_fork_in() {
        let allows = |pattern: &str, reference| matches(&[pattern.to_owned()], reference);
        assert!(allows("*", "fix/a") && allows("fix/*", "refs/heads/fix/a/b"));
        assert!(allows("refs/pull/*", "refs/pull/7/head"));
        assert!(!allows("*", "refs/pull/7/head") && !allows("*", "refs/tags/v1"));
        assert!(!allows("fix/*", "prefix/a") && !matches(&[], "main"));
    }
}

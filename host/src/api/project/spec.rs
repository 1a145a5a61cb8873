//! The Project spec. Names, defaults and schema rules are those of HashiCorp's operator.

#![allow(
    clippy::duplicated_attributes,
    reason = "each printer column has its own type"
)]

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::ProjectStatus;
use super::team_access::{Access, TeamAccess};
use crate::api::Managed;
use crate::api::columns::with_health_columns;
use crate::api::hcp::{HcpObject, Token};
use crate::api::owning::{Custody, Owning, Thing};
use crate::api::rules::{Rule, with_rules};

/// The project that should exist, and the teams that should have access to it.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "Project",
    namespaced,
    status = "ProjectStatus",
    doc = "A project in HCP Terraform or Terraform Enterprise.",
    printcolumn(name = "Project Name", type_ = "string", json_path = ".status.name"),
    printcolumn(name = "Project ID", type_ = "string", json_path = ".status.id")
)]
#[serde(rename_all = "camelCase")]
pub struct ProjectSpec {
    /// The project's name. Changing it renames the project. The server accepts 3 to 40 letters, digits, inner spaces, `-` and `_`.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The organization that holds the project. A project cannot move to another.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token.
    pub token: Token,
    /// The teams that have access. Other teams lose theirs, except the owners and the token's own team.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub team_access: Vec<TeamAccess>,
    /// What deleting this object does. `retain` leaves the project. `soft` deletes the project once it is empty.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

/// What deleting the object does to the project.
#[expect(missing_docs, reason = "the field's description covers them")]
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Soft,
}

const ONE_REFERENCE: &str = "give each team exactly one of id and name";
const CUSTOM: &str = "give custom with access: custom, and only then";

/// Comparing every pair of teams costs more than a rule may, so only the operator finds duplicates.
const RULES: &[Rule] = &[
    (
        &["spec.teamAccess"],
        "self.all(x, has(x.team.id) != has(x.team.name))",
        ONE_REFERENCE,
    ),
    (
        &["spec.teamAccess"],
        "self.all(x, has(x.custom) == (x.access == 'custom'))",
        CUSTOM,
    ),
];

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    with_health_columns(with_rules(Project::crd(), RULES))
}

impl ProjectSpec {
    fn problems(&self) -> Vec<String> {
        let mut teams = BTreeSet::new();
        let mut problems = Vec::new();
        for (index, grant) in self.team_access.iter().enumerate() {
            let TeamAccess { team, custom, .. } = grant;
            let is_custom = grant.access == Access::Custom;
            for (is_valid, problem) in [
                (team.id.is_some() != team.name.is_some(), ONE_REFERENCE),
                (custom.is_some() == is_custom, CUSTOM),
                (teams.insert(team), "list each team once"),
            ] {
                if !is_valid {
                    problems.push(format!("spec.teamAccess[{index}]: {problem}"));
                }
            }
        }
        problems
    }
}

impl Managed for Project {
    type Status = ProjectStatus;

    const KIND: &'static str = "Project";
    /// That of HashiCorp's operator, so that either operator can finish a deletion.
    const FINALIZER: &'static str = "project.app.terraform.io/finalizer";

    fn status(&self) -> Option<&ProjectStatus> {
        self.status.as_ref()
    }
}

impl HcpObject for Project {
    fn organization(&self) -> &str {
        &self.spec.organization
    }

    fn token(&self) -> &Token {
        &self.spec.token
    }

    fn needs_token_to_delete(&self) -> bool {
        self.spec.deletion_policy != DeletionPolicy::Retain
    }

    fn problems(&self) -> Vec<String> {
        self.spec.problems()
    }
}

impl Owning for Project {
    const THING: Thing = Thing {
        noun: "project",
        title: "Project",
        collection: "projects",
        name_filter: "filter[names]",
        permission: "can-create-project",
        has_description: true,
        deletable: "it is empty",
        link: "runwarden.io/project",
    };

    fn wanted_name(&self) -> &str {
        &self.spec.name
    }

    fn custody(status: &ProjectStatus) -> (&str, &Custody) {
        (&status.id, &status.custody)
    }

    fn custody_mut(status: &mut ProjectStatus) -> (&mut String, &mut Custody) {
        (&mut status.id, &mut status.custody)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_problem_names_its_entry() {
        let spec: ProjectSpec = serde_json::from_value(json!({
            "name": "demo", "organization": "acme", "token": {"secretKeyRef": {"key": "token"}},
            "teamAccess": [
                {"team": {"name": "sre"}, "access": "custom", "custom": {}},
                {"team": {"name": "sre"}, "access": "read"},
                {"team": {}, "access": "custom"},
            ],
        }))
        .unwrap();
        assert_eq!(
            spec.problems(),
            [
                "spec.teamAccess[1]: list each team once".to_owned(),
                format!("spec.teamAccess[2]: {ONE_REFERENCE}"),
                format!("spec.teamAccess[2]: {CUSTOM}"),
            ]
        );
    }
}

//! The Workspace CRD and its validation rules.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::Workspace;
use crate::api::rules::{ONE_REFERENCE, Rule, with_rules};

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    with_rules(Workspace::crd(), RULES)
}

/// The controller checks for names that are listed twice:
/// comparing every pair of an unbounded list is more than the API server allows a rule to cost.
const RULES: &[Rule] = &[
    (
        &["spec"],
        "self.deletionPolicy != 'destroy' || self.allowDestroyPlan",
        "allowDestroyPlan must be true with deletionPolicy: destroy",
    ),
    (
        &["spec"],
        "(self.executionMode == 'agent') == has(self.agentPool)",
        "give agentPool with executionMode: agent, and only then",
    ),
    (
        &["spec"],
        "!has(self.versionControl) || !has(self.versionControl.triggerPrefixes) || has(self.workingDirectory)",
        "workingDirectory is needed with versionControl.triggerPrefixes",
    ),
    (
        &["spec.agentPool", "spec.project", "spec.sshKey"],
        ONE_REFERENCE.0,
        ONE_REFERENCE.1,
    ),
    (
        &[
            "spec.variableSets",
            "spec.runTriggers",
            "spec.runTasks",
            "spec.remoteStateSharing.workspaces",
        ],
        "self.all(x, has(x.id) != has(x.name))",
        "give each entry exactly one of id and name",
    ),
    (
        &["spec.terraformVariables", "spec.environmentVariables"],
        "self.all(x, has(x.value) != has(x.valueFrom))",
        "give each variable exactly one of value and valueFrom",
    ),
    (
        &["spec.terraformVariables", "spec.environmentVariables"],
        "self.all(x, !has(x.valueFrom) || has(x.valueFrom.configMapKeyRef) != has(x.valueFrom.secretKeyRef))",
        "give each valueFrom exactly one of configMapKeyRef and secretKeyRef",
    ),
    (
        &["spec.remoteStateSharing"],
        "!self.allWorkspaces || !has(self.workspaces)",
        "give allWorkspaces: true or workspaces, not both",
    ),
    (
        &["spec.remoteStateSharing"],
        "!self.allWorkspaces || !has(self.sameProject) || !self.sameProject",
        "give allWorkspaces: true or sameProject: true, not both",
    ),
    (
        &["spec.versionControl"],
        "!has(self.triggerPatterns) || !has(self.triggerPrefixes)",
        "give triggerPatterns or triggerPrefixes, not both",
    ),
    (
        &["spec.versionControl"],
        "self.enableFileTriggers || !has(self.triggerPatterns) && !has(self.triggerPrefixes)",
        "enableFileTriggers must be true with triggerPatterns or triggerPrefixes",
    ),
    (
        &["spec.notifications"],
        "self.all(x, has(x.url) == (x.type != 'email'))",
        "every type but email needs url, and email takes none",
    ),
    (
        &["spec.notifications"],
        "self.all(x, has(x.token) == (x.type == 'generic'))",
        "type generic needs token, and no other type takes one",
    ),
    (
        &["spec.notifications"],
        "self.all(x, (has(x.emailAddresses) || has(x.emailUsers)) == (x.type == 'email'))",
        "type email needs emailAddresses or emailUsers, and no other type takes them",
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_finds_its_field() {
        let attached = serde_json::to_string(&crd())
            .unwrap()
            .matches("optionalOldSelf")
            .count();
        assert_eq!(
            attached,
            RULES.iter().map(|(paths, ..)| paths.len()).sum::<usize>()
        );
    }
}

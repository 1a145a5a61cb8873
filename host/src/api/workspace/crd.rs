//! The Workspace CRD, with the rules that let `kubectl apply` refuse a spec that could never work.
//!
//! HashiCorp's CRD stored such specs. Those objects must still be editable and deletable, so each
//! rule accepts a value that was already wrong.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, ValidationRule,
};
use kube::CustomResourceExt;

use super::Workspace;

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = Workspace::crd();
    let roots = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for root in roots {
        for &(paths, rule, message) in RULES {
            for path in paths {
                if let Some(schema) = path.split('.').try_fold(&mut *root, property) {
                    schema
                        .x_kubernetes_validations
                        .get_or_insert_default()
                        .push(lenient(rule, message));
                }
            }
        }
    }
    crd
}

/// The fields, the CEL rule and the message. The controller checks for names that are listed twice:
/// comparing every pair of an unbounded list is more than the API server allows a rule to cost.
const RULES: &[(&[&str], &str, &str)] = &[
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
        "has(self.id) != has(self.name)",
        "give exactly one of id and name",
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

fn property<'a>(schema: &'a mut JSONSchemaProps, name: &str) -> Option<&'a mut JSONSchemaProps> {
    schema.properties.as_mut()?.get_mut(name)
}

fn lenient(rule: &str, message: &str) -> ValidationRule {
    // Checking both the old and the new list would cost too much, so only an unchanged list is excused.
    let excused = if rule.starts_with("self.all(") {
        "self == oldSelf.value()".to_owned()
    } else {
        format!("!({})", rule.replace("self", "oldSelf.value()"))
    };
    ValidationRule {
        rule: format!("({rule}) || oldSelf.hasValue() && {excused}"),
        message: Some(message.to_owned()),
        optional_old_self: Some(true),
        ..ValidationRule::default()
    }
}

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

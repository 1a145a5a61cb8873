//! The rules of a spec, as the controller checks them.
//!
//! Objects that HashiCorp's CRD stored may break any of them. A broken rule stops a workspace
//! from being created or updated. It never stops a deletion.

use std::collections::BTreeSet;

use super::{DeletionPolicy, Notification, Variable, VersionControl, WorkspaceSpec};
use crate::api::hcp::Reference;

/// Every broken rule, each as `spec.field: what to do`.
pub fn problems(spec: &WorkspaceSpec) -> Vec<String> {
    let mut check = Check::default();
    check.rule(
        spec.deletion_policy != DeletionPolicy::Destroy || spec.allow_destroy_plan,
        "allowDestroyPlan",
        "must be true with deletionPolicy: destroy",
    );
    check.rule(
        (spec.execution_mode == "agent") == spec.agent_pool.is_some(),
        "agentPool",
        "give it with executionMode: agent, and only then",
    );
    for (field, reference) in [
        ("agentPool", &spec.agent_pool),
        ("project", &spec.project),
        ("sshKey", &spec.ssh_key),
    ] {
        if let Some(reference) = reference {
            check.reference(field, reference);
        }
    }
    check.variables("terraformVariables", &spec.terraform_variables);
    check.variables("environmentVariables", &spec.environment_variables);
    for (index, set) in spec.variable_sets.iter().enumerate() {
        check.reference(&format!("variableSets[{index}]"), set);
    }
    check.references("runTriggers", spec.run_triggers.iter());
    check.references("runTasks", spec.run_tasks.iter().map(|task| &task.task));
    if let Some(sharing) = &spec.remote_state_sharing {
        let both = sharing.all_workspaces && !sharing.workspaces.is_empty();
        check.rule(
            !both,
            "remoteStateSharing",
            "give allWorkspaces: true or workspaces, not both",
        );
        check.rule(
            !(sharing.all_workspaces && sharing.same_project),
            "remoteStateSharing",
            "give allWorkspaces: true or sameProject: true, not both",
        );
        check.references("remoteStateSharing.workspaces", sharing.workspaces.iter());
    }
    if let Some(vcs) = &spec.version_control {
        check.file_triggers(vcs, spec.working_directory.is_some());
    }
    check.unique(
        "notifications",
        spec.notifications.iter().map(|one| one.name.as_str()),
    );
    for (index, notification) in spec.notifications.iter().enumerate() {
        check.notification(&format!("notifications[{index}]"), notification);
    }
    check.0
}

#[derive(Default)]
struct Check(Vec<String>);

impl Check {
    fn rule(&mut self, holds: bool, field: &str, advice: &str) {
        if !holds {
            self.0.push(format!("spec.{field}: {advice}"));
        }
    }

    fn unique<'a>(&mut self, field: &str, names: impl Iterator<Item = &'a str>) {
        let mut seen = BTreeSet::new();
        for name in names {
            self.rule(
                seen.insert(name),
                field,
                &format!("{name:?} is listed twice"),
            );
        }
    }

    fn reference(&mut self, field: &str, reference: &Reference) {
        self.0.extend(reference.problem(field));
    }

    fn references<'a>(
        &mut self,
        field: &str,
        references: impl Iterator<Item = &'a Reference> + Clone,
    ) {
        self.unique(field, references.clone().map(Reference::label));
        for (index, reference) in references.enumerate() {
            self.reference(&format!("{field}[{index}]"), reference);
        }
    }

    fn variables(&mut self, field: &str, variables: &[Variable]) {
        self.unique(
            field,
            variables.iter().map(|variable| variable.name.as_str()),
        );
        for (index, variable) in variables.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let one_value = variable.value.is_some() != variable.value_from.is_some();
            self.rule(one_value, &field, "give exactly one of value and valueFrom");
            let Some(from) = &variable.value_from else {
                continue;
            };
            let sources: Vec<_> = from
                .config_map_key_ref
                .iter()
                .chain(&from.secret_key_ref)
                .collect();
            self.rule(
                matches!(sources[..], [source] if !source.name.is_empty() && !source.key.is_empty()),
                &format!("{field}.valueFrom"),
                "give exactly one of configMapKeyRef and secretKeyRef, with its name and key",
            );
        }
    }

    fn file_triggers(&mut self, vcs: &VersionControl, has_directory: bool) {
        let (patterns, prefixes) = (
            !vcs.trigger_patterns.is_empty(),
            !vcs.trigger_prefixes.is_empty(),
        );
        self.rule(
            !(patterns && prefixes),
            "versionControl",
            "give triggerPatterns or triggerPrefixes, not both",
        );
        self.rule(
            vcs.enable_file_triggers || !(patterns || prefixes),
            "versionControl.enableFileTriggers",
            "must be true with triggerPatterns or triggerPrefixes",
        );
        self.rule(
            has_directory || !prefixes,
            "workingDirectory",
            "is needed with versionControl.triggerPrefixes",
        );
    }

    fn notification(&mut self, field: &str, one: &Notification) {
        let emails = !one.email_addresses.is_empty() || !one.email_users.is_empty();
        let (expected, advice) = match one.kind.as_str() {
            "email" => (
                (true, false, false),
                "takes emailAddresses or emailUsers, and no url or token",
            ),
            "generic" => (
                (false, true, true),
                "takes url and token, and no email lists",
            ),
            _ => (
                (false, true, false),
                "takes url, and no token or email lists",
            ),
        };
        let given = (emails, one.url.is_some(), one.token.is_some());
        self.rule(
            given == expected,
            field,
            &format!("type {} {advice}", one.kind),
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::problems;
    use crate::api::workspace::spec_with;

    #[test]
    fn a_minimal_spec_has_no_problems() {
        assert_eq!(problems(&spec_with(json!({}))), [""; 0]);
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        for (fields, field) in [
            (
                json!({"deletionPolicy": "destroy", "allowDestroyPlan": false}),
                "allowDestroyPlan",
            ),
            (json!({"executionMode": "agent"}), "agentPool"),
            (json!({"agentPool": {"name": "a"}}), "agentPool"),
            (json!({"project": {}}), "project"),
            (
                json!({"runTasks": [{"id": "task-1", "name": "a"}]}),
                "runTasks[0]",
            ),
            (
                json!({"runTriggers": [{"name": "a"}, {"name": "a"}]}),
                "runTriggers",
            ),
            (
                json!({"terraformVariables": [{"name": "a"}]}),
                "terraformVariables[0]",
            ),
            (
                json!({"environmentVariables": [{"name": "a", "valueFrom": {"secretKeyRef": {"key": "k"}}}]}),
                "environmentVariables[0].valueFrom",
            ),
            (
                json!({"remoteStateSharing": {"allWorkspaces": true, "workspaces": [{"name": "a"}]}}),
                "remoteStateSharing",
            ),
            (
                json!({"versionControl": {"triggerPatterns": ["a"]}}),
                "versionControl.enableFileTriggers",
            ),
            (
                json!({"notifications": [{"name": "a", "type": "slack", "url": "https://x", "token": "t"}]}),
                "notifications[0]",
            ),
        ] {
            let problems = problems(&spec_with(fields));
            assert!(
                matches!(&problems[..], [one] if one.starts_with(&format!("spec.{field}: "))),
                "{field}: {problems:?}"
            );
        }
    }
}

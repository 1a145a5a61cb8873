//! Works out the settings to send to create a workspace, or to make it match its spec.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::api::workspace::{DeletionPolicy, VersionControl, WorkspaceSpec};
use crate::hcp::client::link;
use crate::hcp::resources::{Attributes, Snapshot};
use crate::kinds::workspace::placement::Placement;

/// A spec with the names in it resolved.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'a> {
    /// The spec.
    pub spec: &'a WorkspaceSpec,
    /// The project's id; `None` leaves the workspace where it is.
    pub project_id: Option<&'a str>,
    /// The agent pool's id; `None` with `executionMode: agent` leaves the mode as it is.
    pub agent_pool_id: Option<&'a str>,
    /// The version to hold the workspace at when the spec names none.
    pub held_version: Option<&'a str>,
}

/// Attributes to write, and perhaps a move to another project.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    attributes: Map<String, Value>,
    project_id: Option<String>,
}

impl<'a> Settings<'a> {
    pub fn new(
        spec: &'a WorkspaceSpec,
        placement: &'a Placement,
        held_version: Option<&'a str>,
    ) -> Self {
        Self {
            spec,
            project_id: placement.project_id.as_deref(),
            agent_pool_id: placement.agent_pool_id.as_deref(),
            held_version,
        }
    }

    /// Everything that a new workspace needs, with the marker that names its object.
    pub fn creation(&self, marker: &str) -> Changes {
        let mut changes = self.compare(None);
        let attributes = &mut changes.attributes;
        attributes.retain(|_, value| !value.is_null() && *value != "" && *value != json!([]));
        attributes.insert("source-name".into(), "Runwarden".into());
        attributes.insert("source-url".into(), marker.into());
        changes
    }

    /// Only the settings that differ, so that a matching workspace is never written.
    pub fn changes(&self, remote: &Snapshot) -> Changes {
        self.compare(Some(remote))
    }

    /// Whether the spec changes the workspace's repository or branch.
    pub fn moves_source(&self, remote: &Snapshot) -> bool {
        match (&self.spec.version_control, &remote.attributes.vcs_repo) {
            (Some(wanted), Some(found)) => {
                or_empty(&wanted.branch) != or_empty(&found.branch)
                    || wanted.repository.is_some() && wanted.repository != found.identifier
            }
            (wanted, found) => wanted.is_some() != found.is_some(),
        }
    }

    /// A deletion changes only `allow-destroy-plan`, which its destroy needs.
    pub fn for_deletion(&self, remote: &Snapshot) -> Changes {
        let mut changes = Changes::default();
        let needed =
            self.spec.deletion_policy == DeletionPolicy::Destroy && self.spec.allow_destroy_plan;
        let is_off = remote.attributes.allow_destroy_plan == Some(false);
        changes.set("allow-destroy-plan", true, needed && is_off);
        changes
    }

    fn compare(&self, remote: Option<&Snapshot>) -> Changes {
        let (spec, blank) = (self.spec, Snapshot::default());
        let snapshot = remote.unwrap_or(&blank);
        let (now, mut changes) = (&snapshot.attributes, Changes::default());
        changes.set("name", &*spec.name, spec.name != now.name);
        changes.text("description", &spec.description, &now.description);
        changes.text(
            "working-directory",
            &spec.working_directory,
            &now.working_directory,
        );
        if let Some(version) = spec.terraform_version.as_deref().or(self.held_version) {
            let differs = now.terraform_version.as_deref() != Some(version);
            changes.set("terraform-version", version, differs);
        }
        match &spec.version_control {
            Some(vcs) => changes.version_control(vcs, now),
            None => changes.set("vcs-repo", Value::Null, now.vcs_repo.is_some()),
        }
        // A server that does not report a flag does not support it, and would ignore every write of it.
        let mut flag = |key, wanted: bool, found: Option<bool>| {
            changes.set(key, wanted, remote.is_none() || found == Some(!wanted));
        };
        let (destroy, triggered) = (spec.allow_destroy_plan, spec.apply_run_trigger == "auto");
        let everyone = spec.remote_state_sharing.iter().any(|it| it.all_workspaces);
        flag("auto-apply", spec.apply_method == "auto", now.auto_apply);
        flag(
            "auto-apply-run-trigger",
            triggered,
            now.auto_apply_run_trigger,
        );
        flag("allow-destroy-plan", destroy, now.allow_destroy_plan);
        flag("global-remote-state", everyone, now.global_remote_state);
        let project = spec.remote_state_sharing.iter().any(|it| it.same_project);
        flag("project-remote-state", project, now.project_remote_state);
        if let Some(vcs) = &spec.version_control {
            let (speculative, by_file) = (vcs.speculative_plans, vcs.enable_file_triggers);
            flag("speculative-enabled", speculative, now.speculative_enabled);
            flag("file-triggers-enabled", by_file, now.file_triggers_enabled);
        }
        let other_mode = now.execution_mode.as_ref() != Some(&spec.execution_mode);
        match (spec.execution_mode.as_str(), self.agent_pool_id) {
            ("agent", None) => {}
            ("agent", Some(pool)) => {
                let differs = other_mode || snapshot.agent_pool_id.as_deref() != Some(pool);
                changes.set("execution-mode", "agent", differs);
                changes.set("agent-pool-id", pool, differs);
            }
            (mode, _) => changes.set("execution-mode", mode, other_mode),
        }
        let moves = |id: &&str| snapshot.project_id.as_deref() != Some(id);
        changes.project_id = self.project_id.filter(moves).map(Into::into);
        changes
    }
}

impl Changes {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.project_id.is_none()
    }

    /// The API's names of what changes.
    pub fn names(&self) -> Vec<&str> {
        let attributes = self.attributes.keys().map(String::as_str);
        let project = self.project_id.as_ref().map(|_| "project");
        attributes.chain(project).collect()
    }

    /// The body of the create or update.
    pub fn body(&self) -> Value {
        let mut data = json!({"type": "workspaces", "attributes": self.attributes});
        if let Some(id) = &self.project_id {
            data["relationships"] = json!({"project": link("projects", id)});
        }
        json!({"data": data})
    }

    fn set(&mut self, key: &str, value: impl Into<Value>, differs: bool) {
        if differs {
            self.attributes.insert(key.to_owned(), value.into());
        }
    }

    fn text(&mut self, key: &str, wanted: &Option<String>, found: &Option<String>) {
        self.set(key, or_empty(wanted), or_empty(wanted) != or_empty(found));
    }

    fn version_control(&mut self, wanted: &VersionControl, now: &Attributes) {
        let found = now.vcs_repo.as_deref().cloned().unwrap_or_default();
        let mut repo = Map::new();
        let mut differs = or_empty(&wanted.branch) != or_empty(&found.branch);
        repo.insert("branch".into(), or_empty(&wanted.branch).into());
        let mut field = |key: &str, wanted: &Option<String>, found: Option<String>| {
            if let Some(value) = wanted {
                differs |= *wanted != found;
                repo.insert(key.into(), value.as_str().into());
            }
        };
        field("identifier", &wanted.repository, found.identifier);
        field(
            "oauth-token-id",
            &wanted.oauth_token_id,
            found.oauth_token_id,
        );
        self.set("vcs-repo", repo, differs);
        self.list(
            "trigger-patterns",
            &wanted.trigger_patterns,
            &now.trigger_patterns,
        );
        self.list(
            "trigger-prefixes",
            &wanted.trigger_prefixes,
            &now.trigger_prefixes,
        );
    }

    fn list(&mut self, key: &str, wanted: &[String], found: &[String]) {
        let differs = BTreeSet::from_iter(wanted) != BTreeSet::from_iter(found);
        self.set(key, wanted, differs);
    }
}

fn or_empty(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::workspace::spec_with;

    fn settings(spec: &WorkspaceSpec) -> Settings<'_> {
        Settings {
            spec,
            project_id: None,
            agent_pool_id: None,
            held_version: None,
        }
    }

    /// The workspace that a server would make of this spec.
    fn created(spec: &WorkspaceSpec) -> Snapshot {
        let attributes = settings(spec).creation("marker").attributes.into();
        Snapshot {
            attributes: serde_json::from_value(attributes).unwrap(),
            ..Snapshot::default()
        }
    }

    fn with_repository() -> WorkspaceSpec {
        spec_with(json!({
            "description": "old",
            "versionControl": {"oAuthTokenID": "ot-1", "repository": "a/b", "enableFileTriggers": true, "triggerPatterns": ["x/**"]},
        }))
    }

    #[test]
    fn a_workspace_just_created_needs_no_update() {
        for spec in [spec_with(json!({})), with_repository()] {
            assert_eq!(settings(&spec).changes(&created(&spec)), Changes::default());
        }
    }

    #[test]
    fn what_leaves_the_spec_is_cleared() {
        let remote = created(&with_repository());
        let changes = settings(&spec_with(json!({}))).changes(&remote);
        assert_eq!(
            Value::from(changes.attributes),
            json!({"description": "", "vcs-repo": null})
        );

        let mut spec = with_repository();
        spec.version_control
            .as_mut()
            .unwrap()
            .trigger_patterns
            .clear();
        assert_eq!(
            Value::from(settings(&spec).changes(&remote).attributes),
            json!({"trigger-patterns": []})
        );
    }

    #[test]
    fn a_flag_that_the_server_lacks_is_not_written_again_and_again() {
        let spec = spec_with(json!({"applyRunTrigger": "auto"}));
        let mut remote = created(&spec);
        remote.attributes.auto_apply_run_trigger = None;
        assert!(settings(&spec).changes(&remote).is_empty());
    }

    #[test]
    fn agent_mode_is_only_ever_sent_with_its_pool() {
        let remote = created(&spec_with(json!({})));
        let spec = spec_with(json!({"executionMode": "agent", "agentPool": {"name": "a"}}));
        assert!(settings(&spec).changes(&remote).is_empty());
        let resolved = Settings {
            agent_pool_id: Some("apool-1"),
            ..settings(&spec)
        };
        assert_eq!(
            resolved.changes(&remote).names(),
            ["agent-pool-id", "execution-mode"]
        );
    }
}

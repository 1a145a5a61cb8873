//! A workspace's remote state in a form that two stand-ins, or two controllers, can be compared by.

use serde_json::{Value, json};

use super::{Hcp, find};
use crate::hcp::model::{Record, Workspace, World};

impl Hcp {
    /// Everything that a controller can set on a workspace, write-only values included.
    ///
    /// It has names in place of ids, and no times, runs or state. Lists of records are maps by
    /// name, other lists are sorted, and an empty text is null, so equal meaning is equal JSON.
    pub fn snapshot(&self, workspace: &str) -> Option<Value> {
        self.with(|world| Some(normalise(describe(world, find(world, workspace)?))))
    }
}

fn describe(world: &World, workspace: &Workspace) -> Value {
    let organization = &world.organizations[&workspace.organization];
    let name = |id: &str| {
        organization
            .catalog
            .get(id)
            .map_or("", |record| record.text("name"))
    };
    let workspace_name = |id: &str| world.workspaces.get(id).map(Workspace::name);
    let by_key = |kind, key: &dyn Fn(&Record) -> String| -> Value {
        let mut entries = serde_json::Map::new();
        for record in workspace.all(kind) {
            let mut attributes = record.attributes.clone();
            attributes
                .as_object_mut()
                .map(|attributes| attributes.remove("version-id"));
            if record.relationships.get("users").is_some() {
                let members = record
                    .all_related("users")
                    .filter_map(|user| organization.member(user));
                attributes["users"] = members.map(|member| member.text("email")).collect();
            }
            // HCP allows two notifications with one name. Keep both, so that a controller that
            // creates duplicates is caught.
            let mut key = key(record);
            while entries.contains_key(&key) {
                key += " (again)";
            }
            entries.insert(key, attributes);
        }
        entries.into()
    };
    let sources = workspace
        .all("run-triggers")
        .filter_map(|trigger| workspace_name(trigger.related("sourceable")));
    json!({
        "settings": workspace.settings,
        "project": name(&workspace.project),
        "agent-pool": workspace.agent_pool.as_deref().map(name),
        "ssh-key": workspace.ssh_key.as_deref().map(name),
        "tags": workspace.tags,
        "variable-sets": workspace.variable_sets.iter().map(|id| name(id)).collect::<Value>(),
        "state-consumers": workspace.consumers.iter().filter_map(|id| workspace_name(id)).collect::<Value>(),
        "run-triggers": sources.collect::<Value>(),
        "variables": by_key("vars", &|var| format!("{}/{}", var.text("category"), var.text("key"))),
        "team-access": by_key("team-workspaces", &|grant| name(grant.related("team")).into()),
        "run-tasks": by_key("workspace-tasks", &|task| name(task.related("task")).into()),
        "notifications": by_key("notification-configurations", &|record| record.text("name").into()),
    })
}

fn normalise(value: Value) -> Value {
    match value {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(normalise).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(entries) => entries
            .into_iter()
            .map(|(key, value)| (key, normalise(value)))
            .collect(),
        other => other,
    }
}

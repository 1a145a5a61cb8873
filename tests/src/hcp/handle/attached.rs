//! Editing a workspace's attachments from outside, as a person in the UI would.
//!
//! For other edits, find the record in [`crate::hcp::Workspace::attached`] and use [`Hcp::call`].

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Hcp;
use crate::hcp::Record;
use crate::hcp::model::{link, links, timestamp};

impl Hcp {
    /// Creates or changes a variable whose category is `terraform` or `env`.
    pub fn set_variable(
        &self,
        workspace: &str,
        category: &str,
        key: &str,
        value: &str,
    ) -> Result<()> {
        self.set_variable_with(
            workspace,
            json!({"category": category, "key": key, "value": value}),
        )
    }

    /// The same from API attributes, which must include `category` and `key`.
    pub fn set_variable_with(&self, workspace: &str, attributes: Value) -> Result<()> {
        let text = |name: &str| attributes[name].as_str().unwrap_or_default();
        let body = json!({"data": {"type": "vars", "attributes": attributes}});
        match self.variable(workspace, text("category"), text("key")) {
            Some(old) => self.on_workspace("PATCH", workspace, &format!("/vars/{}", old.id), body),
            None => self.on_workspace("POST", workspace, "/vars", body),
        }
    }

    /// A variable, with its value even if it is sensitive.
    pub fn variable(&self, workspace: &str, category: &str, key: &str) -> Option<Record> {
        let workspace = self.workspace(workspace)?;
        workspace
            .all("vars")
            .find(|var| var.text("category") == category && var.text("key") == key)
            .cloned()
    }

    /// Gives the team with this id `read`, `plan`, `write` or `admin`, and returns the grant's id.
    pub fn grant(&self, workspace: &str, team: &str, access: &str) -> Result<String> {
        let relationships = json!({
            "team": link("teams", Some(team)),
            "workspace": link("workspaces", Some(&self.id(workspace)?)),
        });
        let data = json!({"type": "team-workspaces", "attributes": {"access": access}, "relationships": relationships});
        self.create("/team-workspaces", data)
    }

    /// Adds a notification from API attributes, and returns its id.
    pub fn add_notification(&self, workspace: &str, attributes: Value) -> Result<String> {
        let data = json!({"type": "notification-configurations", "attributes": attributes});
        self.create_under(workspace, "notification-configurations", data)
    }

    /// Says whether a notification URL answers. Saving an enabled notification with one that does
    /// not gives 400. No URL is ever really called.
    pub fn set_url_answers(&self, url: &str, answers: bool) {
        self.with(|world| {
            if answers {
                world.dead_urls.remove(url)
            } else {
                world.dead_urls.insert(url.into())
            }
        });
    }

    /// Attaches the run task with this id, `advisory` or `mandatory`, and returns the link's id.
    pub fn attach_run_task(&self, workspace: &str, task: &str, level: &str) -> Result<String> {
        let data = json!({
            "type": "workspace-tasks",
            "attributes": {"enforcement-level": level},
            "relationships": {"task": link("tasks", Some(task))},
        });
        self.create_under(workspace, "tasks", data)
    }

    /// Makes each apply in `source` queue a run in `workspace`, and returns the trigger's id.
    pub fn add_run_trigger(&self, workspace: &str, source: &str) -> Result<String> {
        let relationships = json!({"sourceable": link("workspaces", Some(&self.id(source)?))});
        self.create_under(
            workspace,
            "run-triggers",
            json!({"type": "run-triggers", "relationships": relationships}),
        )
    }

    /// Deletes the variable, grant, notification, task link or trigger with this id.
    pub fn detach(&self, id: &str) -> Result<()> {
        self.with(|world| world.detach(&world.homes.get(id)?.clone(), id))
            .with_context(|| format!("no workspace has {id}"))
    }

    /// Adds a flat tag, or removes it.
    pub fn set_tag(&self, workspace: &str, tag: &str, present: bool) -> Result<()> {
        let body = json!({"data": [{"type": "tags", "attributes": {"name": tag}}]});
        self.on_workspace(adding(present), workspace, "/relationships/tags", body)
    }

    /// Attaches the variable set with this id, or detaches it.
    pub fn set_variable_set(&self, workspace: &str, set: &str, present: bool) -> Result<()> {
        let path = format!("/varsets/{set}/relationships/workspaces");
        self.call(
            adding(present),
            &path,
            links("workspaces", [self.id(workspace)?]),
        )
        .map(drop)
    }

    /// Shares `workspace`'s state with `consumer`, or stops.
    pub fn set_consumer(&self, workspace: &str, consumer: &str, present: bool) -> Result<()> {
        let body = links("workspaces", [self.id(consumer)?]);
        self.on_workspace(
            adding(present),
            workspace,
            "/relationships/remote-state-consumers",
            body,
        )
    }

    /// Assigns the SSH key with this id, or none.
    pub fn set_ssh_key(&self, workspace: &str, key: Option<&str>) -> Result<()> {
        let body = json!({"data": {"type": "workspaces", "attributes": {"id": key}}});
        self.on_workspace("PATCH", workspace, "/relationships/ssh-key", body)
    }

    /// Moves the workspace to the project with this id.
    pub fn set_project(&self, workspace: &str, project: &str) -> Result<()> {
        let data = json!({"type": "workspaces", "relationships": {"project": link("projects", Some(project))}});
        self.on_workspace("PATCH", workspace, "", json!({"data": data}))
    }

    /// Turns health assessments on, and completes one that finds this many resources drifted.
    pub fn assess(&self, workspace: &str, drifted: usize) -> Result<()> {
        self.change(workspace, |world, id| {
            let attributes = json!({
                "succeeded": true, "drifted": drifted > 0,
                "resources-drifted": drifted,
                "all-checks-succeeded": true,
                "checks-failed": 0,
                "error-message": null,
                "created-at": timestamp(world.now),
            });
            let relationships = json!({"workspace": link("workspaces", Some(id))});
            let result = Record {
                kind: "assessment-results",
                id: world.new_id("asmtres"),
                attributes,
                relationships,
            };
            let workspace = world.workspaces.get_mut(id)?;
            workspace.settings["assessments-enabled"] = true.into();
            workspace
                .attached
                .retain(|record| record.kind != result.kind);
            world.attach(id, result)
        })
    }

    fn create_under(&self, workspace: &str, collection: &str, data: Value) -> Result<String> {
        self.create(
            &format!("/workspaces/{}/{collection}", self.id(workspace)?),
            data,
        )
    }
}

fn adding(present: bool) -> &'static str {
    if present { "POST" } else { "DELETE" }
}

//! What a person, or Terraform itself, does to workspaces and runs.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Hcp;
use crate::hcp::model::{World, link};
use crate::hcp::{Configuration, NewRun, Script};

impl Hcp {
    /// Creates a workspace with default settings, and returns its id.
    pub fn create_workspace(&self, name: &str) -> Result<String> {
        self.create_workspace_with(json!({"name": name}))
    }

    /// Creates a workspace from API attributes, and returns its id.
    pub fn create_workspace_with(&self, attributes: Value) -> Result<String> {
        let path = self.with(|world| format!("/organizations/{}/workspaces", world.home));
        self.create(
            &path,
            json!({"type": "workspaces", "attributes": attributes}),
        )
    }

    /// Changes settings: `json!({"auto-apply": true})`.
    pub fn update_workspace(&self, workspace: &str, attributes: Value) -> Result<()> {
        self.on_workspace(
            "PATCH",
            workspace,
            "",
            json!({"data": {"type": "workspaces", "attributes": attributes}}),
        )
    }

    /// Force-deletes a workspace.
    pub fn delete_workspace(&self, workspace: &str) -> Result<()> {
        self.on_workspace("DELETE", workspace, "", Value::Null)
    }

    /// Takes the lock, as a user.
    pub fn lock(&self, workspace: &str) -> Result<()> {
        self.on_workspace("POST", workspace, "/actions/lock", Value::Null)
    }

    /// Gives that lock back.
    pub fn unlock(&self, workspace: &str) -> Result<()> {
        self.on_workspace("POST", workspace, "/actions/unlock", Value::Null)
    }

    /// Uploads a configuration version, or fetches it if a repository is connected. It starts no run.
    pub fn upload(&self, workspace: &str, configuration: Configuration) -> Result<()> {
        self.change(workspace, |world, id| world.upload(id, configuration))
    }

    /// Writes a state version with no run, as a local apply would. It is processed a little later.
    pub fn set_state(&self, workspace: &str, state: Configuration) -> Result<()> {
        self.change(workspace, |world, id| world.write_state(id, state, None))
    }

    /// Writes a state version that holds nothing.
    pub fn empty_state(&self, workspace: &str) -> Result<()> {
        self.set_state(workspace, Configuration::default())
    }

    /// Makes it as if this configuration had been uploaded and applied long ago, with no run left.
    pub fn provision(&self, workspace: &str, configuration: Configuration) -> Result<()> {
        self.upload(workspace, configuration.clone())?;
        self.set_state(workspace, configuration)?;
        self.release_processing(workspace)
    }

    /// Keeps new state versions unprocessed until [`Self::release_processing`].
    pub fn hold_processing(&self, workspace: &str) -> Result<()> {
        self.change(workspace, |world, id| {
            world.workspaces.get_mut(id)?.processing_held = true;
            Some(())
        })
    }

    /// Processes the workspace's state at once.
    pub fn release_processing(&self, workspace: &str) -> Result<()> {
        self.change(workspace, World::release_processing)
    }

    /// Queues scripts for the workspace's next runs, one each, whoever starts them.
    /// By name, this works before the workspace exists.
    pub fn script(&self, workspace: &str, scripts: impl IntoIterator<Item = Script>) {
        self.with(|world| {
            world
                .scripts
                .entry(workspace.into())
                .or_default()
                .extend(scripts)
        });
    }

    /// Sets the script for every run that finds none queued.
    pub fn script_always(&self, workspace: &str, script: Script) {
        self.with(|world| world.standing_scripts.insert(workspace.into(), script));
    }

    /// Starts a run from the UI, and returns its id.
    pub fn start_run(&self, workspace: &str, run: NewRun) -> Result<String> {
        let relationships = json!({"workspace": link("workspaces", Some(&self.id(workspace)?))});
        self.create(
            "/runs",
            json!({"type": "runs", "attributes": run, "relationships": relationships}),
        )
    }

    /// Confirms a run. Like the API, this fails unless the run allows it, and acts a little later.
    pub fn confirm(&self, run: &str) -> Result<()> {
        self.on_run(run, "apply")
    }

    /// Cancels a run that is planning or applying.
    pub fn cancel(&self, run: &str) -> Result<()> {
        self.on_run(run, "cancel")
    }

    /// Discards a run that is pending or waits for a person.
    pub fn discard(&self, run: &str) -> Result<()> {
        self.on_run(run, "discard")
    }

    /// Lifts the earliest of the run's remaining [`Script::hold`]s, reached yet or not.
    pub fn release_run(&self, run: &str) -> Result<()> {
        self.with(|world| world.release_run(run))
            .with_context(|| format!("{run} is gone or has no hold"))
    }

    /// Erases a run: reading it gives 404, and no list has it.
    pub fn vanish(&self, run: &str) -> Result<()> {
        self.with(|world| world.erase_run(run))
            .with_context(|| format!("the stand-in has no run {run}"))
    }

    pub(super) fn on_workspace(
        &self,
        method: &str,
        workspace: &str,
        rest: &str,
        body: Value,
    ) -> Result<()> {
        self.call(
            method,
            &format!("/workspaces/{}{rest}", self.id(workspace)?),
            body,
        )
        .map(drop)
    }

    pub(super) fn change(
        &self,
        workspace: &str,
        act: impl FnOnce(&mut World, &str) -> Option<()>,
    ) -> Result<()> {
        let id = self.id(workspace)?;
        self.with(|world| act(world, &id))
            .with_context(|| format!("{workspace} has just been deleted"))
    }

    fn on_run(&self, run: &str, action: &str) -> Result<()> {
        self.call(
            "POST",
            &format!("/runs/{run}/actions/{action}"),
            Value::Null,
        )
        .map(drop)
    }
}

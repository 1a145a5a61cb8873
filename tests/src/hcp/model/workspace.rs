//! A workspace, and how it is stored and erased.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Configuration, Event, Record, World};

/// A workspace at the moment when it was read.
#[derive(Clone, Debug, Default)]
pub struct Workspace {
    /// The `ws-` id.
    pub id: String,
    /// The organization's name.
    pub organization: String,
    /// The attributes that clients write, by their API names: `settings["auto-apply"]`.
    pub settings: Value,
    /// The project's id.
    pub project: String,
    /// The agent pool's id.
    pub agent_pool: Option<String>,
    /// The SSH key's id.
    pub ssh_key: Option<String>,
    /// Flat tags, in lower case.
    pub tags: BTreeSet<String>,
    /// Ids of the variable sets attached here by name, so not the global ones.
    pub variable_sets: BTreeSet<String>,
    /// Ids of the workspaces that may read this one's state.
    pub consumers: BTreeSet<String>,
    /// Who holds the lock.
    pub lock: Option<Lock>,
    /// The run in progress, else the last finished one.
    pub current_run: Option<String>,
    /// How many managed resources the state really holds.
    pub resources: usize,
    /// `resource-count`, which lags behind `resources`, and includes data sources.
    pub reported_resources: usize,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its settings last changed.
    pub updated_at: Timestamp,
    /// Variables, team access, notifications, tasks, inbound triggers and the latest assessment.
    pub attached: Vec<Record>,
    /// Workspaces that have, or once had, a run trigger on this one.
    pub(in crate::hcp) followers: BTreeSet<String>,
    pub(in crate::hcp) configuration: Option<(String, Arc<Configuration>)>,
    /// The `vcs-repo` setting as it was when that configuration arrived.
    pub(in crate::hcp) fetched_from: Value,
    /// The configuration versions that came from a repository.
    pub(in crate::hcp) commits: Vec<String>,
    /// Oldest first, as are `runs` and `queue`.
    pub(in crate::hcp) states: Vec<String>,
    pub(in crate::hcp) runs: Vec<String>,
    pub(in crate::hcp) queue: VecDeque<String>,
    pub(in crate::hcp) saved_plans: Vec<String>,
    pub(in crate::hcp) processing_held: bool,
}

/// The holder of a workspace's lock.
#[derive(Clone, Debug, PartialEq)]
pub enum Lock {
    /// A run, by id.
    Run(String),
    /// A user, by id.
    User(String),
    /// A team, by id.
    Team(String),
}

impl Workspace {
    /// The name.
    pub fn name(&self) -> &str {
        self.settings["name"].as_str().unwrap_or_default()
    }

    /// The attached things of one JSON:API type, such as `vars`.
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Record> {
        self.attached
            .iter()
            .filter(move |record| record.kind == kind)
    }
}

impl World {
    /// Stores a new or changed workspace.
    pub fn save_workspace(&mut self, workspace: Workspace) {
        if let Some(organization) = self.organizations.get_mut(&workspace.organization) {
            if let Some(old) = self.workspaces.get(&workspace.id) {
                organization.workspace_names.remove(old.name());
            }
            organization
                .workspace_names
                .insert(workspace.name().into(), workspace.id.clone());
            organization.workspace_ids.insert(workspace.id.clone());
        }
        self.workspaces.insert(workspace.id.clone(), workspace);
    }

    /// Erases a workspace with its runs and state.
    pub fn erase_workspace(&mut self, id: &str) -> Option<()> {
        let workspace = self.workspaces.remove(id)?;
        let runs = workspace
            .runs
            .iter()
            .filter_map(|run| self.runs.remove(run))
            .collect();
        for state in &workspace.states {
            self.states.remove(state);
        }
        for follower in &workspace.followers {
            if let Some(follower) = self.workspaces.get_mut(follower) {
                follower
                    .attached
                    .retain(|record| record.related("sourceable") != id);
            }
        }
        let organization = self.organizations.get_mut(&workspace.organization)?;
        organization.workspace_ids.remove(id);
        organization.workspace_names.remove(workspace.name());
        self.erased.push((workspace, runs));
        Some(())
    }

    /// Stores a new or changed record on a workspace.
    pub fn attach(&mut self, workspace: &str, record: Record) -> Option<()> {
        if let Some(source) = self.workspaces.get_mut(record.related("sourceable")) {
            source.followers.insert(workspace.into());
        }
        self.homes.insert(record.id.clone(), workspace.into());
        let attached = &mut self.workspaces.get_mut(workspace)?.attached;
        match attached.iter_mut().find(|old| old.id == record.id) {
            Some(old) => *old = record,
            None => attached.push(record),
        }
        Some(())
    }

    pub fn detach(&mut self, workspace: &str, id: &str) -> Option<()> {
        self.homes.remove(id);
        self.workspaces
            .get_mut(workspace)?
            .attached
            .retain(|record| record.id != id);
        Some(())
    }

    /// The latest health assessment, where the plan and the settings allow one.
    pub fn assessment<'w>(&self, workspace: &'w Workspace) -> Option<&'w Record> {
        let organization = &self.organizations[&workspace.organization];
        let enabled = workspace.settings["assessments-enabled"] == true;
        let shown = enabled && organization.is_entitled_to(Some("assessments"));
        workspace.all("assessment-results").find(|_| shown)
    }

    pub fn upload(&mut self, id: &str, configuration: Configuration) -> Option<()> {
        let version = self.new_id("cv");
        let workspace = self.workspaces.get_mut(id)?;
        workspace.fetched_from = workspace.settings["vcs-repo"].clone();
        if !workspace.fetched_from.is_null() {
            workspace.commits.push(version.clone());
        }
        workspace.configuration = Some((version, Arc::new(configuration)));
        Some(())
    }

    pub fn unlock(&mut self, id: &str) -> Option<()> {
        self.workspaces.get_mut(id)?.lock = None;
        self.schedule(Duration::ZERO, Event::Dequeue(id.into()));
        Some(())
    }
}

//! Configurations, and the state versions that applying them leaves.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Event, RunStatus, World};

/// Resources and outputs: what a configuration asks for, or what a state holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    pub(in crate::hcp) addresses: Vec<String>,
    pub(in crate::hcp) outputs: BTreeMap<String, Output>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Kept as text, so that no number is rounded.
    pub json: String,
    pub sensitive: bool,
}

pub struct StateVersion {
    pub id: String,
    pub workspace: String,
    pub run: Option<String>,
    pub serial: usize,
    pub created_at: Timestamp,
    pub processed: bool,
    pub content: Configuration,
}

impl Configuration {
    /// `count` resources, named `terraform_data.r0` and so on.
    pub fn resources(count: usize) -> Self {
        Self::addresses((0..count).map(|n| format!("terraform_data.r{n}")))
    }

    /// Resources with these addresses.
    pub fn addresses(addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            addresses: addresses.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Adds an output.
    pub fn output(self, name: &str, value: impl Into<Value>) -> Self {
        self.with_output(name, value.into().to_string(), false)
    }

    /// Adds a sensitive output.
    pub fn sensitive_output(self, name: &str, value: impl Into<Value>) -> Self {
        self.with_output(name, value.into().to_string(), true)
    }

    /// Adds an output from JSON text, served digit for digit. For numbers that fit no Rust type.
    pub fn exact_output(self, name: &str, json: &str) -> serde_json::Result<Self> {
        let json: &RawValue = serde_json::from_str(json)?;
        Ok(self.with_output(name, json.get().into(), false))
    }

    fn with_output(mut self, name: &str, json: String, sensitive: bool) -> Self {
        self.outputs.insert(name.into(), Output { json, sensitive });
        self
    }
}

impl World {
    pub fn current_state(&self, workspace: &str) -> Option<&StateVersion> {
        self.states
            .get(self.workspaces.get(workspace)?.states.last()?)
    }

    pub fn write_state(
        &mut self,
        workspace: &str,
        mut content: Configuration,
        run: Option<&str>,
    ) -> Option<()> {
        let id = self.new_id("sv");
        let workspace = self.workspaces.get_mut(workspace)?;
        // Of a state that is encrypted with the customer's key, the server has only a sanitized copy.
        let is_sanitized = workspace.settings["hyok-enabled"] == true;
        for output in content
            .outputs
            .values_mut()
            .filter(|it| it.sensitive && is_sanitized)
        {
            output.json = "\"REDACTED\"".into();
        }
        let is_managed = |address: &&String| !address.starts_with("data.");
        workspace.resources = content.addresses.iter().filter(is_managed).count();
        workspace.states.push(id.clone());
        let version = StateVersion {
            id: id.clone(),
            workspace: workspace.id.clone(),
            run: run.map(Into::into),
            serial: workspace.states.len(),
            created_at: self.now,
            processed: false,
            content,
        };
        for stale in std::mem::take(&mut workspace.saved_plans) {
            if self
                .runs
                .get(&stale)
                .is_some_and(|run| run.status == RunStatus::PlannedAndSaved)
            {
                self.finish(&stale, RunStatus::Discarded);
            }
        }
        self.states.insert(id.clone(), version);
        self.schedule(self.options.timing.processing, Event::Process(id));
        Some(())
    }

    pub fn release_processing(&mut self, workspace: &str) -> Option<()> {
        let workspace = self.workspaces.get_mut(workspace)?;
        workspace.processing_held = false;
        for state in workspace.states.clone() {
            self.process(&state);
        }
        Some(())
    }

    pub(super) fn process(&mut self, id: &str) -> Option<()> {
        let state = self.states.get_mut(id).filter(|state| !state.processed)?;
        let workspace = self.workspaces.get_mut(&state.workspace)?;
        if !workspace.processing_held {
            state.processed = true;
            let newer = &workspace.states[state.serial..];
            let count = state.content.addresses.len();
            if !newer.iter().any(|newer| self.states[newer].processed) {
                workspace.reported_resources = count;
            }
        }
        Some(())
    }
}

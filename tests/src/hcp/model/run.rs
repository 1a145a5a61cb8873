//! A run: what was asked for, how far it has come, and what it does to state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Change, Command, Configuration, Phase, Script};

/// A run at the moment when it was read.
#[derive(Clone, Debug)]
pub struct Run {
    /// The `run-` id.
    pub id: String,
    /// The workspace's id.
    pub workspace: String,
    /// The status now.
    pub status: RunStatus,
    /// Every status so far with its start, `pending` first.
    pub history: Vec<(RunStatus, Timestamp)>,
    /// The attributes that it was created with.
    pub asked: NewRun,
    /// Whether it applies unconfirmed, given the workspace's setting and its creator's rights.
    pub auto_apply: bool,
    /// Whether it came from the test, not from a client.
    pub by_hand: bool,
    /// The workspace's variables when it was created, by `category/key`.
    pub variables: BTreeMap<String, String>,
    /// The planned resource changes.
    pub changes: Vec<Change>,
    /// The actions that the API accepted for it, in order: `apply`, `cancel` and so on.
    pub commands: Vec<String>,
    /// The configuration version that its request named.
    pub named_configuration: Option<String>,
    /// The configuration version that it runs.
    pub configuration_version: String,
    pub(in crate::hcp) creator: String,
    pub(in crate::hcp) triggered: bool,
    pub(in crate::hcp) configuration: Arc<Configuration>,
    pub(in crate::hcp) execution_mode: serde_json::Value,
    pub(in crate::hcp) script: Script,
    pub(in crate::hcp) planned: bool,
    pub(in crate::hcp) has_changes: bool,
    /// Whether its phase has run its time, and only a hold keeps it in that phase.
    pub(in crate::hcp) held: bool,
    pub(in crate::hcp) errored_state: Option<Configuration>,
}

/// The attributes of `POST /runs`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the fields are the API's attributes")]
pub struct NewRun {
    pub message: Option<String>,
    pub is_destroy: bool,
    pub plan_only: bool,
    pub save_plan: bool,
    pub refresh_only: bool,
    pub allow_empty_apply: bool,
    pub refresh: Option<bool>,
    pub auto_apply: Option<bool>,
    pub target_addrs: Option<Vec<String>>,
    pub replace_addrs: Option<Vec<String>>,
    pub invoke_action_addrs: Option<Vec<String>>,
    pub terraform_version: Option<String>,
}

/// The statuses that the stand-in's runs take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the variants are the API's statuses")]
pub enum RunStatus {
    Pending,
    PlanQueued,
    Planning,
    Planned,
    PlannedAndSaved,
    PolicyOverride,
    Confirmed,
    ApplyQueued,
    Applying,
    Applied,
    PlannedAndFinished,
    PolicySoftFailed,
    Errored,
    Canceled,
    Discarded,
}

impl NewRun {
    /// An ordinary plan and apply.
    pub fn apply() -> Self {
        Self::default()
    }

    /// A speculative plan.
    pub fn plan() -> Self {
        Self::apply().plan_only()
    }

    /// A destroy.
    pub fn destroy() -> Self {
        Self {
            is_destroy: true,
            ..Self::default()
        }
    }

    /// A refresh-only run.
    pub fn refresh() -> Self {
        Self {
            refresh_only: true,
            ..Self::default()
        }
    }

    /// Makes it speculative.
    pub fn plan_only(self) -> Self {
        Self {
            plan_only: true,
            ..self
        }
    }

    /// Overrides the workspace's `auto-apply`.
    pub fn auto_apply(self, on: bool) -> Self {
        Self {
            auto_apply: Some(on),
            ..self
        }
    }

    /// Limits it to this resource, and to any others given.
    pub fn target(mut self, address: &str) -> Self {
        self.target_addrs
            .get_or_insert_default()
            .push(address.into());
        self
    }

    /// Sets the message.
    pub fn message(self, message: &str) -> Self {
        Self {
            message: Some(message.into()),
            ..self
        }
    }

    fn targets(&self) -> &[String] {
        self.target_addrs.as_deref().unwrap_or_default()
    }
}

impl RunStatus {
    /// Whether the run has ended.
    pub fn is_final(self) -> bool {
        use RunStatus::*;
        matches!(
            self,
            Applied | PlannedAndFinished | PolicySoftFailed | Errored | Canceled | Discarded
        )
    }

    pub(super) fn phase(self) -> Option<Phase> {
        match self {
            Self::PlanQueued => Some(Phase::Queue),
            Self::Planning => Some(Phase::Plan),
            Self::Applying => Some(Phase::Apply),
            _ => None,
        }
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.asked.is_destroy {
            "destroy"
        } else {
            "run"
        };
        let by = if self.by_hand {
            "a person"
        } else {
            "the operator"
        };
        write!(f, "{}  {kind} by {by}  {}", self.id, self.status)
    }
}

impl Run {
    /// When it entered a status, if it ever did.
    pub fn entered(&self, status: RunStatus) -> Option<Timestamp> {
        self.history
            .iter()
            .find(|(seen, _)| *seen == status)
            .map(|(_, at)| *at)
    }

    /// Whether it waits for someone to confirm it.
    pub fn is_confirmable(&self) -> bool {
        self.status == RunStatus::PlannedAndSaved
            || (self.status == RunStatus::Planned && !self.applies_by_itself())
    }

    pub(in crate::hcp) fn allows(&self, command: Command) -> bool {
        let executing = matches!(self.status, RunStatus::Planning | RunStatus::Applying);
        let waiting = matches!(self.status, RunStatus::Pending | RunStatus::PolicyOverride);
        match command {
            Command::Apply => self.is_confirmable(),
            Command::Discard => self.is_confirmable() || waiting,
            Command::Cancel => executing,
        }
    }

    pub(in crate::hcp) fn error_in(&self, phase: Phase) -> Option<&str> {
        let (failing, error) = self.script.failure.as_ref()?;
        (*failing == phase).then_some(error)
    }

    pub(super) fn applies_by_itself(&self) -> bool {
        self.auto_apply || (self.asked.allow_empty_apply && !self.has_changes)
    }

    pub(super) fn plan(&mut self, state: &Configuration) {
        self.changes = self
            .script
            .changes
            .take()
            .unwrap_or_else(|| self.difference(state));
        self.has_changes = !self.changes.is_empty()
            || self.asked.invoke_action_addrs.is_some()
            || self.outcome(state).outputs != state.outputs;
        self.planned = true;
    }

    /// The state after the whole plan has been applied.
    pub(super) fn outcome(&self, state: &Configuration) -> Configuration {
        let mut addresses: BTreeSet<_> = state.addresses.iter().collect();
        for change in &self.changes {
            match change.action {
                Action::Delete => addresses.remove(&change.address),
                _ => addresses.insert(&change.address),
            };
        }
        let mut outcome = Configuration::addresses(addresses);
        if self.asked.refresh_only || !self.asked.targets().is_empty() {
            outcome.outputs = state.outputs.clone();
        } else if !self.asked.is_destroy {
            outcome.outputs = self.configuration.outputs.clone();
        }
        outcome
    }

    /// The state after an apply that the script stops at a number of resources.
    pub(super) fn leftovers(&self, state: &Configuration) -> Option<Configuration> {
        let created = self
            .changes
            .iter()
            .filter(|change| change.action == Action::Create);
        let addresses = (state.addresses.iter().cloned())
            .chain(created.map(|change| change.address.clone()))
            .chain((0..).map(|n| format!("terraform_data.leftover{n}")))
            .take(self.script.leaves?);
        Some(Configuration {
            addresses: addresses.collect(),
            outputs: state.outputs.clone(),
        })
    }

    fn difference(&self, state: &Configuration) -> Vec<Change> {
        if self.asked.refresh_only || self.asked.invoke_action_addrs.is_some() {
            return Vec::new();
        }
        let have: BTreeSet<_> = state.addresses.iter().collect();
        let want: BTreeSet<_> = self
            .configuration
            .addresses
            .iter()
            .filter(|_| !self.asked.is_destroy)
            .collect();
        let targets = self.asked.targets();
        let replaced = self.asked.replace_addrs.as_deref().unwrap_or_default();
        have.union(&want)
            .filter(|address| targets.is_empty() || targets.contains(address))
            .filter_map(|address| {
                let action = match (have.contains(address), want.contains(address)) {
                    (false, _) => Action::Create,
                    (_, false) => Action::Delete,
                    _ => replaced.contains(address).then_some(Action::Replace)?,
                };
                Some(Change::new(action, address))
            })
            .collect()
    }
}

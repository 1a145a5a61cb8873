//! How a run is told to behave, and what its plan holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The behaviour of one run. By default it plans the difference between configuration and state,
/// and succeeds.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(in crate::hcp) failure: Option<(Phase, String)>,
    pub(in crate::hcp) leaves: Option<usize>,
    pub(in crate::hcp) changes: Option<Vec<Change>>,
    pub(in crate::hcp) plan_fields: serde_json::Map<String, serde_json::Value>,
    pub(in crate::hcp) cost: Option<Cost>,
    pub(in crate::hcp) warnings: Vec<String>,
    pub(in crate::hcp) holds: BTreeSet<Phase>,
    pub(in crate::hcp) durations: BTreeMap<Phase, Duration>,
    pub(in crate::hcp) loses_state: bool,
    pub(in crate::hcp) soft_fails_policy: bool,
    pub(in crate::hcp) hard_fails_policy: bool,
}

/// The monthly cost before and after a run, or why it could not be estimated.
pub type Cost = Result<(f64, f64), &'static str>;

/// A part of a run's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// `plan_queued`. A failure here leaves no log, as when fetching from VCS fails.
    Queue,
    /// `planning`.
    Plan,
    /// `applying`.
    Apply,
}

/// One resource change in a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Such as `module.db.aws_db_instance.main`.
    pub address: String,
    /// What happens to it.
    pub action: Action,
    /// Its attributes before the change.
    pub before: serde_json::Value,
    /// Its attributes after the change.
    pub after: serde_json::Value,
}

/// What a plan does to a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Creates it.
    Create,
    /// Changes it in place.
    Update,
    /// Destroys it.
    Delete,
    /// Destroys it, then creates its replacement.
    Replace,
}

impl Script {
    /// Ends `errored` in this phase, with this text in the phase's log.
    pub fn fail(mut self, phase: Phase, error: &str) -> Self {
        self.failure = Some((phase, error.into()));
        self
    }

    /// Leaves this many resources in state when the apply ends, however it ends.
    pub fn leave(mut self, resources: usize) -> Self {
        self.leaves = Some(resources);
        self
    }

    /// Plans exactly these changes.
    pub fn changes(mut self, changes: impl IntoIterator<Item = Change>) -> Self {
        self.changes = Some(changes.into_iter().collect());
        self
    }

    /// Sets a top-level field of the JSON plan, such as `action_invocations`.
    pub fn plan_field(mut self, name: &str, value: serde_json::Value) -> Self {
        self.plan_fields.insert(name.into(), value);
        self
    }

    /// Gives the run a cost estimate, as in an organization that has turned those on.
    pub fn cost(mut self, cost: Cost) -> Self {
        self.cost = Some(cost);
        self
    }

    /// Puts a warning in the plan's log: its summary, then its detail on further lines.
    pub fn warn(mut self, warning: &str) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Stays in this phase until [`crate::hcp::Hcp::release_run`], or until cancelled.
    pub fn hold(mut self, phase: Phase) -> Self {
        self.holds.insert(phase);
        self
    }

    /// Spends this long in this phase.
    pub fn take(mut self, phase: Phase, duration: Duration) -> Self {
        self.durations.insert(phase, duration);
        self
    }

    /// Applies, but fails to upload the state, which is then only in `errored-state`.
    pub fn lose_state(mut self) -> Self {
        self.loses_state = true;
        self.fail(Phase::Apply, "Failed to save state")
    }

    /// Fails a hard-mandatory policy, which ends the run `errored` after a good plan.
    pub fn hard_fail_policy(mut self) -> Self {
        self.hard_fails_policy = true;
        self
    }

    /// Fails a soft-mandatory policy: `policy_override`, or `policy_soft_failed` when plan-only.
    pub fn soft_fail_policy(mut self) -> Self {
        self.soft_fails_policy = true;
        self
    }
}

impl Change {
    /// A change whose one attribute, `input`, goes from `old` to `new`.
    pub fn new(action: Action, address: &str) -> Self {
        let side =
            |exists: bool, input: &str| exists.then(|| serde_json::json!({"input": input})).into();
        Self {
            address: address.into(),
            action,
            before: side(action != Action::Create, "old"),
            after: side(action != Action::Delete, "new"),
        }
    }
}

impl Action {
    /// The `actions` list of Terraform's JSON plan.
    pub(in crate::hcp) fn steps(self) -> &'static [&'static str] {
        match self {
            Self::Create => &["create"],
            Self::Update => &["update"],
            Self::Delete => &["delete"],
            Self::Replace => &["delete", "create"],
        }
    }
}

//! The document that a policy reads on stdin.

use std::collections::BTreeMap;

use crate::time::Timestamp;
use crate::{Action, ErrorClass, Inputs, Object, Phase, Plan, Run, Runs, State};
use crate::{Fleet, Lazy};
use crate::{Idleness, Zone};

/// The version of the policy interface that this SDK implements.
pub const ABI: u32 = 1;

facts! {
    /// What a policy is given: the step to decide, and the facts. An unknown fact is `null`, never
    /// zero or empty.
    pub struct Input {
        /// The version of the policy interface.
        pub abi: u32,
        /// The step that the policy is asked.
        pub step: Step,
        /// The current time.
        pub now: Timestamp,
        /// A random number below 2^53, for jitter. It stays the same for one object, step and run.
        pub seed: u64,
        /// The `settings` of the policy's `policy.yaml`.
        pub settings: serde_json::Value,
        /// The Workspace, Module or Stack.
        pub object: Object,
        /// What the object's runs are made from, and which run is wanted.
        pub inputs: Inputs,
        /// The infrastructure's state.
        pub state: State,
        /// The object's current runs.
        pub runs: Runs,
        /// What the Workspaces, Modules and Stacks around it are doing.
        #[serde(skip_serializing_if = "Lazy::is_left_out")]
        pub fleet: Lazy<Fleet>,
        /// The plan that awaits confirmation. Given at the `review` step only.
        pub plan: Option<Plan>,
        /// What the object last did. Given at the `idle` step only.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub idle: Option<Idleness>,
        /// The time zones that `timeZones` in the policy's `policy.yaml` names.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub zones: BTreeMap<String, Zone>,
    }
}

words! {
    /// A point in the lifecycle at which policies are asked, in the order of asking.
    Step {
        /// The tracked run has ended, or there is none, and newer runs exist. Decides which run to
        /// track.
        Reattach = "reattach",
        /// The state is locked, and not by an executing or unconfirmed run. Decides whether to
        /// unlock it.
        Lock = "lock",
        /// The run at the head of the queue awaits confirmation. Decides whether to apply its plan.
        Review = "review",
        /// The run at the head of the queue is queued or executing. Decides whether to cancel it.
        Progress = "progress",
        /// The object is being deleted. Decides what happens to its resources and its state.
        Delete = "delete",
        /// The tracked run failed, was cancelled or discarded, or vanished. Decides whether to
        /// retry it.
        Retry = "retry",
        /// A run is wanted. Decides whether to start it.
        Start = "start",
        /// The policy is being loaded, and may reject its settings. The input has no other facts.
        Validate = "validate",
        /// No other step applies. Decides whether to run or to expire the object. Only a policy
        /// that lists it is asked.
        Idle = "idle",
    }
}

impl Input {
    /// The class of the tracked run's error, if it has one.
    pub fn error_class(&self) -> Option<ErrorClass> {
        Some(self.runs.tracked.as_ref()?.error.as_ref()?.class)
    }

    /// The time zone with this name.
    ///
    /// # Panics
    /// If `timeZones` in `policy.yaml` does not list it. To check first, use `zones`.
    #[track_caller]
    pub fn zone(&self, name: &str) -> &Zone {
        let zone = self.zones.get(name);
        zone.unwrap_or_else(|| panic!("add {name} to `timeZones` in policy.yaml"))
    }

    /// Whether a policy can safely retry the tracked run.
    ///
    /// True if the operator started the run, the run failed or vanished, and the state is not
    /// suspect and has no pending operations. False for a run that someone cancelled or discarded.
    pub fn is_ours_to_retry(&self) -> bool {
        let failed =
            |run: &Run| run.is_ours() && matches!(run.phase, Phase::Failed | Phase::Vanished);
        self.runs.tracked.as_ref().is_some_and(failed)
            && !self.state.suspect
            && self.state.pending_operations.is_empty()
    }
}

impl Step {
    /// The step's own actions. Every step also accepts `pass`, `wait` and `hold`.
    pub fn actions(self) -> &'static [Action] {
        match self {
            Self::Reattach => &[Action::Attach, Action::Ignore],
            Self::Lock => &[Action::Unlock],
            Self::Review => &[Action::Approve, Action::Discard, Action::Replan],
            Self::Progress => &[Action::Cancel],
            Self::Delete => &[
                Action::Destroy,
                Action::SafeDelete,
                Action::ForceDelete,
                Action::Release,
            ],
            Self::Retry => &[Action::Retry],
            Self::Start => &[Action::Start, Action::Skip],
            Self::Idle => &[Action::Run, Action::Expire, Action::Skip],
            Self::Validate => &[Action::Reject],
            Self::Unknown => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_from_a_later_release_still_reads() {
        let input: Input = serde_json::from_str(
            r#"{"abi": 1, "step": "rollback", "weather": {"rain": true},
                "runs": {"tracked": {"id": "run-1", "phase": "dreaming", "mood": 3}}}"#,
        )
        .unwrap();
        assert_eq!(input.step, Step::Unknown);
        let tracked = input.runs.tracked.unwrap();
        assert_eq!(
            (tracked.id.as_str(), tracked.phase),
            ("run-1", Phase::Unknown)
        );
        assert_eq!(input.state.resources, None);
    }
}

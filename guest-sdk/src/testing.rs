//! Builders for unit tests of a policy, which run under plain `cargo test`.
//!
//! ```
//! use runwarden_sdk::prelude::*;
//! use runwarden_sdk::testing::*;
//!
//! struct Cautious;
//!
//! impl Policy for Cautious {
//!     fn retry(&self, input: &Input) -> Retry {
//!         match input.object.label("env") {
//!             Some("prod") => Retry::hold("production needs a person"),
//!             _ if input.is_ours_to_retry() && input.runs.attempts == 1 => Retry::now(),
//!             _ => Retry::pass(),
//!         }
//!     }
//! }
//!
//! let failed = given(Step::Retry).failed(ErrorClass::Network);
//! assert_eq!(Cautious.retry(&failed), Retry::now());
//! assert_eq!(Cautious.retry(&failed.label("env", "prod")).action, Action::Hold);
//! ```

use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
pub use serde_json::json;

pub use crate::Step;
use crate::time::{Duration, Timestamp};
use crate::{
    ABI, Actor, Answer, ApplyMethod, Change, ChangeAction, Counts, DeletionPolicy, Diagnostic,
    Engine, ErrorClass, Input, Kind, Lock, LockHolder, Operation, Phase, Plan, Policy, Run,
    RunError, Trigger, evaluate,
};
use crate::{Commit, Fleet};

/// An [`Input`] under construction. Pass `&given` to a policy's method, or set its fields directly.
#[derive(Clone, Debug)]
#[must_use]
pub struct Given(Input);

/// A [`Run`] under construction.
#[derive(Clone, Debug)]
#[must_use]
pub struct GivenRun(Run);

/// The simplest facts under which `step` is asked.
///
/// The object is the Workspace `default/example`, with `applyMethod: auto`, `deletionPolicy:
/// destroy` and three resources. It is noon (UTC) on Monday 4 January 2027.
pub fn given(step: Step) -> Given {
    let mut input = Input {
        abi: ABI,
        step,
        ..Input::default()
    };
    input.fleet.window_seconds = Fleet::WINDOW.as_secs();
    let object = &mut input.object;
    (object.kind, object.engine) = (Kind::Workspace, Engine::Terraform);
    (object.namespace, object.name) = ("default".into(), "example".into());
    object.namespace_labels = Some(Default::default());
    let given = Given(input)
        .at("2027-01-04T12:00:00Z")
        .apply_method(ApplyMethod::Auto)
        .deletion_policy(DeletionPolicy::Destroy)
        .resources(3);
    match step {
        Step::Lock => given.locked_by(LockHolder::User, None),
        Step::Review => given
            .ours(Phase::AwaitingConfirmation)
            .with(|input| input.plan = Some(empty_plan())),
        Step::Progress => given.ours(Phase::Applying),
        Step::Delete => given.deleting(),
        Step::Retry => given.failed(ErrorClass::Unknown),
        Step::Start => given.wanted(Trigger::Requested, Operation::Apply),
        Step::Idle => given.with(|input| input.idle.get_or_insert_default().since = input.now),
        Step::Reattach | Step::Validate | Step::Unknown => given,
    }
}

/// A run that the operator started.
pub fn run(operation: Operation, phase: Phase) -> GivenRun {
    GivenRun(Run {
        id: "run-0".into(),
        operation,
        phase,
        phase_seconds: Some(0),
        started_by: Actor::Operator,
        ..Run::default()
    })
}

/// The type in an address: `aws_db_instance` in `module.db.aws_db_instance.main[0]`.
pub fn resource_type(address: &str) -> String {
    let outside_keys: String = address.split(['[', ']']).step_by(2).collect();
    outside_keys.rsplit('.').nth(1).unwrap_or(address).into()
}

impl Given {
    /// Builds the policy from these settings and asks it, as the sandbox would.
    pub fn ask<P: Policy + DeserializeOwned>(self, settings: serde_json::Value) -> Answer {
        evaluate::<P>(&self.with(|input| input.settings = settings))
    }

    /// Changes any fact.
    pub fn with(mut self, change: impl FnOnce(&mut Input)) -> Self {
        change(&mut self.0);
        self
    }

    /// Sets the time, as in `2027-01-31T09:30:00Z`.
    ///
    /// # Panics
    /// If `time` is not in that format.
    #[track_caller]
    pub fn at(self, time: &str) -> Self {
        let now: Timestamp = time.parse().expect("a time in UTC");
        self.with(|input| {
            input.now = now;
            (input.zones.values_mut()).for_each(|zone| zone.local = zone.at(now));
        })
    }

    /// Supplies a time zone whose clocks are always this many minutes ahead of UTC. Test files get
    /// the real zones.
    pub fn time_zone(mut self, name: &str, minutes_ahead: i32) -> Self {
        let zone = crate::Zone::new(self.now, [(Timestamp::default(), minutes_ahead * 60)]);
        self.zones.insert(name.into(), zone);
        self
    }

    /// Gives the object a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.object.labels.insert(key.into(), value.into());
        self
    }

    /// Gives the object an annotation.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.object.annotations.insert(key.into(), value.into());
        self
    }

    /// Gives the object's namespace a label.
    pub fn namespace_label(mut self, key: &str, value: &str) -> Self {
        let labels = self.object.namespace_labels.get_or_insert_default();
        labels.insert(key.into(), value.into());
        self
    }

    /// Sets the object's `applyMethod`.
    pub fn apply_method(self, method: ApplyMethod) -> Self {
        self.with(|input| input.object.apply_method = method)
    }

    /// Sets the object's `deletionPolicy`.
    pub fn deletion_policy(self, policy: DeletionPolicy) -> Self {
        self.with(|input| input.object.deletion_policy = policy)
    }

    /// Marks the object's deletion as just begun.
    pub fn deleting(self) -> Self {
        self.with(|input| input.object.deleting_seconds = Some(0))
    }

    /// Sets how many resources the state holds.
    pub fn resources(mut self, count: u64) -> Self {
        (self.state.resources, self.state.ever_applied) = (Some(count), Some(true));
        self
    }

    /// Gives the state one lock. `alive` is whether its holder is running, or `None` if unknown.
    pub fn locked_by(mut self, holder_kind: LockHolder, alive: Option<bool>) -> Self {
        self.state.locks = vec![Lock {
            id: "lock-0".into(),
            holder: "someone".into(),
            holder_kind,
            alive,
            since: Some(self.now),
            ..Lock::default()
        }];
        self
    }

    /// Sets how many runs the operator has started for this operation and these inputs.
    pub fn attempts(self, count: u32) -> Self {
        self.with(|input| input.runs.attempts = count).recount()
    }

    /// Sets how many of the attempts failed with this class. Without it, all of them failed as the
    /// tracked run did. Call it after `attempts`, `failed` and `tracked`.
    pub fn failures(self, class: ErrorClass, count: u32) -> Self {
        self.with(|input| input.runs.failures[class] = count)
    }

    /// Adds a run to the history, just before the tracked one. The first is `earlier-1`.
    pub fn earlier(mut self, mut run: GivenRun) -> Self {
        let tracked = usize::from(self.runs.tracked.is_some());
        let place = self.runs.history.len().saturating_sub(tracked);
        run.0.id = format!("earlier-{}", place + 1);
        self.runs.history.insert(place, run.0);
        self
    }

    /// Tracks an apply of the operator's that failed with this class. Sets `attempts` to 1 if it
    /// was 0.
    pub fn failed(self, class: ErrorClass) -> Self {
        let attempts = self.runs.attempts.max(1);
        self.tracked(run(Operation::Apply, Phase::Failed).error(class, "it failed"))
            .attempts(attempts)
    }

    /// Sets the run that status follows.
    pub fn tracked(self, run: GivenRun) -> Self {
        let track = |input: &mut Input| {
            if input.runs.tracked.replace(run.0.clone()).is_some() {
                input.runs.history.pop();
            }
            input.runs.history.push(run.0);
        };
        self.with(track).recount()
    }

    /// Sets the run at the head of the queue, which `review` and `progress` are about.
    pub fn head(self, run: GivenRun) -> Self {
        self.with(|input| input.runs.head = Some(run.0))
    }

    /// Adds a run after the tracked one. The first is `run-1`, the next `run-2`.
    pub fn newer(mut self, mut run: GivenRun) -> Self {
        run.0.id = format!("run-{}", self.runs.newer.len() + 1);
        self.runs.newer.push(run.0);
        self
    }

    /// Adds a change to the plan and counts it. The type is read from an address such as
    /// `module.db.aws_db_instance.main`.
    pub fn change(mut self, action: ChangeAction, address: &str) -> Self {
        let r#type = resource_type(address);
        let plan = self.plan.get_or_insert_with(empty_plan);
        plan.counts.get_or_insert_default().add(action);
        plan.changes.push(Change::new(action, address, r#type));
        plan.changes.sort_by_key(|change| change.action);
        self
    }

    /// Marks the plan as approved by a person.
    pub fn approved(self) -> Self {
        self.with(|input| input.plan.get_or_insert_with(empty_plan).approved = true)
    }

    /// Adds a person's approval or rejection of the plan.
    pub fn approval(mut self, user: &str, groups: &[&str], verdict: crate::Verdict) -> Self {
        let plan = self.plan.get_or_insert_with(empty_plan);
        let groups = groups.iter().map(|&group| group.into()).collect();
        (plan.approvals).push(crate::Approval::new(user, groups, verdict));
        plan.count_approvals(false);
        self
    }

    /// Sets the run that the `start` step is asked about.
    pub fn wanted(mut self, trigger: Trigger, operation: Operation) -> Self {
        let inputs = &mut self.inputs;
        (inputs.trigger, inputs.operation) = (Some(trigger), Some(operation));
        inputs.plan_only = Some(false);
        self
    }

    fn recount(mut self) -> Self {
        let ours = self.runs.tracked.as_ref().filter(|run| run.is_ours());
        let all = ours.and_then(Run::failure).zip(Some(self.runs.attempts));
        *self.runs.failures = all.into_iter().collect();
        self
    }

    fn ours(self, phase: Phase) -> Self {
        let run = run(Operation::Apply, phase);
        self.tracked(run.clone()).head(run).attempts(1)
    }
}

impl GivenRun {
    /// Sets who started the run.
    pub fn started_by(mut self, actor: Actor) -> Self {
        self.0.started_by = actor;
        self
    }

    /// Sets who cancelled or discarded the run.
    pub fn ended_by(mut self, actor: Actor) -> Self {
        self.0.ended_by = Some(actor);
        self
    }

    /// Sets how long the run has been in its phase.
    pub fn since(mut self, elapsed: Duration) -> Self {
        self.0.phase_seconds = Some(elapsed.as_secs());
        self
    }

    /// Sets the run's error. `text` is also the summary of its one diagnostic.
    pub fn error(mut self, class: ErrorClass, text: &str) -> Self {
        let diagnostic = Diagnostic {
            class,
            summary: text.into(),
            ..Diagnostic::default()
        };
        self.0.error = Some(RunError {
            class,
            text: Some(text.into()),
            diagnostics: vec![diagnostic],
            ..RunError::default()
        });
        self
    }

    /// Sets how long its error asks to wait. Call it after `error`.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.error.get_or_insert_default().retry_after_seconds = Some(delay.as_secs());
        self
    }

    /// Sets the commit that the run was planned from.
    pub fn commit(mut self, id: &str, author: &str) -> Self {
        self.0.commit = Some(Commit::new(id, Some(author.into())));
        self
    }

    /// Makes the run plan-only, so that it can never be applied.
    pub fn plan_only(mut self) -> Self {
        self.0.plan_only = true;
        self
    }

    /// Adds an address to the run's targets.
    pub fn target(mut self, address: &str) -> Self {
        self.0.targets.push(address.into());
        self
    }
}

impl Deref for Given {
    type Target = Input;

    fn deref(&self) -> &Input {
        &self.0
    }
}

impl DerefMut for Given {
    fn deref_mut(&mut self) -> &mut Input {
        &mut self.0
    }
}

impl From<Given> for Input {
    fn from(given: Given) -> Self {
        given.0
    }
}

impl From<GivenRun> for Run {
    fn from(run: GivenRun) -> Self {
        run.0
    }
}

fn empty_plan() -> Plan {
    Plan {
        digest: "plan-0".into(),
        counts: Some(Counts::default()),
        ..Plan::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_plan_is_counted_typed_and_ordered_as_the_operators_are() {
        let input = given(Step::Review)
            .change(ChangeAction::Create, r#"module.a["x.y"].aws_vpc.main[0]"#)
            .change(ChangeAction::Delete, "aws_db_instance.main");
        let plan = input.plan.as_ref().unwrap();
        let types: Vec<_> = plan.changes.iter().map(|change| &change.r#type).collect();
        assert_eq!(types, ["aws_db_instance", "aws_vpc"]);
        assert_eq!(plan.counts.as_ref().unwrap().total(), 2);
    }

    #[test]
    fn attempts_and_failure_can_be_given_in_either_order() {
        let (retry, class) = (given(Step::Retry), ErrorClass::Quota);
        assert_eq!(
            *retry.clone().attempts(3).failed(class),
            *retry.failed(class).attempts(3)
        );
    }
}

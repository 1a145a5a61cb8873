//! The trait that a policy implements, and the dispatch of each step to its method.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    Action, Answer, Delete, Idle, Input, Locked, Progress, Reattach, Retry, Review, Start, Step,
};

/// A pure function from facts to an answer. A step that is not implemented passes.
///
/// The implementing type is deserialized from the `settings` in `policy.yaml`. To reject a mistyped
/// setting when the policy loads, add `#[serde(deny_unknown_fields)]`.
#[allow(unused_variables)]
pub trait Policy {
    /// Checks the settings once, when the policy loads. An error makes the policy invalid.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// Decides which run to track.
    ///
    /// Asked when the tracked run has ended, or there is none, and `input.runs.newer` is not empty.
    fn reattach(&self, input: &Input) -> Reattach {
        Reattach::pass()
    }

    /// Decides whether to release the locks in `input.state.locks`.
    ///
    /// Asked when the state is locked, and not by an executing or unconfirmed run.
    fn lock(&self, input: &Input) -> Locked {
        Locked::pass()
    }

    /// Decides whether to apply `input.plan`.
    ///
    /// Asked when `input.runs.head` awaits confirmation, whoever started it. Also asked once
    /// about the plan of a plan-only run, where only findings have any effect.
    fn review(&self, input: &Input) -> Review {
        Review::pass()
    }

    /// Decides whether to cancel `input.runs.head`.
    ///
    /// Asked while that run is queued or executing.
    fn progress(&self, input: &Input) -> Progress {
        Progress::pass()
    }

    /// Decides what happens to the object's resources and its state.
    ///
    /// Asked while the object is being deleted.
    fn delete(&self, input: &Input) -> Delete {
        Delete::pass()
    }

    /// Decides whether to start `input.runs.tracked` again.
    ///
    /// Asked when that run failed, was cancelled or discarded, or vanished.
    fn retry(&self, input: &Input) -> Retry {
        Retry::pass()
    }

    /// Decides whether to start a run.
    ///
    /// Asked when a run is wanted. `input.inputs.trigger` says why.
    fn start(&self, input: &Input) -> Start {
        Start::pass()
    }

    /// Decides whether to run or to expire an object that has nothing to do.
    ///
    /// Asked when no other step applies, and only if `steps` in `policy.yaml` lists `idle`.
    fn idle(&self, input: &Input) -> Idle {
        Idle::pass()
    }
}

/// Asks a policy the step that `input` names.
pub fn decide(policy: &impl Policy, input: &Input) -> Answer {
    let mut answer = match input.step {
        Step::Reattach => policy.reattach(input).into(),
        Step::Lock => policy.lock(input).into(),
        Step::Review => policy.review(input).into(),
        Step::Progress => policy.progress(input).into(),
        Step::Delete => policy.delete(input).into(),
        Step::Retry => policy.retry(input).into(),
        Step::Start => policy.start(input).into(),
        Step::Idle => policy.idle(input).into(),
        Step::Validate => match policy.validate() {
            Ok(()) => Answer::new(Action::Pass),
            Err(reason) => Answer::new(Action::Reject).because(reason),
        },
        Step::Unknown => Answer::new(Action::Pass),
    };
    answer.trim_findings();
    answer
}

/// Builds a policy from `input.settings` and asks it, as its compiled module does.
pub fn evaluate<P: Policy + DeserializeOwned>(input: &Input) -> Answer {
    match from_settings::<P>(&input.settings) {
        Ok(policy) => decide(&policy, input),
        Err(error) => {
            let action = if input.step == Step::Validate {
                Action::Reject
            } else {
                Action::Hold
            };
            Answer::new(action).because(format!("settings: {error}"))
        }
    }
}

/// A unit struct needs `null` and any other struct needs `{}`, so empty settings are tried as both.
fn from_settings<P: DeserializeOwned>(settings: &Value) -> serde_json::Result<P> {
    if settings.is_null() || settings.as_object().is_some_and(Map::is_empty) {
        return P::deserialize(&Value::Null)
            .or_else(|_| P::deserialize(&Value::Object(Map::new())));
    }
    P::deserialize(settings)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Deserialize)]
    struct Plain;
    impl Policy for Plain {}

    #[derive(Deserialize)]
    struct Limited {
        limit: u32,
    }
    impl Policy for Limited {
        fn validate(&self) -> Result<(), String> {
            if self.limit == 0 {
                Err("limit must be positive".into())
            } else {
                Ok(())
            }
        }
    }

    fn input(step: Step, settings: Value) -> Input {
        Input {
            step,
            settings,
            ..Input::default()
        }
    }

    #[test]
    fn a_policy_without_settings_loads_from_null_or_an_empty_map() {
        for settings in [json!(null), json!({})] {
            assert_eq!(
                evaluate::<Plain>(&input(Step::Validate, settings)).action,
                Action::Pass
            );
        }
    }

    #[test]
    fn wrong_settings_are_rejected_on_load_and_hold_afterwards() {
        let rejected = evaluate::<Limited>(&input(Step::Validate, json!(null)));
        assert_eq!(
            rejected.to_string(),
            "reject (settings: missing field `limit`)"
        );
        let rejected = evaluate::<Limited>(&input(Step::Validate, json!({"limit": 0})));
        assert_eq!(rejected.to_string(), "reject (limit must be positive)");
        assert_eq!(
            evaluate::<Limited>(&input(Step::Retry, json!({}))).action,
            Action::Hold
        );
    }
}

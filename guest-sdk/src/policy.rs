//! The trait that a policy implements, and how a question reaches the right method.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    Action, Answer, Delete, Input, Locked, Progress, Reattach, Retry, Review, Start, Step,
};

/// A pure function from facts to an answer. A step that is not implemented passes.
///
/// The implementing type is read from the `settings` in `policy.yaml`. Add
/// `#[serde(deny_unknown_fields)]` to have a mistyped setting rejected on load.
#[allow(unused_variables)]
pub trait Policy {
    /// Checks the settings once, on load. An error keeps the policy from being used.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// The tracked run has ended, or there is none, and `input.runs.newer` is not empty.
    fn reattach(&self, input: &Input) -> Reattach {
        Reattach::pass()
    }

    /// State is locked, and not by an executing or unconfirmed run.
    fn lock(&self, input: &Input) -> Locked {
        Locked::pass()
    }

    /// `input.runs.head`, ours or not, awaits confirmation of `input.plan`.
    fn review(&self, input: &Input) -> Review {
        Review::pass()
    }

    /// `input.runs.head` is queued or executing.
    fn progress(&self, input: &Input) -> Progress {
        Progress::pass()
    }

    /// The object is being deleted.
    fn delete(&self, input: &Input) -> Delete {
        Delete::pass()
    }

    /// `input.runs.tracked` failed, was cancelled or discarded, or vanished.
    fn retry(&self, input: &Input) -> Retry {
        Retry::pass()
    }

    /// A run is wanted, for the reason in `input.inputs.trigger`.
    fn start(&self, input: &Input) -> Start {
        Start::pass()
    }
}

/// Asks a policy the step that `input` names.
pub fn decide(policy: &impl Policy, input: &Input) -> Answer {
    match input.step {
        Step::Reattach => policy.reattach(input).into(),
        Step::Lock => policy.lock(input).into(),
        Step::Review => policy.review(input).into(),
        Step::Progress => policy.progress(input).into(),
        Step::Delete => policy.delete(input).into(),
        Step::Retry => policy.retry(input).into(),
        Step::Start => policy.start(input).into(),
        Step::Validate => match policy.validate() {
            Ok(()) => Answer::new(Action::Pass),
            Err(reason) => Answer::new(Action::Reject).because(reason),
        },
        Step::Unknown => Answer::new(Action::Pass),
    }
}

/// Makes a policy from `input.settings` and asks it, as its compiled module does.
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

/// No settings is `null` to a unit struct and `{}` to any other; either spelling serves both.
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

//! Where the review of a plan stands, as status shows it.

use runwarden_policies::{ChangeWindow, CircuitBreaker};
use runwarden_sdk::{Action, ApplyMethod, Input, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Vote;
use super::approvals::names;

/// The last review of a plan that awaited confirmation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Review {
    /// The run's ID.
    pub run: String,
    /// The plan's digest, which an Approval must name.
    pub plan_digest: String,
    /// The people who have approved it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    /// The people who have rejected it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected_by: Vec<String>,
    /// Whether it waits for a person, and not only for time to pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_person: bool,
}

impl Review {
    /// Describes the review of `input.plan`, at which these votes were given.
    pub(super) fn new(input: &Input, votes: &[Vote]) -> Option<Self> {
        let (run, plan) = input.runs.head.as_ref().zip(input.plan.as_ref())?;
        let votes = Vec::from_iter(votes.iter().filter(|vote| vote.binds()));
        let is_approved = plan.approved
            || run.is_ours() && input.object.apply_method == ApplyMethod::Auto
            || (votes.iter()).any(|vote| vote.answer.action == Action::Approve);
        let asks_for_one = |vote: &&Vote| match vote.answer.action {
            _ if vote.fault || vote.pending => false,
            Action::Wait => !is_approved || !waits_for_time(vote),
            action => action == Action::Hold,
        };
        Some(Self {
            run: run.id.clone(),
            plan_digest: plan.digest.clone(),
            approved_by: names(plan, Verdict::Approve),
            rejected_by: names(plan, Verdict::Reject),
            needs_person: votes.iter().any(asks_for_one),
        })
    }
}

/// Only of a stock policy is it known what its `wait` is for.
fn waits_for_time(vote: &Vote) -> bool {
    let stock = (vote.digest.as_deref()).and_then(|it| it.strip_prefix("builtin:"));
    let stock = stock.and_then(|it| it.split('@').next());
    vote.is_standard() || matches!(stock, Some(ChangeWindow::NAME | CircuitBreaker::NAME))
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::Answer;
    use runwarden_sdk::testing::{Step, given};

    use super::*;

    #[test]
    fn a_closed_window_needs_a_person_only_if_the_plan_lacks_an_approval() {
        let needs_person = |digest: &str, method| {
            let mut input = Input::clone(&given(Step::Review));
            input.object.apply_method = method;
            let mut vote = Vote::new("p", Ok(Answer::new(Action::Wait)));
            vote.digest = Some(digest.into());
            Review::new(&input, &[vote]).unwrap().needs_person
        };
        assert!(!needs_person("builtin:change-window@1", ApplyMethod::Auto));
        assert!(needs_person("builtin:change-window@1", ApplyMethod::Manual));
        assert!(needs_person("sha256:ab", ApplyMethod::Auto));
    }
}

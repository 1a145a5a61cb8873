//! Which people's Approvals count for a plan, and where its review stands.

use runwarden_policies::{ChangeWindow, CircuitBreaker};
use runwarden_sdk::{Action, ApplyMethod, Approval, Input, Plan, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Vote;
use super::errors::printable;

/// How many people's approvals a policy is shown. Rejections come first, so none is ever missed.
const MAX_PEOPLE: usize = 50;
/// How many people a message names.
const MAX_NAMED: usize = 5;
const LONGEST_NAME: usize = 100;

/// An Approval object as it was found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedApproval {
    /// The run that it names.
    pub run: String,
    /// The digest of the plan that it names.
    pub plan_digest: String,
    /// Who said what.
    pub approval: Approval,
    /// Why its author's name cannot be trusted.
    pub doubt: Option<String>,
}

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

/// Each person's latest word on this plan, of Approvals that are given oldest first.
pub(super) fn standing(all: &[ObservedApproval], run: &str, digest: &str) -> Vec<Approval> {
    let counted = all.iter().filter(|it| objection(it, run, digest).is_none());
    let mut latest = Vec::<Approval>::new();
    for ObservedApproval { approval, .. } in counted.rev() {
        if latest.iter().all(|it| it.user != approval.user) {
            latest.push(approval.clone());
        }
    }
    latest.reverse();
    latest.sort_by_key(|it| it.verdict != Verdict::Reject);
    latest.truncate(MAX_PEOPLE);
    latest
}

/// Sentences that say who has approved the plan, and whose Approval does not count.
pub(super) fn describe(all: &[ObservedApproval], run: &str, plan: &Plan) -> String {
    let (mut text, mut people) = (String::new(), names(plan, Verdict::Approve));
    if !people.is_empty() {
        let more = people.len().saturating_sub(MAX_NAMED);
        people.truncate(MAX_NAMED);
        people.extend((more > 0).then(|| format!("{more} more")));
        text += &format!(" Approved by {}.", people.join(", "));
    }
    let is_heard = |user: &String| plan.approvals.iter().any(|it| it.user == *user);
    let unheard = (all.iter()).rfind(|it| it.run == run && !is_heard(&it.approval.user));
    if let Some(last) = unheard
        && let Some(why) = objection(last, run, &plan.digest)
    {
        let user = printable(&last.approval.user, LONGEST_NAME);
        text += &format!(" The Approval in the name of {user} does not count: {why}.");
    }
    text
}

fn objection<'a>(found: &'a ObservedApproval, run: &str, digest: &str) -> Option<&'a str> {
    let is_for_another = found.run != run || found.plan_digest != digest;
    (found.doubt.as_deref()).or(is_for_another.then_some("it is for another plan"))
}

fn names(plan: &Plan, verdict: Verdict) -> Vec<String> {
    let theirs = plan.approvals.iter().filter(|it| it.verdict == verdict);
    theirs.map(|it| printable(&it.user, LONGEST_NAME)).collect()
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

    fn said(user: &str, verdict: Verdict) -> ObservedApproval {
        ObservedApproval {
            run: "run".into(),
            plan_digest: "digest".into(),
            approval: Approval::new(user, Vec::new(), verdict),
            doubt: None,
        }
    }

    #[test]
    fn a_persons_last_trusted_word_on_this_very_plan_stands() {
        let mut all = ["a", "b", "c", "d", "a"]
            .map(|user| said(user, Verdict::Approve))
            .to_vec();
        all[1].run = "earlier".into();
        all[2].plan_digest = "another".into();
        all[3].doubt = Some("nothing checked it".into());
        all.extend([said("e", Verdict::Approve), said("e", Verdict::Reject)]);

        let standing = standing(&all, "run", "digest");

        let words = Vec::from_iter(standing.iter().map(|it| (&*it.user, it.verdict)));
        assert_eq!(words, [("e", Verdict::Reject), ("a", Verdict::Approve)]);
    }

    #[test]
    fn no_crowd_pushes_a_rejection_out() {
        let mut all = Vec::from_iter((0..99).map(|n| said(&n.to_string(), Verdict::Approve)));
        all.insert(70, said("against", Verdict::Reject));

        let standing = standing(&all, "run", "digest");

        assert_eq!(
            (standing.len(), &*standing[0].user),
            (MAX_PEOPLE, "against")
        );
    }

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

//! The chain rule: how the answers of several policies become one.

use std::sync::Arc;

use runwarden_policies::Standard;
use runwarden_sdk::time::{Duration, minutes, seconds};
use runwarden_sdk::{Action, Answer, DeletionPolicy, Input, Step};
use serde::{Deserialize, Serialize};

use super::errors::printable;
use super::{Needs, PlanDetails, Roster};

/// How many characters of a policy's reason, or of its error, reach status.
const MAX_REASON: usize = 512;

/// The policies that are bound to one object.
pub trait PolicyChain {
    /// Asks each policy that is bound to `input.step`, in the order that breaks ties.
    ///
    /// `input` is mutable so that each policy's settings can be set without copying the facts.
    fn ask(&mut self, input: &mut Input) -> Vec<Vote>;

    /// Every platform policy, so that the object can tell which guard it and which are missing.
    fn roster(&self) -> Roster {
        Roster::new()
    }

    /// How much of a plan the policies need.
    fn needs(&self) -> Needs {
        Needs::Summary
    }

    /// Sets the details of the plan that `review` is asked about. Without them, a policy that asks
    /// for any is not called, and the plan waits.
    fn set_details(&mut self, _details: Option<Arc<PlanDetails>>) {}
}

/// No policies: `standard` answers everything.
#[derive(Clone, Copy, Debug)]
pub struct NoPolicies;

impl PolicyChain for NoPolicies {
    fn ask(&mut self, _: &mut Input) -> Vec<Vote> {
        Vec::new()
    }
}

/// One policy's answer. Decision records store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Vote {
    /// The policy's name, as status shows it.
    pub policy: String,
    /// Its module's digest, or `builtin:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The first digits of a digest of its ConfigMap's contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The name of the ConfigMap that answered, if that is the policy's candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    /// The settings that it was given.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub settings: serde_json::Value,
    /// Whether it was asked as a platform policy, which sees `fleet.cluster`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub platform: bool,
    /// Whether the policy is a shadow, whose answer is recorded and never acted on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    /// Its answer. After a fault this is `hold`, with the cause as the reason.
    pub answer: Answer,
    /// Whether the policy was missing or invalid, trapped, exceeded a limit or gave an invalid
    /// answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fault: bool,
}

/// Every vote at one step, and the one that wins.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    /// The votes in the order of asking. If all passed, `standard`'s is added last.
    pub votes: Vec<Vote>,
    /// The winning vote.
    pub chosen: Vote,
}

impl Vote {
    /// A policy's vote, from its answer or from the reason why it gave none.
    pub fn new(policy: impl Into<String>, answer: Result<Answer, String>) -> Self {
        let fault = answer.is_err();
        let answer = answer.unwrap_or_else(|cause| Answer::new(Action::Hold).because(cause));
        Self {
            policy: policy.into(),
            answer,
            fault,
            ..Self::default()
        }
    }

    /// Whether this is the vote that `standard` gives when every bound policy passes.
    pub fn is_fallback(&self) -> bool {
        self.policy == Standard::NAME && self.digest.is_none() && !self.fault
    }

    /// For a `wait`: how long until the step is asked again.
    pub fn delay(&self) -> Duration {
        self.answer.after.unwrap_or(minutes(1)).max(seconds(1))
    }

    /// The lowest rank wins: a refusal beats a permission, and a shorter wait beats a longer one.
    fn rank(&self) -> (u8, Duration) {
        match self.answer.action {
            Action::Discard | Action::Cancel | Action::Skip | Action::Ignore | Action::Reject => {
                (0, seconds(0))
            }
            Action::Hold => (1, seconds(0)),
            Action::Wait => (2, self.delay()),
            // Each of these permits less than its step's other actions.
            Action::Replan | Action::Release => (3, seconds(0)),
            _ => (4, seconds(0)),
        }
    }
}

/// Asks the policies one step, and then `standard` if they all pass.
pub fn consult(policies: &mut dyn PolicyChain, input: &mut Input) -> Ruling {
    let mut votes = policies.ask(input);
    input.settings = serde_json::Map::new().into();
    for vote in &mut votes {
        if let Err(nonsense) = check(input.step, &vote.answer) {
            vote.answer = Answer::new(Action::Hold).because(nonsense);
            vote.fault = true;
        }
        vote.answer.reason = vote
            .answer
            .reason
            .as_deref()
            .map(|reason| printable(reason, MAX_REASON));
        vote.answer.run = vote
            .answer
            .run
            .as_deref()
            .map(|run| printable(run, MAX_REASON));
    }

    // A release destroys nothing, so a broken policy must not be able to prevent it.
    let forgiven =
        input.step == Step::Delete && input.object.deletion_policy == DeletionPolicy::Retain;
    let counts = |vote: &&Vote| {
        !(vote.shadow || vote.answer.action == Action::Pass || vote.fault && forgiven)
    };
    let chosen = votes
        .iter()
        .filter(counts)
        .min_by_key(|vote| vote.rank())
        .cloned();
    let chosen = chosen.unwrap_or_else(|| {
        let standard = Vote::new(
            Standard::NAME,
            Ok(runwarden_sdk::decide(&Standard {}, input)),
        );
        votes.push(standard.clone());
        standard
    });
    Ruling { votes, chosen }
}

/// Checks that an answer is valid at a step. The error is written for the policy's author.
pub fn check(step: Step, answer: &Answer) -> Result<(), String> {
    let common = [Action::Pass, Action::Wait, Action::Hold];
    let action = answer.action;
    if step != Step::Validate && !common.contains(&action) && !step.actions().contains(&action) {
        let allowed: Vec<_> = step
            .actions()
            .iter()
            .chain(&common)
            .map(Action::to_string)
            .collect();
        return Err(format!(
            "`{action}` is not a valid answer to the {step} step, which takes {}",
            allowed.join(", ")
        ));
    }
    if step == Step::Reattach && action == Action::Attach && answer.run.is_none() {
        return Err("`attach` needs `run`, the id of the run to follow".to_owned());
    }
    Ok(())
}

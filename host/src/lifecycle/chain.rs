//! The chain rule: how the answers of several policies become one.

use runwarden_policies::Standard;
use runwarden_sdk::time::{Duration, minutes, seconds};
use runwarden_sdk::{Action, Answer, DeletionPolicy, Input, Step};
use serde::{Deserialize, Serialize};

use super::Roster;
use super::errors::printable;

/// How much of a policy's reason, or of its fault, reaches status.
const MAX_REASON: usize = 512;

/// The policies that are bound to one object.
pub trait PolicyChain {
    /// Asks each policy that is bound to `input.step`, in the order that breaks ties.
    ///
    /// `input` is mutable so that each policy's settings can be put in without a copy of the facts.
    fn ask(&mut self, input: &mut Input) -> Vec<Vote>;

    /// The platform's policies, from which the object learns what guards it and what has gone.
    fn roster(&self) -> Roster {
        Roster::new()
    }
}

/// No policies: `standard` answers everything.
#[derive(Clone, Copy, Debug)]
pub struct NoPolicies;

impl PolicyChain for NoPolicies {
    fn ask(&mut self, _: &mut Input) -> Vec<Vote> {
        Vec::new()
    }
}

/// What one policy said. Decision records store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Vote {
    /// The policy's name, as status shows it.
    pub policy: String,
    /// Its module's digest, or `builtin:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The settings that it was given.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub settings: serde_json::Value,
    /// Whether it is only recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    /// Its answer: `hold`, with the cause as the reason, when it is at fault.
    pub answer: Answer,
    /// Whether it was missing or invalid, trapped, ran out or answered nonsense.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fault: bool,
}

/// Every vote on one question, and the one that counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    /// In the order of asking, and `standard`'s last if all the others passed.
    pub votes: Vec<Vote>,
    /// The vote that counts.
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

    /// Whether it is `standard`'s answer for want of any other, and no bound policy's.
    pub fn is_fallback(&self) -> bool {
        self.policy == Standard::NAME && self.digest.is_none() && !self.fault
    }

    /// For a `wait`: how long until the step is asked again.
    pub fn delay(&self) -> Duration {
        self.answer.after.unwrap_or(minutes(1)).max(seconds(1))
    }

    /// Refusal beats permission, and of two waits the shorter counts.
    fn rank(&self) -> (u8, Duration) {
        match self.answer.action {
            Action::Discard | Action::Cancel | Action::Skip | Action::Ignore | Action::Reject => {
                (0, seconds(0))
            }
            Action::Hold => (1, seconds(0)),
            Action::Wait => (2, self.delay()),
            // Each is permission for less than the step's other actions.
            Action::Replan | Action::Release => (3, seconds(0)),
            _ => (4, seconds(0)),
        }
    }
}

/// Asks the policies one question, and `standard` if none of them has an opinion.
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

    // Letting go destroys nothing, so a broken policy must not be able to prevent it.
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

/// Checks that an answer makes sense at a step. The error is in words for the policy's author.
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
            "`{action}` is no answer to the {step} step, which takes {}",
            allowed.join(", ")
        ));
    }
    if step == Step::Reattach && action == Action::Attach && answer.run.is_none() {
        return Err("`attach` needs `run`, the id of the run to follow".to_owned());
    }
    Ok(())
}

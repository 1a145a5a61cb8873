//! What the policies found at one step: their own findings, and the refusals that blocked nothing.

use std::cmp::Reverse;
use std::fmt;

use runwarden_sdk::{Action, Finding, Input, Step};
use serde::Serialize;

use super::chain::is_plan_only;
use super::{Enforcement, Vote};

/// The findings of every policy that was asked one question.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Findings {
    /// The findings, the most severe first.
    #[serde(rename = "findings")]
    pub list: Vec<Reported>,
    /// How many more the policies had.
    #[serde(rename = "omittedFindings")]
    pub omitted: u64,
}

/// A finding, and the policy that reported it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reported {
    /// The policy's name.
    pub policy: String,
    /// Whether the policy is a shadow.
    pub shadow: bool,
    /// How much the policy's answers bind.
    pub enforcement: Enforcement,
    /// The finding.
    #[serde(flatten)]
    pub finding: Finding,
}

impl Findings {
    /// Gathers the findings in the votes on one question.
    pub fn of(votes: &[Vote], input: &Input) -> Self {
        let mut all = Self::default();
        for vote in votes {
            let own = vote.answer.findings.iter().cloned();
            let findings = unheeded_refusal(vote, input).into_iter().chain(own);
            all.list.extend(findings.map(|finding| Reported {
                policy: vote.policy.clone(),
                shadow: vote.shadow,
                enforcement: vote.enforcement,
                finding,
            }));
            all.omitted = all.omitted.saturating_add(vote.answer.omitted_findings);
        }
        (all.list).sort_by_key(|it| (it.shadow, Reverse(it.finding.severity)));
        all
    }

    /// Whether no policy found anything.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.omitted == 0
    }
}

impl Reported {
    /// The policy's name, marked if its answers do not bind.
    pub fn source(&self) -> String {
        match (self.shadow, self.enforcement) {
            (true, _) => format!("{}, shadow", self.policy),
            (_, Enforcement::Advisory) => format!("{}, advisory", self.policy),
            _ => self.policy.clone(),
        }
    }
}

/// Displays as in `warning: aws_s3_bucket.logs: it has no owner (required-tags)`.
impl fmt::Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.finding, self.source())
    }
}

/// A refusal that stopped nothing, and so shows nowhere in the object's status.
fn unheeded_refusal(vote: &Vote, input: &Input) -> Option<Finding> {
    let (action, is_plan_only) = (vote.answer.action, is_plan_only(input));
    let refuses = match action {
        Action::Hold | Action::Discard | Action::Cancel | Action::Skip | Action::Ignore => true,
        // A wait says nothing about a plan that is never applied, or about an idle object.
        Action::Wait | Action::Replan => !vote.pending && !is_plan_only && input.step != Step::Idle,
        _ => false,
    };
    let why = vote.answer.reason.as_deref().unwrap_or("it gave no reason");
    let what = match vote.fault {
        true => format!("the policy failed: {why}"),
        false => format!("the policy answered {action}: {why}"),
    };
    match vote.enforcement {
        _ if !refuses || vote.until_approved => None,
        Enforcement::Advisory => Some(Finding::warning(what)),
        _ if vote.overridden => Some(Finding::warning(format!("{what}; a person overrode it"))),
        _ => is_plan_only.then(|| Finding::error(what)),
    }
}

//! The chain rule: how the answers of several policies become one.

use std::borrow::Cow;

use runwarden_policies::Standard;
use runwarden_sdk::time::{Duration, minutes, seconds};
use runwarden_sdk::{Action, Answer, DeletionPolicy, Input, Phase, Run, Step};
use serde::{Deserialize, Serialize};

use super::arrangements::{self, ASK_WHEN_IDLE};
use super::enforcement::{self, Enforcement};
use super::errors::printable;
use super::{DetailsByRun, Needs, Roster};

/// How many characters of a policy's reason, or of its error, reach status.
const MAX_REASON: usize = 512;

/// The policies that are bound to one object.
pub trait PolicyChain {
    /// Asks each policy that is bound to `input.step`, in the order that breaks ties.
    ///
    /// `input` is mutable so that each policy's settings can be set without copying the facts.
    fn ask(&mut self, input: &mut Input) -> Vec<Vote>;

    /// Whether any policy would be asked `step`. The questions that only policies answer are
    /// otherwise not put.
    fn is_bound(&self, _step: Step) -> bool {
        false
    }

    /// Every platform policy, so that the object can tell which guard it and which are missing.
    fn roster(&self) -> Roster {
        Roster::new()
    }

    /// How much of a plan the policies need.
    fn needs(&self) -> Needs {
        Needs::Summary
    }

    /// Sets the details of the plans that `review` is asked about. Without them, a policy that asks
    /// for any is not called, and the plan waits.
    fn set_details(&mut self, _details: DetailsByRun) {}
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
    /// Whether the policy was loading or busy, so that its `wait` is the operator's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// Whether the policy counts only where every other policy passes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fallback: bool,
    /// How much the policy's answers bind.
    #[serde(skip_serializing_if = "Enforcement::is_mandatory")]
    pub enforcement: Enforcement,
    /// Whether a person overrode this refusal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub overridden: bool,
    /// For a shadow: the answer that would have won had it been enforced, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_decide: Option<Answer>,
    /// In a preview: whether this is a refusal that a person's approval would lift.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub until_approved: bool,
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
    pub fn is_standard(&self) -> bool {
        self.policy == Standard::NAME && self.digest.is_none() && !self.fault && !self.pending
    }

    /// Whether the chain rule weighs this vote at all.
    pub fn binds(&self) -> bool {
        !(self.shadow || self.overridden || self.enforcement == Enforcement::Advisory)
    }

    /// For a `wait`: how long until the step is asked again.
    pub fn delay(&self) -> Duration {
        self.answer.after.unwrap_or(minutes(1)).max(seconds(1))
    }

    /// At the `idle` step: how long until this policy should be asked again.
    pub(super) fn pause(&self, input: &Input) -> Duration {
        let vote = self.as_it_counts(input);
        match vote.answer.action {
            Action::Wait => vote.delay(),
            Action::Skip => vote.answer.after.unwrap_or(ASK_WHEN_IDLE),
            _ => ASK_WHEN_IDLE,
        }
    }

    /// The value with which a person can override this vote, if it is a refusal that allows that.
    pub(super) fn override_value(&self, input: &Input) -> Option<String> {
        use Action::{Discard, Hold, Wait};
        let refuses = matches!(self.answer.action, Hold | Wait | Discard) && !self.pending;
        let is_open = refuses && self.enforcement == Enforcement::Overridable;
        is_open.then(|| enforcement::override_value(input))?
    }

    /// Makes an invalid answer a fault, and its texts safe to store and to show.
    fn vet(&mut self, step: Step) {
        if let Err(nonsense) = check(step, &self.answer) {
            self.answer = Answer::new(Action::Hold).because(nonsense);
            self.fault = true;
        }
        let answer = &mut self.answer;
        let texts = [&mut answer.reason, &mut answer.run, &mut answer.slot];
        for text in texts.into_iter().flatten() {
            *text = printable(text, MAX_REASON);
        }
        for finding in &mut answer.findings {
            for text in finding.address.iter_mut().chain([&mut finding.message]) {
                *text = printable(text, usize::MAX);
            }
        }
        answer.trim_findings();
    }

    /// The vote with the answer that the operator acts on, if it wins.
    fn as_it_counts(&self, input: &Input) -> Cow<'_, Self> {
        let mut answer = match (self.answer.action, &input.idle) {
            // A plan that is discarded at once leaves nothing to override.
            (Action::Discard, _) if self.enforcement == Enforcement::Overridable => {
                Answer::new(Action::Hold)
            }
            (Action::Run, Some(idle)) => {
                match arrangements::not_due_for(&self.policy, &self.answer, idle, input.now) {
                    Some(delay) => Answer::new(Action::Wait).after(delay),
                    None => return Cow::Borrowed(self),
                }
            }
            _ => return Cow::Borrowed(self),
        };
        answer.reason.clone_from(&self.answer.reason);
        Cow::Owned(Self {
            answer,
            ..self.clone()
        })
    }

    /// The lowest rank wins: a refusal beats a permission, and a shorter wait beats a longer one.
    fn rank(&self, step: Step) -> (u8, u64) {
        match self.answer.action {
            Action::Discard | Action::Cancel | Action::Skip | Action::Ignore | Action::Reject => {
                (0, 0)
            }
            // Status must not offer an override that another policy's hold would make useless.
            Action::Hold => (1, (!self.enforcement.is_mandatory()).into()),
            // One policy that waits for its own time must not keep another from acting.
            Action::Wait if step == Step::Idle && !self.pending => (6, self.delay().as_secs()),
            Action::Wait => (2, self.delay().as_secs()),
            // Each of these permits less than its step's other actions.
            Action::Replan | Action::Release => (3, 0),
            Action::Expire => (5, u64::MAX - arrangements::warning(&self.answer).as_secs()),
            _ => (4, 0),
        }
    }
}

/// Asks the policies one step, and then `standard` if they all pass.
pub fn consult(policies: &mut dyn PolicyChain, input: &mut Input) -> Ruling {
    let mut votes = policies.ask(input);
    input.settings = serde_json::Map::new().into();
    for vote in &mut votes {
        vote.vet(input.step);
        vote.overridden = vote.override_value(input).is_some() && enforcement::is_overridden(input);
    }
    let winner = winner(&votes, input);
    let by_standard = winner.is_none();
    let chosen = winner.unwrap_or_else(|| standard(input));
    for place in 0..votes.len() {
        let other = (votes[place].shadow).then(|| had_it_counted(&votes, place, input).answer);
        let other = other.filter(|other| differ(other, &chosen.answer, input.step));
        votes[place].would_decide = other.map(|mut answer| {
            (answer.findings, answer.omitted_findings) = Default::default();
            answer
        });
    }
    votes.extend(by_standard.then(|| chosen.clone()));
    Ruling { votes, chosen }
}

/// The vote that would have won, had the shadow at `place` among a decision's votes been enforced.
/// It takes the place of an enforced policy of the same name.
pub fn had_it_counted(votes: &[Vote], place: usize, input: &Input) -> Vote {
    let mut votes = votes.to_vec();
    let name = votes[place].policy.clone();
    for (index, vote) in votes.iter_mut().enumerate() {
        let is_left_out = vote.shadow || vote.policy == name || vote.is_standard();
        vote.shadow = is_left_out && index != place;
    }
    winner(&votes, input).unwrap_or_else(|| standard(input))
}

/// The vote that would have won the review of a plan-only run, had its plan awaited confirmation.
pub fn if_applicable(votes: &[Vote], input: &Input) -> Vote {
    let mut input = input.clone();
    if let Some(run) = &mut input.runs.head {
        (run.plan_only, run.phase) = (false, Phase::AwaitingConfirmation);
    }
    winner(votes, &input).unwrap_or_else(|| standard(&input))
}

/// Whether this is the review of a plan-only run that has ended, where no answer is acted on.
pub fn is_plan_only(input: &Input) -> bool {
    let has_planned = |run: &Run| run.plan_only && run.phase == Phase::Succeeded;
    input.step == Step::Review && input.runs.head.as_ref().is_some_and(has_planned)
}

/// The vote that the chain rule picks, unless the question is left to `standard`.
fn winner(votes: &[Vote], input: &Input) -> Option<Vote> {
    // A release destroys nothing, so a broken policy must not be able to prevent it.
    let forgiven =
        input.step == Step::Delete && input.object.deletion_policy == DeletionPolicy::Retain;
    let counts = |vote: &&Vote| {
        vote.binds() && vote.answer.action != Action::Pass && !(vote.fault && forgiven)
    };
    let counted = votes.iter().filter(counts).filter(|_| !is_plan_only(input));
    let counted = counted.map(|vote| vote.as_it_counts(input));
    let first = counted.min_by_key(|vote| (vote.fallback, vote.rank(input.step)));
    first.map(Cow::into_owned)
}

fn standard(input: &Input) -> Vote {
    let answer = match is_plan_only(input) {
        true => Answer::new(Action::Pass),
        false => runwarden_sdk::decide(&Standard {}, input),
    };
    Vote::new(Standard::NAME, Ok(answer))
}

/// Whether the operator would do something else for one answer than for the other.
fn differ(one: &Answer, other: &Answer, step: Step) -> bool {
    let gist = |it: &Answer| match it.action {
        Action::Wait if step == Step::Idle => (Action::Pass, None, None, None, None),
        Action::Wait => (it.action, None, None, None, None),
        _ => (it.action, it.after, it.run.clone(), it.mode, it.r#type),
    };
    gist(one) != gist(other)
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
    if step == Step::Idle && action == Action::Run && answer.slot.is_none() {
        return Err(
            "`run` needs `slot`, the occasion that gets one run, such as a date".to_owned(),
        );
    }
    Ok(())
}

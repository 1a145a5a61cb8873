//! A recorded decision, taken again with one policy replaced.

use runwarden_sdk::{Action, Answer, Input, Plan};

use super::format::write;
use super::{Policies, details};
use crate::lifecycle::{
    self, Decision, MAX_CHANGES, Needs, PlanDetails, PolicyChain, Verdict, Vote,
};
use crate::policy::{Policy, named};

/// What would be decided now.
#[derive(Clone, Debug, PartialEq)]
pub struct Replayed {
    /// The policy whose answer would count.
    pub policy: String,
    /// That answer.
    pub answer: Answer,
    /// The guard's verdict on it.
    pub guard: Verdict,
    /// Whether anything but the policy's name and its reason differs from the record.
    pub changed: bool,
    /// Why the new policy gave no answer, if it gave none.
    pub fault: Option<String>,
    /// Whether the new policy was asked: it lists the step, and its selectors choose the object.
    pub asked: bool,
    /// The new policy's answer, if it differs from before and another policy's answer wins.
    pub overruled: Option<Answer>,
    /// Whether the record holds less of the plan than the operator would show the new policy.
    pub cut: bool,
    /// Why the details of the plan, which the new policy needs, could not be read.
    pub unread: Option<String>,
}

/// The plan that a recorded review was about.
pub struct StoredPlan {
    /// Its whole summary, of which a record may hold only a part.
    pub summary: Plan,
    /// Its details.
    pub details: PlanDetails,
}

/// Gives the plan of a recorded review, or says why it cannot.
type ReadPlan<'a> = &'a dyn Fn(&Input) -> Result<StoredPlan, String>;

/// The votes of a record, with that of the new policy among them.
struct Again(Vec<Vote>);

/// Takes each decision again, with `policy` in the place of the recorded one of its name, or else
/// where the operator would put it. With no settings of its own, it gets those that were recorded.
pub fn replay(decisions: &[&Decision], policy: &Policy, read: ReadPlan) -> Vec<Replayed> {
    let mut recorded = decisions.iter().rev().flat_map(|decision| &decision.votes);
    let namesake = recorded.find(|vote| ran(vote) && is_named(vote, &policy.name));
    let again = |decision: &&Decision| again(decision, policy, namesake, read);
    decisions.iter().map(again).collect()
}

/// Whether a policy of this name voted in any of these decisions.
pub fn is_recorded(decisions: &[&Decision], name: &str) -> bool {
    let mut votes = decisions.iter().flat_map(|decision| &decision.votes);
    votes.any(|vote| !vote.is_standard() && is_named(vote, name))
}

/// The policy whose candidate the ConfigMap of this name was, in any of these decisions.
pub fn policy_of_candidate(decisions: &[&Decision], name: &str) -> Option<String> {
    let mut votes = decisions.iter().rev().flat_map(|decision| &decision.votes);
    let vote = votes.find(|vote| vote.candidate.as_deref() == Some(name))?;
    Some(vote.policy.clone())
}

/// A test file in which one policy must answer as it did: the one called `policy` if it was
/// asked, or else the one whose answer counted.
pub fn as_case(decision: &Decision, name: &str, policy: Option<&str>) -> String {
    let named = |name| decision.votes.iter().find(|vote| is_named(vote, name));
    let vote = policy.and_then(named).or_else(|| named(&decision.policy));
    let counted = Vote::new(&decision.policy, Ok(decision.answer.clone()));
    let vote = vote.unwrap_or(&counted);
    let mut input = decision.input.clone();
    input.settings = vote.settings.clone();

    let mut link = String::new();
    if vote.platform && input.fleet.cluster.is_some() {
        link += ", platform: true";
    } else {
        // A tenant's policy never saw the cluster's counts, so the case leaves them to their default.
        input.fleet.cluster = Some(input.fleet.namespace.clone());
    }
    if !vote.enforcement.is_mandatory() {
        link += ", enforcement: mandatory";
    }
    let chain = match link.is_empty() {
        true => String::new(),
        false => format!("chain: [{{policy: self{link}}}]\n"),
    };

    let (preface, answer) = if vote.fault {
        let note = "# The policy failed here. Change `expect` to what it should answer.\n";
        (note, &Answer::default())
    } else if vote.is_standard() {
        ("policy: builtin:standard\n", &vote.answer)
    } else {
        ("", &vote.answer)
    };
    format!("{preface}{chain}{}", write::case(name, &input, answer))
}

/// Where the recorded policy did not run, its settings are taken from `namesake`.
fn again(
    decision: &Decision,
    policy: &Policy,
    namesake: Option<&Vote>,
    read: ReadPlan,
) -> Replayed {
    let mut votes = decision.votes.clone();
    votes.retain(|vote| !vote.is_standard());
    let place = votes.iter().position(|vote| is_named(vote, &policy.name));
    let mut policy = policy.clone();
    let old = place.map(|place| votes.remove(place));
    if let Some(old) = old.as_ref().filter(|old| ran(old)).or(namesake)
        && policy.config.settings.is_null()
    {
        policy.config.settings = old.settings.clone();
    }
    policy.config.in_platform |= old.iter().chain(namesake).any(|vote| vote.platform);
    let mut input = decision.input.clone();
    let place = place.or_else(|| platform_place(&policy, &votes, &input));
    let is_chosen = policy.config.chooses(&input.object) == Some(true);
    let mut alone = Policies::new([policy]);
    let has_plan = input.plan.as_ref().is_some_and(|it| it.counts.is_some());
    if is_chosen && has_plan && alone.needs() != Needs::Summary {
        match read(&input) {
            Ok(stored) => restore(stored, &mut alone, &mut input),
            Err(why) => return unjudged(decision, why),
        }
    }
    let new = alone.ask(&mut input).pop();
    let place = new.map(|new| {
        let place = place.unwrap_or(votes.len());
        votes.insert(place, new);
        place
    });

    let ruling = lifecycle::consult(&mut Again(votes), &mut input);
    let new = place.map(|place| &ruling.votes[place]);
    let answer = ruling.chosen.answer;
    let gist = |it: &Answer| {
        let run = (it.run.clone(), it.mode, it.r#type, it.slot.clone());
        (it.action, it.after, run)
    };
    // A policy that was still loading gave no answer that could be compared.
    let was_loading =
        (old.as_ref()).is_some_and(|old| !ran(old) && old.answer.action == Action::Wait);
    let changed = !was_loading && gist(&answer) != gist(&decision.answer);
    let is_news = |new: &&Vote| {
        let known = old.iter().map(|old| &old.answer).chain([&answer]);
        new.answer.action != Action::Pass && known.map(gist).all(|it| it != gist(&new.answer))
    };
    Replayed {
        asked: new.is_some(),
        overruled: new.filter(is_news).map(|vote| vote.answer.clone()),
        cut: new.is_some() && is_cut(&input),
        unread: None,
        policy: ruling.chosen.policy,
        // Keep the recorded verdict for an unchanged answer: the guard also used facts that
        // policies are not given.
        guard: if changed {
            lifecycle::judge(&answer, &input)
        } else {
            decision.guard.clone()
        },
        answer,
        changed,
        fault: (new.filter(|vote| vote.fault)).and_then(|vote| vote.answer.reason.clone()),
    }
}

fn restore(stored: StoredPlan, policies: &mut Policies, input: &mut Input) {
    let StoredPlan { summary, details } = stored;
    if let Some(plan) = &mut input.plan {
        (plan.changes, plan.moves) = (summary.changes, summary.moves);
        plan.truncated = summary.truncated;
    }
    policies.set_details(details::of_head(input, details));
}

/// The decision as it was recorded.
fn unjudged(decision: &Decision, why: String) -> Replayed {
    Replayed {
        policy: decision.policy.clone(),
        answer: decision.answer.clone(),
        guard: decision.guard.clone(),
        changed: false,
        fault: None,
        asked: true,
        overruled: None,
        cut: false,
        unread: Some(why),
    }
}

/// A policy with a selector is the platform's. Those are asked first, by name.
fn platform_place(policy: &Policy, votes: &[Vote], input: &Input) -> Option<usize> {
    let tenants = named(&input.object.annotations);
    let is_later = |vote: &Vote| {
        let name = vote.policy.rsplit('/').next().unwrap_or_default();
        tenants.contains(&vote.policy.as_str()) || name > policy.name.as_str()
    };
    (votes.iter().position(is_later)).filter(|_| policy.config.is_platform())
}

fn is_cut(input: &Input) -> bool {
    input.plan.as_ref().is_some_and(|plan| {
        let total = plan.counts.as_ref().map_or(0, |counts| counts.total());
        plan.truncated && (plan.changes.len() as u64) < total.min(MAX_CHANGES as u64)
    })
}

/// Only the vote of a policy whose code was run has its digest and settings.
fn ran(vote: &Vote) -> bool {
    vote.digest.is_some()
}

/// Status shows a platform policy with its namespace before its name.
fn is_named(vote: &Vote, name: &str) -> bool {
    vote.policy == name || (vote.policy.rsplit_once('/')).is_some_and(|(_, last)| last == name)
}

impl PolicyChain for Again {
    fn ask(&mut self, _: &mut Input) -> Vec<Vote> {
        std::mem::take(&mut self.0)
    }
}

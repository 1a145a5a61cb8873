//! Which people's Approvals count for a plan.

use runwarden_sdk::{Approval, Plan, Verdict};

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
    /// Whether it counts in spite of any doubt, and whichever digest it names.
    pub is_upheld: bool,
}

impl ObservedApproval {
    /// Keeps a rejection that has counted for this run counting. Otherwise a doubt that arose later,
    /// or a plan that was read again, would let the run through.
    pub fn uphold(&mut self, run: &str, rejected_by: &[String]) {
        let user = printable(&self.approval.user, LONGEST_NAME);
        self.is_upheld = self.approval.verdict == Verdict::Reject
            && self.run == run
            && rejected_by.contains(&user);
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
    let why = (found.doubt.as_deref()).or(is_for_another.then_some("it is for another plan"));
    why.filter(|_| !found.is_upheld)
}

pub(super) fn names(plan: &Plan, verdict: Verdict) -> Vec<String> {
    let theirs = plan.approvals.iter().filter(|it| it.verdict == verdict);
    theirs.map(|it| printable(&it.user, LONGEST_NAME)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(user: &str, verdict: Verdict) -> ObservedApproval {
        ObservedApproval {
            run: "run".into(),
            plan_digest: "digest".into(),
            approval: Approval::new(user, Vec::new(), verdict),
            ..ObservedApproval::default()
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
}

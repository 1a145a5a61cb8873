//! `require-approvals`: makes a plan wait until enough people have approved it by name.

use std::collections::BTreeSet;

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Approval, Change, ChangeDetail, Move, Plan, Verdict};
use serde::Deserialize;

use crate::Standard;
use crate::plans::{all_changes, name_some};
use crate::settings::{Patterns, Word, require};

/// Only a fallback: the object is also requeued when someone approves.
const A_WHILE: Duration = minutes(1);

/// Waits for `count` different people. It never approves, so every other policy still has its say.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RequireApprovals {
    /// How many people must approve.
    count: usize,
    /// Only members of one of these groups count. The default is anyone who may approve.
    groups: Option<Vec<String>>,
    /// Only a plan with one of these actions needs them. The default is any.
    actions: Option<Vec<Word<ChangeAction>>>,
    /// Only a plan that changes one of these resources needs them. The default is any.
    resources: Option<Patterns>,
}

impl Policy for RequireApprovals {
    fn validate(&self) -> Result<(), String> {
        require(self.count > 0, "`count` is 1 at least")?;
        require(
            !self.groups.as_ref().is_some_and(Vec::is_empty),
            "with an empty `groups` nobody counts; list some, or leave it out",
        )?;
        require(
            !self.actions.as_ref().is_some_and(Vec::is_empty)
                && !self.resources.as_ref().is_some_and(Patterns::is_empty),
            "with an empty `actions` or `resources` no plan needs approvals; list some, or leave it out",
        )
    }

    fn review(&self, input: &Input) -> Review {
        let Some(plan) = input.plan.as_ref().filter(|it| self.covers(input, it)) else {
            return Review::pass();
        };
        let counted = plan.approvals.iter().filter(|it| self.counts(it));
        let people = BTreeSet::from_iter(counted.map(|it| it.user.as_str()));
        if people.len() >= self.count {
            return Review::pass();
        }
        // Too few approvals must not keep a plan alive that blocks the object's deletion.
        if input.object.is_deleting() {
            let mut unapproved = input.clone();
            (unapproved.plan.iter_mut()).for_each(|plan| plan.approved = false);
            let usual = (Standard {}).review(&unapproved);
            if usual.action == Action::Discard {
                return usual;
            }
        }
        match plan.rejection() {
            Some(_) => (Standard {}).review(input),
            None => Review::wait(A_WHILE).because(self.lack(plan, &people)),
        }
    }
}

impl RequireApprovals {
    fn counts(&self, approval: &Approval) -> bool {
        let is_member = |groups: &Vec<String>| approval.groups.iter().any(|it| groups.contains(it));
        approval.verdict == Verdict::Approve && self.groups.as_ref().is_none_or(is_member)
    }

    /// A plan that cannot be seen whole may hold any change.
    fn covers(&self, input: &Input, plan: &Plan) -> bool {
        let is_chosen = |names: &[&str]| {
            let matches = |it: &Patterns| names.iter().any(|name| it.may_match(name));
            self.resources.as_ref().is_none_or(matches)
        };
        let covers_change = |change: &Change| {
            let before = plan.moved_from(&change.address).unwrap_or(&change.address);
            self.lists(change) && is_chosen(&[&change.r#type, &change.address, before])
        };
        let covers_move = |it: &Move| is_chosen(&[&it.r#type, &it.from, &it.to]);
        self.actions.is_none() && (self.resources.is_none() || plan.moves.iter().any(covers_move))
            || all_changes(input).map_or(true, |changes| changes.iter().any(covers_change))
    }

    /// A replacement deletes and creates, so it counts as each.
    fn lists(&self, change: &Change) -> bool {
        use ChangeAction::{Create, Delete, Import, Replace};
        self.actions.as_ref().is_none_or(|actions| {
            let has = |action| actions.contains(&Word(action));
            has(change.action)
                || change.action == Replace && (has(Delete) || has(Create))
                || change.detail == Some(ChangeDetail::ImportFirst) && has(Import)
        })
    }

    fn lack(&self, plan: &Plan, people: &BTreeSet<&str>) -> String {
        let (has, needs) = (people.len(), self.count);
        let plural = if needs == 1 { "" } else { "s" };
        let mut why = format!("it has {has} of the {needs} named approval{plural} that it needs");
        why.extend((self.groups.iter()).map(|groups| format!(" from {}", groups.join(" or "))));
        let outsiders = plan.approvals.iter().filter(|it| !self.counts(it));
        let outsiders = name_some(outsiders, |it| it.user.clone());
        why.extend(outsiders.map(|names| format!("; not a member: {names}")));
        if plan.approved && plan.approvals.is_empty() {
            why += "; the annotation names nobody, and does not count";
        }
        why
    }
}

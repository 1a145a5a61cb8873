//! `approve-harmless`: approves plans that delete and replace nothing, and holds the rest.

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Change, ChangeDetail, Move, Plan};
use serde::Deserialize;

use crate::Standard;
use crate::plans::{all_changes, name_changes, name_some};
use crate::settings::{Patterns, Word, require};

/// Approves a plan that is harmless and shows all its changes. Any other plan needs a person's
/// approval.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ApproveHarmless {
    /// The actions that count as harmless on any resource.
    actions: Vec<Word<ChangeAction>>,
    /// Resources on which every action counts as harmless.
    disposable: Patterns,
    /// Resources on which no action counts as harmless.
    sensitive: Patterns,
    /// How many resources may change.
    max_changes: Option<usize>,
    /// Only runs that these actors started are reviewed.
    started_by: Vec<Word<Actor>>,
}

impl Default for ApproveHarmless {
    fn default() -> Self {
        use ChangeAction::{Create, Import, Update};
        Self {
            actions: [Create, Update, Import].map(Word).into(),
            disposable: Patterns::default(),
            sensitive: Patterns::default(),
            max_changes: None,
            started_by: [Actor::Operator, Actor::Backend].map(Word).into(),
        }
    }
}

impl Policy for ApproveHarmless {
    fn validate(&self) -> Result<(), String> {
        require(
            !self.started_by.is_empty(),
            "with an empty `startedBy` no run is judged; list operator, backend or person",
        )
    }

    fn review(&self, input: &Input) -> Review {
        let (Some(run), Some(plan)) = (&input.runs.head, &input.plan) else {
            return Review::pass();
        };
        // During deletion, `deletionPolicy` decides what may be destroyed.
        let ours_to_judge =
            self.started_by.contains(&Word(run.started_by)) && !input.object.is_deleting();
        if plan.approved || plan.rejection().is_some() || !ours_to_judge {
            return Review::pass();
        }
        match self.harm(input, plan) {
            Some(harm) => Review::hold(format!("{harm}, so a person must approve it")),
            // An `approve` here could win a tie against another policy's `replan`.
            None if (Standard {}).review(input).action == Action::Approve => Review::pass(),
            None => Review::approve().because("the plan is harmless"),
        }
    }
}

impl ApproveHarmless {
    fn harm(&self, input: &Input, plan: &Plan) -> Option<String> {
        let changes = match all_changes(input) {
            Ok(changes) => changes,
            Err(unseen) => return Some(unseen.to_owned()),
        };
        let harmful = changes.iter().filter(|change| !self.allows(change, plan));
        if let Some(harmful) = name_changes(harmful) {
            return Some(format!("it would {harmful}"));
        }
        let sensitive = plan.moves.iter().filter(|moved| {
            [&moved.r#type, &moved.from, &moved.to]
                .iter()
                .any(|name| self.sensitive.may_match(name))
        });
        if let Some(moved) = name_some(sensitive, |moved: &Move| moved.from.clone()) {
            return Some(format!("it would move {moved}"));
        }
        let most = self.max_changes.filter(|&most| changes.len() > most)?;
        Some(format!("it would change more than {most} resources"))
    }

    fn allows(&self, change: &Change, plan: &Plan) -> bool {
        let listed = |action| self.actions.contains(&Word(action));
        let imports = change.detail == Some(ChangeDetail::ImportFirst);
        // A resource does not become disposable by moving to an address that is.
        let disposable = || {
            self.disposable.matches(&change.r#type)
                || self.disposable.matches(&change.address)
                    && (plan.moved_from(&change.address))
                        .is_none_or(|from| self.disposable.matches(from))
        };
        !(self.sensitive.matches(&change.r#type) || self.sensitive.may_match(&change.address))
            && (listed(change.action) && (!imports || listed(ChangeAction::Import)) || disposable())
    }
}

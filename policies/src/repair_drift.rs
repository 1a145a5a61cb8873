//! `repair-drift`: repairs the drift that its rules cover, and reports the rest.

use runwarden_sdk::Change;
use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::plans::{all_changes, name_changes};
use crate::settings::{Patterns, Word, require};
use crate::standard::start_unasked;

/// Reviews the plans that drift checks make. With no rules, it only reports drift.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RepairDrift {
    /// A plan is applied if these rules cover every change in it.
    repair: Vec<Rule>,
    /// What happens to a plan that the rules do not cover.
    otherwise: Otherwise,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    resources: Patterns,
    #[serde(default = "only_updates")]
    actions: Vec<Word<ChangeAction>>,
    /// The attributes that an update or a replacement may touch. By default, any.
    attributes: Option<Patterns>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Otherwise {
    /// Discard the plan. Status still reports the drift.
    #[default]
    Report,
    /// Wait for a person to approve or discard the plan.
    Ask,
}

impl Policy for RepairDrift {
    fn validate(&self) -> Result<(), String> {
        self.repair.iter().zip(1..).try_for_each(|(rule, number)| {
            let no_attributes = rule.attributes.as_ref().is_some_and(Patterns::is_empty);
            require(
                !(rule.resources.is_empty() || rule.actions.is_empty() || no_attributes),
                format!("rule {number} of `repair` has an empty list, so it covers nothing"),
            )
        })
    }

    fn start(&self, input: &Input) -> Start {
        // A Workspace's drift is already known, so a plan that can only be discarded adds nothing.
        let may_apply = !self.repair.is_empty() || self.otherwise == Otherwise::Ask;
        if input.inputs.trigger == Some(Trigger::Drift) && may_apply {
            start_unasked(input, "to plan the repair of any drift")
        } else {
            Start::pass()
        }
    }

    fn review(&self, input: &Input) -> Review {
        let for_drift = (input.runs.head.iter()).any(|run| run.trigger == Some(Trigger::Drift));
        let is_judged = (input.plan.iter()).any(|it| it.approved || it.rejection().is_some());
        if !for_drift || is_judged || input.object.is_deleting() {
            return Review::pass();
        }
        match (self.objection(input), self.otherwise) {
            (None, _) => Review::approve().because("the rules cover all of the drift"),
            (Some(why), Otherwise::Report) => Review::discard().because(why),
            (Some(why), Otherwise::Ask) => Review::wait(minutes(1)).because(why),
        }
    }
}

impl RepairDrift {
    fn objection(&self, input: &Input) -> Option<String> {
        let uncovered = |change: &&Change| !self.repair.iter().any(|rule| rule.covers(change));
        match all_changes(input) {
            Err(unseen) => Some(unseen.to_owned()),
            Ok(_) if self.repair.is_empty() => Some("no drift is repaired unasked".to_owned()),
            Ok(changes) => name_changes(changes.iter().filter(uncovered))
                .map(|changes| format!("no rule lets a repair {changes}")),
        }
    }
}

impl Rule {
    fn covers(&self, change: &Change) -> bool {
        let edits = matches!(change.action, ChangeAction::Update | ChangeAction::Replace);
        let attributes_fit = match (&self.attributes, change.attributes.as_deref()) {
            (Some(_), None | Some([])) => !edits,
            (Some(allowed), Some(paths)) => paths.iter().all(|path| allowed.matches(path)),
            (None, _) => true,
        };
        attributes_fit
            && self.resources.selects(change)
            && self.actions.contains(&Word(change.action))
    }
}

fn only_updates() -> Vec<Word<ChangeAction>> {
    vec![Word(ChangeAction::Update)]
}

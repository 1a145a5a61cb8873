//! Makes the summary of a plan that policies review, the same way for every engine.

use runwarden_sdk::{Change, ChangeAction, Counts, Move, Plan};

use super::digest;
use super::errors::printable;

/// How many resources a summary lists. The counts always cover the whole plan.
pub const MAX_CHANGES: usize = 10_000;

/// How many attribute paths a resource lists. If it has more, its paths are reported as unknown.
pub(super) const MAX_ATTRIBUTES: usize = 64;

const MAX_WARNINGS: usize = 20;
const LONGEST_WARNING: usize = 400;
const MORE_WARNINGS: &str = "There are more warnings than are listed here.";

/// Summarises a plan from one entry for each resource that it changes.
pub fn summarize(changes: Vec<Change>) -> Plan {
    summarize_with_moves(changes, Vec::new())
}

/// The digest that policies see and people approve. Two runs can make the same plan, and an approval
/// of one must not apply to the other.
pub fn reviewed_digest(object_uid: &str, run: &str, summary: &Plan) -> String {
    format!("sha256:{}", digest([object_uid, run, &summary.digest]))
}

/// Adds warnings, up to the limit. They must already be redacted.
pub fn add_warnings(plan: &mut Plan, warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    for warning in warnings {
        let warning = printable(warning.as_ref(), LONGEST_WARNING);
        if warning.is_empty() || plan.warnings.contains(&warning) {
            continue;
        }
        if plan.warnings.len() >= MAX_WARNINGS {
            plan.warnings.truncate(MAX_WARNINGS - 1);
            return plan.warnings.push(MORE_WARNINGS.to_owned());
        }
        plan.warnings.push(warning);
    }
}

pub(super) fn summarize_with_moves(mut changes: Vec<Change>, mut moves: Vec<Move>) -> Plan {
    // An unknown action is as dangerous as a deletion, so truncation must not drop it.
    let rank = |change: &Change| (change.action != ChangeAction::Unknown, change.action);
    changes.sort_by(|a, b| (rank(a), &a.address).cmp(&(rank(b), &b.address)));

    for change in &mut changes {
        change
            .attributes
            .take_if(|paths| paths.len() > MAX_ATTRIBUTES);
    }

    let mut plan = Plan::default();
    plan.digest = digest(
        changes
            .iter()
            .flat_map(|change| [change.action.as_str(), &change.address]),
    );
    plan.counts = Some(Counts::of(&changes, &moves));
    plan.truncated = changes.len().max(moves.len()) > MAX_CHANGES;
    changes.truncate(MAX_CHANGES);
    moves.truncate(MAX_CHANGES);
    (plan.changes, plan.moves) = (changes, moves);
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_plan_keeps_its_deletions_and_its_full_counts() {
        let mut changes: Vec<_> = (0..MAX_CHANGES)
            .map(|n| Change::new(ChangeAction::Create, format!("a.n{n}"), "a"))
            .collect();
        changes.push(Change::new(ChangeAction::Delete, "z.db", "z"));
        changes.push(Change::new(ChangeAction::Unknown, "z.odd", "z"));

        let plan = summarize(changes);

        assert!(plan.truncated);
        assert_eq!(plan.changes.len(), MAX_CHANGES);
        assert_eq!(
            [&plan.changes[0].address, &plan.changes[1].address],
            ["z.odd", "z.db"]
        );
        assert_eq!(plan.counts.unwrap().total(), MAX_CHANGES as u64 + 2);
    }

    #[test]
    fn warnings_are_few_short_and_printable_and_say_when_some_are_left_out() {
        let mut plan = Plan::default();
        add_warnings(&mut plan, ["a\n\x1b[2Jb", "a b", "", &"x".repeat(9000)]);
        assert_eq!(plan.warnings[0], "a b");
        assert_eq!(plan.warnings[1].chars().count(), LONGEST_WARNING + 1);

        add_warnings(&mut plan, (0..100).map(|n| n.to_string()));
        assert_eq!(plan.warnings.len(), MAX_WARNINGS);
        assert_eq!(plan.warnings[MAX_WARNINGS - 1], MORE_WARNINGS);
    }
}

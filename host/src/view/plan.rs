//! A plan's summary: how many resources each action affects, and which.

use runwarden_sdk::{Change, ChangeAction, ChangeDetail, Counts, Move, Plan};

use super::text::count;

/// The start of a plan's list of changes and moves.
pub struct Excerpt<'a> {
    /// The changes that fit.
    pub changes: &'a [Change],
    /// The moves that fit after them.
    pub moves: &'a [Move],
    /// How many more the plan has.
    pub omitted: u64,
}

impl<'a> Excerpt<'a> {
    /// At most `limit` of the plan's changes and moves.
    pub fn of(plan: &'a Plan, limit: usize) -> Self {
        let changes = &plan.changes[..plan.changes.len().min(limit)];
        let moves = &plan.moves[..plan.moves.len().min(limit - changes.len())];
        let total = (plan.counts.as_ref()).map_or(0, |counts| counts.total() + counts.r#move);
        Self {
            changes,
            moves,
            omitted: total.saturating_sub((changes.len() + moves.len()) as u64),
        }
    }
}

/// A phrase such as `2 to create` for each action that occurs, the riskiest first. Moves have no action.
pub fn totals(counts: &Counts) -> Vec<(Option<ChangeAction>, String)> {
    use ChangeAction::{Create, Delete, Forget, Import, Replace, Unknown, Update};
    let (invoke, moved) = (counts.invoke, counts.r#move);
    let unknown = counts.unknown.saturating_sub(invoke);
    let of = |number, action| (number, Some(action), format!("{number} to {action}"));
    let all = [
        (
            invoke,
            Some(Unknown),
            count(invoke, "action") + " to invoke",
        ),
        (unknown, Some(Unknown), count(unknown, "unknown action")),
        of(counts.delete, Delete),
        of(counts.replace, Replace),
        of(counts.forget, Forget),
        of(counts.update, Update),
        of(counts.create, Create),
        of(counts.import + counts.import_first, Import),
        (moved, None, format!("{moved} to move")),
    ];
    let occurring = all.into_iter().filter(|(number, ..)| *number > 0);
    occurring.map(|(_, action, text)| (action, text)).collect()
}

/// The verb for a change, and the resource that the verb applies to.
pub fn describe(change: &Change) -> (&'static str, String) {
    let (action, address) = (change.action.as_str(), change.address.clone());
    match change.detail {
        Some(ChangeDetail::ImportFirst) => (action, address + " (imported first)"),
        Some(detail) => (detail.as_str(), address),
        None => (action, address),
    }
}

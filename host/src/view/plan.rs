//! A plan's summary: how many resources each action affects, and which.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::{Attribute, Change, ChangeAction, ChangeDetail, Counts, Move, Plan};
use serde_json::Value;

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

/// The totals in a line, such as `1 to delete, 2 to create`.
pub fn in_a_line(plan: &Plan) -> String {
    match plan.counts.as_ref().map(totals) {
        None => "the operator could not read this plan".to_owned(),
        Some(totals) if totals.is_empty() => "no resource changes".to_owned(),
        Some(totals) => Vec::from_iter(totals.into_iter().map(|(_, text)| text)).join(", "),
    }
}

/// Terraform's sign for an action.
pub fn sign(action: ChangeAction) -> &'static str {
    match action {
        ChangeAction::Create => "+",
        ChangeAction::Update => "~",
        ChangeAction::Replace => "-/+",
        ChangeAction::Delete => "-",
        ChangeAction::Forget => ".",
        ChangeAction::Import => "<=",
        _ => "?",
    }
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

/// Each attribute that a change alters or whose value is hidden, by its path, before and after.
pub fn differences(change: &Change) -> Vec<(String, [Option<String>; 2])> {
    let [before, after] = [change.before(""), change.after("")].map(|side| {
        let mut leaves = BTreeMap::new();
        flatten(String::new(), side, &mut leaves);
        leaves
    });
    let paths = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let sides = |path: &String| {
        (
            path.clone(),
            [&before, &after].map(|it| it.get(path).cloned()),
        )
    };
    let may_differ =
        |(_, [was, is]): &(_, [Option<String>; 2])| was != is || is.as_deref() == Some(SENSITIVE);
    paths.into_iter().map(sides).filter(may_differ).collect()
}

const SENSITIVE: &str = "(sensitive value)";

fn flatten(path: String, attribute: Attribute, leaves: &mut BTreeMap<String, String>) {
    let below = |key: &str| format!("{path}{}{key}", if path.is_empty() { "" } else { "." });
    let text = match attribute {
        Attribute::Absent => return,
        Attribute::Unknown => "(known after apply)".to_owned(),
        Attribute::Sensitive => SENSITIVE.to_owned(),
        Attribute::Known(Value::Object(fields)) if !fields.is_empty() => {
            return (fields.into_iter())
                .for_each(|(key, it)| flatten(below(&key), it.into(), leaves));
        }
        Attribute::Known(Value::Array(items)) if !items.is_empty() => {
            let items = items.into_iter().enumerate();
            return items
                .for_each(|(index, it)| flatten(below(&index.to_string()), it.into(), leaves));
        }
        Attribute::Known(value) => value.to_string(),
    };
    leaves.insert(path, text);
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::Values;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_may_differ_is_listed_and_hidden_values_say_so() {
        let mut change = Change::new(ChangeAction::Update, "a.b", "a");
        let secret = json!({"$sensitive": true});
        let before = json!({"same": 1, "tags": {"a": "x"}, "key": secret, "id": "1"});
        let after =
            json!({"same": 1, "tags": {"b": ["y"]}, "key": secret, "id": {"$unknown": true}});
        (change.before, change.after) = (Some(Values::new(&before)), Some(Values::new(&after)));

        let listed = json!(differences(&change));

        let expected = json!([
            ["id", ["\"1\"", "(known after apply)"]],
            ["key", [SENSITIVE, SENSITIVE]],
            ["tags.a", ["\"x\"", null]],
            ["tags.b.0", [null, "\"y\""]],
        ]);
        assert_eq!(listed, expected);
    }
}

//! Makes the summary of a plan that policies review, the same way for every engine.

use runwarden_sdk::{Change, ChangeAction, Counts, Plan};

use super::digest;

/// How many resources a summary lists. The counts always cover the whole plan.
pub const MAX_CHANGES: usize = 10_000;

/// How many attribute paths a resource lists. With more, they are given as unknown.
const MAX_ATTRIBUTES: usize = 64;

/// Summarises a plan from one entry for each resource that it changes.
pub fn summarize(mut changes: Vec<Change>) -> Plan {
    // An action that we do not know is as dangerous as a deletion, and must not be cut off.
    let rank = |change: &Change| (change.action != ChangeAction::Unknown, change.action);
    changes.sort_by(|a, b| (rank(a), &a.address).cmp(&(rank(b), &b.address)));

    let mut counts = Counts::default();
    for change in &mut changes {
        counts.add(change.action);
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
    plan.counts = Some(counts);
    plan.truncated = changes.len() > MAX_CHANGES;
    changes.truncate(MAX_CHANGES);
    plan.changes = changes;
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
}

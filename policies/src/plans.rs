//! Checks that a plan shows all its changes, and names them in a reason.

use runwarden_sdk::{Change, ChangeAction, ChangeDetail, Finding, Input, Operation, Plan, Review};

use crate::standard::doubt;

/// How many things a reason names before it counts the rest.
const NAMED: usize = 3;

/// Everything that the plan would change, or why the list may be incomplete.
pub fn all_changes(input: &Input) -> Result<&[Change], &'static str> {
    let unreadable = "the plan cannot be read";
    let plan = input.plan.as_ref().ok_or(unreadable)?;
    let counts = plan.counts.as_ref().ok_or(unreadable)?;
    let unknown = |change: &Change| change.action == ChangeAction::Unknown;
    let invoked = |change: &Change| change.detail == Some(ChangeDetail::Invoke);
    if plan.truncated || counts.total() != plan.changes.len() as u64 {
        Err("the plan is too long to be seen whole")
    } else if plan.changes.iter().any(invoked) {
        Err("the plan invokes a Terraform action, which can do anything")
    } else if counts.unknown > 0 || plan.changes.iter().any(unknown) {
        Err("the plan has an action that this policy does not know")
    } else {
        doubt(input).map_or(Ok(&plan.changes), Err)
    }
}

/// The plan under review, unless it only destroys or refreshes. A rule about what may be built
/// must not stand in the way of removing it.
pub fn applied_plan(input: &Input) -> Option<&Plan> {
    let operation = input.runs.head.as_ref().map(|run| run.operation);
    let builds = !matches!(operation, Some(Operation::Destroy | Operation::Refresh));
    input.plan.as_ref().filter(|_| builds)
}

/// Holds the plan for these findings, or passes if there are none.
pub fn hold_for(findings: impl Iterator<Item = Finding>) -> Review {
    let findings = Vec::from_iter(findings);
    let name = |finding: &Finding| match &finding.address {
        Some(address) => format!("{address}: {}", finding.message),
        None => finding.message.clone(),
    };
    match name_some(findings.iter(), name) {
        Some(reason) => Review::hold(reason).with_findings(findings),
        None => Review::pass(),
    }
}

/// `delete a.b, replace c.d and 4 more`, or `None` when there are no changes.
pub fn name_changes<'a>(changes: impl Iterator<Item = &'a Change>) -> Option<String> {
    name_some(changes, |change| {
        format!("{} {}", change.action, change.address)
    })
}

/// The first few items, and how many more there are.
pub fn name_some<T>(mut items: impl Iterator<Item = T>, name: fn(T) -> String) -> Option<String> {
    let named: Vec<_> = items.by_ref().take(NAMED).map(name).collect();
    match items.count() {
        _ if named.is_empty() => None,
        0 => Some(named.join(", ")),
        more => Some(format!("{} and {more} more", named.join(", "))),
    }
}

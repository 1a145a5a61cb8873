//! Says when a Module's plan needs a person.
//!
//! The module becomes the workspace's whole configuration. So a plan removes whatever else the state
//! holds, as when the workspace is mistyped or `spec.name` is changed.

use runwarden_sdk::{ChangeAction, Phase, Plan};

use super::status::was_applied;
use crate::api::module::Module;
use crate::cluster::Handle;
use crate::lifecycle::Observation;
use crate::lifecycle::errors::printable;

/// Marks the waiting plan if it removes what is not the module's, or may.
pub fn mark(handle: &Handle<Module>, seen: &mut Observation) {
    let head = seen.head.as_ref().and_then(|id| seen.run(id));
    if head.is_none_or(|run| run.phase != Phase::AwaitingConfirmation) {
        return;
    }
    let label = &handle.object().spec.name;
    match &mut seen.plan {
        Some(plan) => plan.needs_person = removes_others(plan, label),
        None if was_applied(handle) || seen.state.resources == Some(0) => {}
        None => {
            let plan = seen.plan.insert(Plan::default());
            plan.truncated = true;
            plan.needs_person = Some(
                "the plan cannot be read, and the workspace may have resources that are not the module's".into(),
            );
        }
    }
}

fn removes_others(plan: &Plan, label: &str) -> Option<String> {
    let own = format!("module.{label}.");
    let mut others = (plan.changes.iter())
        .filter(|it| matches!(it.action, ChangeAction::Delete | ChangeAction::Forget))
        .filter(|it| !it.address.starts_with(&own));
    let first = printable(&others.next()?.address, 200);
    Some(match others.count() {
        0 => format!("it removes {first}, which is not in module.{label}"),
        more => format!("it removes {first} and {more} more that are not in module.{label}"),
    })
}

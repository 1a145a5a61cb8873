//! The status fields about runs that HashiCorp's operator has, with the values that it would give them.
//! It would start a run for a Module that it got back without them.

use crate::api::module::{Module, OutputStatus};
use crate::cluster::Handle;
use crate::hcp::runs::{self, Synced};

/// Completes `run`, and fills in `output`, `plan` and `destroyRunID`.
pub fn report_runs(handle: &mut Handle<Module>, synced: Option<&Synced>) {
    let stored = (handle.object().status.as_ref()).and_then(|it| it.lifecycle.run.clone());
    match &mut handle.status.lifecycle.run {
        // That operator's run stays until the lifecycle has taken it over.
        untracked @ None => *untracked = stored.filter(|run| run.phase.is_empty()),
        Some(shown) => match synced.and_then(|it| it.observed.run(&shown.id)) {
            Some(run) => {
                shown.status = Some(run.status.clone());
                (shown.configuration_version).clone_from(&run.configuration_version);
            }
            None => {
                let stored = stored.filter(|run| run.id == shown.id).unwrap_or_default();
                (shown.status, shown.configuration_version) =
                    (stored.status, stored.configuration_version);
            }
        },
    }
    if let Some(synced) = synced {
        runs::report(handle, &synced.observed);
        let published = synced
            .published
            .clone()
            .map(|run_id| OutputStatus { run_id });
        handle.status.output = published.or(handle.status.output.take());
    }
}

/// Whether the module has been applied, by this operator or by HashiCorp's.
pub fn was_applied(handle: &Handle<Module>) -> bool {
    handle.status.lifecycle.memory.applied.is_some() || handle.status.output.is_some()
}

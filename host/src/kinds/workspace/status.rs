//! The status fields about runs that HashiCorp's operator has, with the values that it would give them.

use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::runs::{self, Synced};

/// Fills in `runStatus`, `plan` and `destroyRunID`.
pub fn report_runs(handle: &mut Handle<Workspace>, synced: &Synced) {
    let observed = &synced.observed;
    runs::report(handle, observed);
    let tracked = handle.memory().tracked.as_ref();
    let is_destroying = handle.is_deleting() && tracked.is_some_and(|run| run.is_full_destroy());
    let tracked = tracked.and_then(|run| observed.run(&run.id));
    let current = (observed.snapshot.current_run.as_ref()).filter(|_| !is_destroying);
    if let Some(run) = (tracked.into_iter().chain(current)).max_by_key(|run| run.order()) {
        let shown = handle.status.run_status.get_or_insert_default();
        shown.id = Some(run.id.clone());
        shown.status = Some(run.status.clone());
        (shown.configuration_version).clone_from(&run.configuration_version);
        shown.output_run_id = synced.published.clone().or(shown.output_run_id.take());
    }
}

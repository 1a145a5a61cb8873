//! Makes a workspace's own settings match its spec. An update that has no effect is not repeated at once.

mod changes;

use self::changes::Changes;
pub use self::changes::Settings;
use super::placement::Placement;
use crate::api::workspace::{Workspace, WorkspaceSpec};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::client::Request;
use crate::hcp::resources::Snapshot;
use crate::hcp::runs::{LONGEST_DELAY, Observed, Retry, exact_version};
use crate::lifecycle::{Condition, Reason};

/// The last update that the server refused or ignored.
pub type Cache = Retry<Changes>;

/// The API's names of the settings that a sync would change, leaving the project and the pool aside.
pub fn differences(spec: &WorkspaceSpec, snapshot: &Snapshot) -> Vec<String> {
    let changes = Settings::new(spec, &Placement::default(), None).changes(snapshot);
    changes.names().into_iter().map(str::to_owned).collect()
}

/// Updates the workspace if it differs, and reads it again. Returns why it still differs, if it does.
pub async fn sync(
    handle: &mut Handle<Workspace>,
    retry: &mut Cache,
    placement_failures: &mut u32,
    observed: &mut Observed,
) -> Result<Option<Condition>, Error> {
    let (deleting, mut periods) = (handle.is_deleting(), observed.periods);
    let placement = match deleting {
        true => Ok(Placement::default()),
        false => Placement::resolve(handle, &observed.session, periods, placement_failures).await,
    };
    let unplaced = placement.as_ref().err().cloned();
    let (spec, placement) = (handle.object().spec.clone(), placement.unwrap_or_default());
    let held_version = handle.status.terraform_version.clone();
    let settings = Settings::new(&spec, &placement, held_version.as_deref());
    let differences = |snapshot: &Snapshot| match deleting {
        true => settings.for_deletion(snapshot),
        false => settings.changes(snapshot),
    };

    let changes = differences(&observed.snapshot);
    if retry.is_due(handle, &changes) && !changes.is_empty() {
        let outdated = handle.status.outdated_configuration_version.clone();
        // A workspace that is adopted without a repository keeps the code that it has.
        let had_source = spec.version_control.is_some() || handle.status.update_at.is_some();
        let moves_source = !deleting && had_source && settings.moves_source(&observed.snapshot);
        if moves_source {
            // This is stored first. After a crash, nothing else could tell the old code from the new.
            (handle.status.outdated_configuration_version)
                .clone_from(&observed.snapshot.configuration_version);
            handle.save().await?;
        }
        let refused = update(handle, observed, &changes).await?;
        if moves_source && settings.moves_source(&observed.snapshot) {
            handle.status.outdated_configuration_version = outdated;
        }
        let changes = differences(&observed.snapshot);
        if !changes.is_empty() {
            let names = changes.names().join(", ");
            let ignored = format!("The server accepts {names} and does not keep it.");
            let why = refused.unwrap_or(Condition::stalled(Reason::BackendRefused, ignored));
            periods.sync = periods.sync.min(LONGEST_DELAY);
            retry.failed(changes, why, periods);
        }
    }
    if let Some(why) = retry.requeue(handle) {
        return Ok(Some(why));
    }
    // The next sync reads both fields, so they are set only once the settings match.
    let attributes = &observed.snapshot.attributes;
    handle.status.update_at = attributes.updated_at.map(|at| at.as_second());
    handle.status.terraform_version = exact_version(attributes.terraform_version.as_deref());
    Ok(unplaced)
}

/// Returns why the update failed, if it did.
async fn update(
    handle: &Handle<Workspace>,
    observed: &mut Observed,
    changes: &Changes,
) -> Result<Option<Condition>, Error> {
    let request = Request::patch(&["workspaces", &observed.snapshot.id]).body(changes.body());
    let sent = observed.send(request.repeatable()).await;
    if sent.is_ok() {
        let message = format!("Updated {}.", changes.names().join(", "));
        handle
            .event(Severity::Normal, "WorkspaceUpdated", &message)
            .await;
    }
    observed.snapshot = observed.read_again().await?;
    Ok(sent.err().map(|error| error.condition()))
}

//! Keeps a workspace's own settings as its spec says, without ever writing in circles.

mod changes;

use std::time::{Duration, Instant};

use self::changes::Changes;
pub use self::changes::Settings;
use super::observe::Sight;
use super::{Workspaces, mirror, sync};
use crate::api::workspace::Workspace;
use crate::cluster::{Cause, Handle, Severity};
use crate::hcp::Error as Trouble;
use crate::hcp::client::Request;
use crate::hcp::poller::Freshness;
use crate::lifecycle::{Condition, Health, Reason};

/// The last update that did not take.
#[derive(Default)]
pub struct Notes(Option<Setback>);

struct Setback {
    changes: Changes,
    why: Condition,
    again_at: Instant,
}

/// Updates the workspace if it differs, and reads it again. Returns why it still differs, if it does.
pub async fn write(
    hcp: &Workspaces,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
    names: &mut sync::Notes,
    sight: &mut Sight,
) -> Result<Option<Condition>, Trouble> {
    let (spec, held) = (
        handle.object().spec.clone(),
        handle.status.terraform_version.clone(),
    );
    let placed = if handle.is_deleting() {
        Ok(sync::Placement::default())
    } else {
        sync::placement(&sight.watch.shared, handle, names).await
    };
    let (placement, unplaced) = match placed {
        Ok(placement) => (placement, None),
        Err(Trouble::Condition(why)) => (sync::Placement::default(), Some(why)),
        Err(trouble) => return Err(trouble),
    };
    let settings = Settings::new(&spec, &placement, held.as_deref());
    let deleting = handle.is_deleting();
    let differences = |sight: &Sight| {
        if deleting {
            settings.for_deletion(&sight.snapshot)
        } else {
            settings.changes(&sight.snapshot)
        }
    };

    let changes = differences(sight);
    notes.0.take_if(|setback| {
        setback.changes != changes
            || setback.again_at <= Instant::now()
            || handle.cause == Cause::Edited
    });
    if !changes.is_empty() && notes.0.is_none() {
        let outdated = handle.status.outdated_configuration_version.clone();
        // A workspace that is adopted without a repository is taken with the code that it has.
        let had_source = spec.version_control.is_some() || handle.status.update_at.is_some();
        let moves_source = !deleting && had_source && settings.moves_source(&sight.snapshot);
        if moves_source {
            // Stored first: after a crash, nothing else would tell the old code from the new.
            (handle.status.outdated_configuration_version)
                .clone_from(&sight.snapshot.configuration_version);
            handle.save().await?;
        }
        let refused = update(handle, sight, &changes).await?;
        if moves_source && settings.moves_source(&sight.snapshot) {
            handle.status.outdated_configuration_version = outdated;
        }
        let changes = differences(sight);
        notes.0 = (!changes.is_empty()).then(|| {
            let ignored = format!(
                "The server accepts {} and does not keep it.",
                changes.names().join(", ")
            );
            let why =
                refused.unwrap_or_else(|| Condition::stalled(Reason::BackendRefused, ignored));
            let pause = if why.health == Health::Stalled {
                hcp.options.workspace_sync_period.min(LONGEST_PAUSE)
            } else {
                hcp.sessions.options.poll_interval
            };
            Setback {
                changes,
                why,
                again_at: Instant::now() + pause,
            }
        });
    }
    if let Some(setback) = &notes.0 {
        handle.requeue_after(setback.again_at.saturating_duration_since(Instant::now()));
        return Ok(Some(setback.why.clone()));
    }
    let attributes = &sight.snapshot.attributes;
    handle.status.update_at = attributes.updated_at.map(|at| at.as_second());
    handle.status.terraform_version =
        mirror::exact_version(attributes.terraform_version.as_deref());
    Ok(unplaced)
}

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

async fn update(
    handle: &Handle<Workspace>,
    sight: &mut Sight,
    changes: &Changes,
) -> Result<Option<Condition>, Trouble> {
    let request = Request::patch(&["workspaces", &sight.snapshot.id]).body(changes.body());
    let sent = sight.watch.session.client.send(request.repeatable()).await;
    sight.watch.subscription.written();
    if sent.is_ok() {
        handle
            .event(
                Severity::Normal,
                "WorkspaceUpdated",
                &format!("Updated {}.", changes.names().join(", ")),
            )
            .await;
    }
    sight.snapshot = sight.watch.subscription.snapshot(Freshness::Fresh).await?;
    Ok(sent.err().map(|error| error.condition()))
}

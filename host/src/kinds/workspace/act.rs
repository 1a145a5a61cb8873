//! Carries out the lifecycle's effects. Every request here is sent once.

use jiff::Timestamp;
use runwarden_sdk::{Mode, Operation};
use serde_json::json;

use super::link::annotation;
use super::observe::{self, Notes, Sight};
use super::{runs, source};
use crate::api::workspace::annotations::RUN_TERRAFORM_VERSION;
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::Handle;
use crate::hcp::client::{Error, Request, link};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::Run;
use crate::lifecycle::{Effect, Failure, Health, Intent};

pub async fn act(
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: Option<&Sight>,
    effect: &Effect,
) -> Result<(), Failure> {
    let retaining = handle.object().spec.deletion_policy == DeletionPolicy::Retain;
    let sight = match (sight, effect) {
        (
            Some(sight),
            Effect::Release {
                leaves_resources: false,
            },
        ) if !retaining => return unchanged(sight).await,
        (_, Effect::Release { .. }) => return Ok(()),
        (Some(sight), _) => sight,
        (None, _) => return Err(Failure::Busy("the workspace has not been read".into())),
    };
    let workspace = sight.snapshot.id.as_str();
    // The server itself checks a run's actions and a safe-delete against the latest state.
    let request = match effect {
        Effect::Start(intent) => return start(handle, notes, sight, intent).await,
        Effect::Unlock { locks } => return unlock(sight, locks).await,
        Effect::Release { .. } => return Ok(()),
        Effect::Approve { run } => action(run, "apply"),
        Effect::Discard { run } => action(run, "discard"),
        // A run that is still in the queue cannot be cancelled, only discarded.
        Effect::Cancel { run }
            if sight
                .runs
                .iter()
                .any(|seen| seen.id == *run && seen.discardable) =>
        {
            action(run, "discard")
        }
        Effect::Cancel { run } => action(run, "cancel"),
        Effect::SafeDelete => Request::post(&["workspaces", workspace, "actions", "safe-delete"]),
        Effect::ForceDelete => force_delete(sight).await?,
    };
    match send(sight, request).await {
        Err(error) if *effect == Effect::SafeDelete => {
            safe_delete_failed(handle, notes, sight, &error).await?
        }
        sent => sent.map_err(|error| failure(&error, effect, sight))?,
    }
    if matches!(effect, Effect::SafeDelete | Effect::ForceDelete) {
        // Otherwise the next poll would spend a request to learn that it is gone.
        notes.watch = None;
    }
    Ok(())
}

async fn force_delete(sight: &Sight) -> Result<Request, Failure> {
    unchanged(sight).await?;
    Ok(Request::delete(&["workspaces", &sight.snapshot.id]))
}

/// Under `force`, a server without safe-delete is asked in the only way that it knows.
async fn safe_delete_failed(
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: &Sight,
    error: &Error,
) -> Result<(), Failure> {
    let forced = handle.object().spec.deletion_policy == DeletionPolicy::Force;
    if forced && matches!(error.status(), Some(404 | 405 | 501)) {
        let sent = send(sight, force_delete(sight).await?).await;
        return sent.map_err(|error| failure(&error, &Effect::ForceDelete, sight));
    }
    let failure = failure(error, &Effect::SafeDelete, sight);
    if error.status() == Some(409) && matches!(failure, Failure::Refused(_)) {
        notes.state.note_refusal();
    }
    Err(failure)
}

async fn start(
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: &Sight,
    intent: &Intent,
) -> Result<(), Failure> {
    // After an edit the workspace has just been read, and the new run only plans until it is approved.
    if !intent.want.plan_only && sight.freshness == Freshness::Polled {
        unchanged(sight).await?;
    }
    let mut attributes = json!({
        "message": runs::message(intent),
        "is-destroy": intent.want.operation == Operation::Destroy,
        "refresh-only": intent.want.operation == Operation::Refresh,
        "refresh": intent.mode != Some(Mode::NoRefresh),
        "plan-only": intent.want.plan_only,
        "auto-apply": false,
    });
    if let Some(version) =
        annotation(handle, RUN_TERRAFORM_VERSION).filter(|_| intent.want.plan_only)
    {
        attributes["terraform-version"] = version.into();
    }
    let mut relationships = json!({"workspace": link("workspaces", &sight.snapshot.id)});
    match source::version(&sight.watch.session.client, handle).await {
        Ok(Some(id)) => {
            relationships["configuration-version"] = link("configuration-versions", &id)
        }
        Ok(None) => {}
        Err(why) if why.health == Health::Stalled => return Err(Failure::Refused(why.message)),
        Err(why) => return Err(Failure::Busy(why.message)),
    }
    let body =
        json!({"data": {"type": "runs", "attributes": attributes, "relationships": relationships}});
    let deadline = i64::try_from(intent.deadline.unix())
        .ok()
        .and_then(|second| Timestamp::from_second(second).ok());
    let request = Request::post(&["runs"])
        .body(body)
        .before(deadline.unwrap_or_default());
    match Run::fetch(&sight.watch.session.client, request).await {
        // The reply is a fresh reading of all that this write changed.
        Ok(run) => {
            notes.runs.created = Some(run.id.clone());
            sight.watch.subscription.follow(run);
            Ok(())
        }
        Err(error) => {
            sight.watch.subscription.written();
            Err(failure(&error, &Effect::Start(intent.clone()), sight))
        }
    }
}

/// The API cannot name the lock to release, so it is checked at the last moment.
async fn unlock(sight: &Sight, locks: &[String]) -> Result<(), Failure> {
    let latest = sight
        .watch
        .subscription
        .snapshot(Freshness::Fresh)
        .await
        .map_err(|error| Failure::Busy(error.to_string()))?;
    if !observe::lock(&latest, latest.current_run.as_slice())
        .is_some_and(|lock| locks.contains(&lock.id))
    {
        return Err(Failure::Busy("the lock has changed".into()));
    }
    let request = |verb| Request::post(&["workspaces", &latest.id, "actions", verb]);
    let unlocked = match send(sight, request("unlock")).await {
        Err(error) if is_held_by_another(&error, locks) => {
            send(sight, request("force-unlock")).await
        }
        unlocked => unlocked,
    };
    unlocked.map_err(|error| {
        failure(
            &error,
            &Effect::Unlock {
                locks: locks.to_vec(),
            },
            sight,
        )
    })
}

/// A run that has taken the lock since it was checked must keep it.
fn is_held_by_another(error: &Error, locks: &[String]) -> bool {
    let named = |id: &String| error.mentions(&id.to_lowercase());
    let by_a_person = error.mentions("locked by user") || error.mentions("locked by team");
    by_a_person || error.mentions("locked by run") && locks.iter().any(named)
}

/// Fails if the decision was made from a poll that is no longer true of runs, state or lock.
async fn unchanged(sight: &Sight) -> Result<(), Failure> {
    let latest = sight.watch.subscription.snapshot(Freshness::Fresh).await;
    let (then, now) = (
        &sight.snapshot,
        latest.map_err(|error| Failure::Busy(error.to_string()))?,
    );
    if (&then.current_run, &then.state, &then.locked_by)
        != (&now.current_run, &now.state, &now.locked_by)
    {
        return Err(Failure::Busy(
            "the workspace has changed since it was last polled".into(),
        ));
    }
    Ok(())
}

fn action(run: &str, verb: &str) -> Request {
    Request::post(&["runs", run, "actions", verb]).body(json!({"comment": "By Runwarden"}))
}

async fn send(sight: &Sight, request: Request) -> Result<(), Error> {
    let sent = sight.watch.session.client.send(request).await;
    sight.watch.subscription.written();
    sent
}

fn failure(error: &Error, effect: &Effect, sight: &Sight) -> Failure {
    let deleting = matches!(effect, Effect::SafeDelete | Effect::ForceDelete);
    let passing = error.mentions("being processed") || error.mentions("locked");
    let has_safe_delete = sight
        .snapshot
        .attributes
        .permissions
        .can_force_delete
        .is_some();
    let advice = match (error.status(), effect) {
        _ if error.may_have_happened() => return Failure::Uncertain(error.to_string()),
        _ if error.is_transient() || passing => return Failure::Busy(error.to_string()),
        // The run has moved on by itself, which the next observation will show.
        (Some(409), _) if !deleting => return Failure::Busy(error.to_string()),
        (Some(404), Effect::SafeDelete) if !has_safe_delete => {
            "This server has no safe-delete (Terraform Enterprise before v202211-1). Delete the workspace by hand, or set deletionPolicy to force."
        }
        (Some(403), Effect::ForceDelete) => {
            "Only owners may force-delete, unless the organization allows workspace admins to."
        }
        (Some(404), _) if deleting => "The token needs admin access to the workspace.",
        (Some(403 | 404), Effect::Unlock { .. }) => "The token may not release this lock.",
        (Some(401 | 403 | 404), _) => {
            "Use a user or team token that may plan and apply: an organization token cannot start, confirm, discard or cancel runs."
        }
        _ if error.mentions("configuration version is missing") => {
            "Connect a repository or upload a configuration first."
        }
        _ => return Failure::Refused(error.to_string()),
    };
    Failure::Refused(format!("{error}. {advice}"))
}

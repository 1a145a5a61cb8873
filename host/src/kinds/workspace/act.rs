//! Carries out the lifecycle's effects. Every request here is sent once.

use std::sync::Arc;

use jiff::Timestamp;
use runwarden_sdk::{Mode, Operation};
use serde_json::json;

use super::cache::Cache;
use super::observed::Observed;
use super::{configuration_version, observe, runs};
use crate::api::workspace::annotations::RUN_TERRAFORM_VERSION;
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::Handle;
use crate::hcp::client::{Error, Request, link};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::{Run, Snapshot};
use crate::lifecycle::{Effect, Failure, Health, Intent};

pub async fn act(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: Option<&Observed>,
    effect: &Effect,
) -> Result<(), Failure> {
    let retaining = handle.object().spec.deletion_policy == DeletionPolicy::Retain;
    let Some(observed) = observed else {
        return match effect {
            Effect::Release { .. } => Ok(()),
            _ => Err(Failure::Busy("the workspace has not been read".into())),
        };
    };
    let workspace = observed.snapshot.id.as_str();
    // The server itself checks a run's actions and a safe-delete against the latest state.
    let request = match effect {
        Effect::Start(intent) => return start(handle, cache, observed, intent).await,
        Effect::Unlock { locks } => return unlock(observed, effect, locks).await,
        Effect::Release { leaves_resources } if *leaves_resources || retaining => return Ok(()),
        Effect::Release { .. } => return check_unchanged(observed).await,
        Effect::Approve { run } => action(run, "apply"),
        Effect::Discard { run } | Effect::Supersede { run } => action(run, "discard"),
        // A run that is still in the queue cannot be cancelled, only discarded.
        Effect::Cancel { run } if observed.run(run).is_some_and(|it| it.discardable) => {
            action(run, "discard")
        }
        Effect::Cancel { run } => action(run, "cancel"),
        Effect::SafeDelete => Request::post(&["workspaces", workspace, "actions", "safe-delete"]),
        Effect::ForceDelete => force_delete(observed).await?,
        Effect::Expire => unreachable!("the controller deletes the object"),
    };
    match observed.send(request).await {
        Err(error) if *effect == Effect::SafeDelete => {
            safe_delete_failed(handle, cache, observed, &error).await?
        }
        sent => sent.map_err(|error| failure(&error, effect, observed))?,
    }
    if matches!(effect, Effect::SafeDelete | Effect::ForceDelete) {
        // Otherwise the next poll would spend a request to learn that it is gone.
        cache.subscription = None;
    }
    Ok(())
}

async fn force_delete(observed: &Observed) -> Result<Request, Failure> {
    check_unchanged(observed).await?;
    Ok(Request::delete(&["workspaces", &observed.snapshot.id]))
}

/// Under `deletionPolicy: force`, a server without safe-delete gets a plain delete.
async fn safe_delete_failed(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: &Observed,
    error: &Error,
) -> Result<(), Failure> {
    let forced = handle.object().spec.deletion_policy == DeletionPolicy::Force;
    if forced && matches!(error.status(), Some(404 | 405 | 501)) {
        let sent = observed.send(force_delete(observed).await?).await;
        return sent.map_err(|error| failure(&error, &Effect::ForceDelete, observed));
    }
    let failure = failure(error, &Effect::SafeDelete, observed);
    if error.status() == Some(409) && matches!(failure, Failure::Refused(_)) {
        cache.state.record_refusal();
    }
    Err(failure)
}

async fn start(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: &Observed,
    intent: &Intent,
) -> Result<(), Failure> {
    // Only a polled snapshot needs this check. After an edit the workspace has just been read, and
    // the new run only plans until it is approved.
    if !intent.want.plan_only && observed.freshness == Freshness::Polled {
        check_unchanged(observed).await?;
    }
    let mut attributes = json!({
        "message": runs::message(intent),
        "is-destroy": intent.want.operation == Operation::Destroy,
        "refresh-only": intent.want.operation == Operation::Refresh,
        "refresh": intent.mode != Some(Mode::NoRefresh),
        "plan-only": intent.want.plan_only,
        "auto-apply": false,
    });
    if let Some(version) = handle
        .annotation(RUN_TERRAFORM_VERSION)
        .filter(|_| intent.want.plan_only)
    {
        attributes["terraform-version"] = version.into();
    }
    let mut relationships = json!({"workspace": link("workspaces", &observed.snapshot.id)});
    match configuration_version::to_run(&observed.session.client, handle).await {
        Ok(Some(id)) => {
            relationships["configuration-version"] = link("configuration-versions", &id)
        }
        Ok(None) => {}
        Err(why) if why.health == Health::Stalled => return Err(Failure::Refused(why.message)),
        Err(why) => return Err(Failure::Busy(why.message)),
    }
    let body =
        json!({"data": {"type": "runs", "attributes": attributes, "relationships": relationships}});
    let deadline = i64::try_from(intent.deadline.unix()).ok();
    let deadline = deadline.and_then(|second| Timestamp::from_second(second).ok());
    let request = (Request::post(&["runs"]).body(body)).before(deadline.unwrap_or_default());
    match Run::fetch(&observed.session.client, request).await {
        // The reply shows all that this write changed, so the workspace need not be read again.
        Ok(run) => {
            cache.runs.created = Some(run.id.clone());
            observed.subscription.follow(run);
            Ok(())
        }
        Err(error) => {
            observed.subscription.written();
            Err(failure(&error, &Effect::Start(intent.clone()), observed))
        }
    }
}

/// An unlock request cannot name the lock to release, so the lock is checked just before it.
async fn unlock(observed: &Observed, effect: &Effect, locks: &[String]) -> Result<(), Failure> {
    let latest = read_again(observed).await?;
    let lock = observe::lock(&latest, latest.current_run.as_slice());
    if !lock.is_some_and(|lock| locks.contains(&lock.id)) {
        return Err(Failure::Busy("the lock has changed".into()));
    }
    let send = |verb| observed.send(Request::post(&["workspaces", &latest.id, "actions", verb]));
    let unlocked = match send("unlock").await {
        Err(error) if is_held_by_another(&error, locks) => send("force-unlock").await,
        unlocked => unlocked,
    };
    unlocked.map_err(|error| failure(&error, effect, observed))
}

/// Whether to force the unlock. A run that has taken the lock since it was checked must keep it.
fn is_held_by_another(error: &Error, locks: &[String]) -> bool {
    let named = |id: &String| error.mentions(&id.to_lowercase());
    let by_a_person = error.mentions("locked by user") || error.mentions("locked by team");
    by_a_person || error.mentions("locked by run") && locks.iter().any(named)
}

/// Fails if the current run, the state or the lock has changed since the decision was made.
async fn check_unchanged(observed: &Observed) -> Result<(), Failure> {
    let (then, now) = (&observed.snapshot, read_again(observed).await?);
    if (&then.current_run, &then.state, &then.locked_by)
        != (&now.current_run, &now.state, &now.locked_by)
    {
        let why = "the workspace has changed since it was last polled";
        return Err(Failure::Busy(why.into()));
    }
    Ok(())
}

async fn read_again(observed: &Observed) -> Result<Arc<Snapshot>, Failure> {
    (observed.read_again().await).map_err(|error| Failure::Busy(error.to_string()))
}

fn action(run: &str, verb: &str) -> Request {
    Request::post(&["runs", run, "actions", verb]).body(json!({"comment": "By Runwarden"}))
}

fn failure(error: &Error, effect: &Effect, observed: &Observed) -> Failure {
    let deleting = matches!(effect, Effect::SafeDelete | Effect::ForceDelete);
    let is_brief = error.mentions("being processed") || error.mentions("locked");
    let permissions = observed.snapshot.attributes.permissions;
    let has_safe_delete = permissions.can_force_delete.is_some();
    let advice = match (error.status(), effect) {
        _ if error.may_have_happened() => return Failure::Uncertain(error.to_string()),
        _ if error.is_transient() || is_brief => return Failure::Busy(error.to_string()),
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

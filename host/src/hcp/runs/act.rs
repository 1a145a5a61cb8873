//! Carries out the lifecycle's effects on runs and locks. Every request here is sent once.

use std::sync::Arc;

use runwarden_sdk::{Mode, Operation};
use serde_json::json;

use super::observed::Observed;
use super::{observe, search};
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::Handle;
use crate::hcp::client::{Error, Request, link};
use crate::hcp::poller::Freshness;
use crate::hcp::resources::{Run, Snapshot};
use crate::lifecycle::{Effect, Failure, Intent};

/// What a new run executes. The server chooses whatever is left out.
#[derive(Default)]
pub struct Code {
    /// The id of a configuration version.
    pub configuration_version: Option<String>,
    /// A version of Terraform, for a plan-only run.
    pub terraform_version: Option<String>,
}

/// The result of an effect when the workspace could not be read.
pub fn without_workspace(effect: &Effect) -> Result<(), Failure> {
    match effect {
        Effect::Release { .. } => Ok(()),
        _ => Err(Failure::Busy("the workspace has not been read".into())),
    }
}

/// Carries out any effect but a start or a deletion, which depend on the kind.
pub async fn act(
    handle: &Handle<impl RemoteRuns>,
    observed: &Observed,
    effect: &Effect,
) -> Result<(), Failure> {
    let retaining = !handle.object().needs_token_to_delete();
    // The server itself checks a run's actions against the latest state.
    let request = match effect {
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
        Effect::Start(_) | Effect::SafeDelete | Effect::ForceDelete | Effect::Expire => {
            return Err(Failure::Refused(format!("this kind cannot {effect}")));
        }
    };
    (observed.send(request).await).map_err(|error| failure(&error, effect))
}

/// Creates the intent's run, and notes its id in the intent.
pub async fn start(
    handle: &mut Handle<impl RemoteRuns>,
    observed: &Observed,
    intent: &Intent,
    code: Code,
) -> Result<(), Failure> {
    // Only a polled snapshot needs this check. After an edit the workspace has just been read, and
    // the new run only plans until it is approved.
    if !intent.want.plan_only && observed.freshness == Freshness::Polled {
        check_unchanged(observed).await?;
    }
    let mut attributes = json!({
        "message": search::message(intent),
        "is-destroy": intent.want.operation == Operation::Destroy,
        "refresh-only": intent.want.operation == Operation::Refresh,
        "refresh": intent.mode != Some(Mode::NoRefresh),
        "plan-only": intent.want.plan_only,
        "auto-apply": false,
    });
    if let Some(version) = code.terraform_version.filter(|_| intent.want.plan_only) {
        attributes["terraform-version"] = version.into();
    }
    let mut relationships = json!({"workspace": link("workspaces", &observed.snapshot.id)});
    if let Some(id) = code.configuration_version {
        relationships["configuration-version"] = link("configuration-versions", &id);
    }
    let body =
        json!({"data": {"type": "runs", "attributes": attributes, "relationships": relationships}});
    let request = (Request::post(&["runs"]).body(body)).before(search::deadline(intent));
    match Run::fetch(&observed.session.client, request).await {
        // The reply shows all that this write changed, so the workspace need not be read again.
        Ok(run) => {
            if let Some(stored) = &mut handle.memory_mut().intent {
                stored.run = Some(run.id.clone());
            }
            observed.subscription.follow(run);
            Ok(())
        }
        Err(error) => {
            observed.subscription.written();
            Err(failure(&error, &Effect::Start(intent.clone())))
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
    unlocked.map_err(|error| failure(&error, effect))
}

/// Whether to force the unlock. A run that has taken the lock since it was checked must keep it.
fn is_held_by_another(error: &Error, locks: &[String]) -> bool {
    let named = |id: &String| error.mentions(&id.to_lowercase());
    let people = [
        "locked by user",
        "locked by team",
        "locked by different user",
    ];
    people.iter().any(|it| error.mentions(it))
        || error.mentions("locked by run") && locks.iter().any(named)
}

/// Fails if the current run, the state or the lock has changed since the decision was made.
pub async fn check_unchanged(observed: &Observed) -> Result<(), Failure> {
    let (then, now) = (&observed.snapshot, read_again(observed).await?);
    let lock = |it: &Snapshot| (it.attributes.locked, it.locked_by.clone());
    if (&then.current_run, &then.state, lock(then)) != (&now.current_run, &now.state, lock(&now)) {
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

/// What a failed request for this effect means, with advice if a person must act.
pub fn failure(error: &Error, effect: &Effect) -> Failure {
    let deleting = matches!(effect, Effect::SafeDelete | Effect::ForceDelete);
    let is_brief = error.mentions("being processed") || error.mentions("locked");
    let advice = match (error.status(), effect) {
        _ if error.may_have_happened() => return Failure::Uncertain(error.to_string()),
        _ if error.is_transient() || is_brief => return Failure::Busy(error.to_string()),
        // The run has moved on by itself, which the next observation will show.
        (Some(409), _) if !deleting => return Failure::Busy(error.to_string()),
        _ if error.mentions("configuration version is missing")
            || error.mentions("fetching configuration") =>
        {
            "Connect a repository or upload a configuration first."
        }
        (Some(403), Effect::ForceDelete) => {
            "Only owners may force-delete, unless the organization allows workspace admins to."
        }
        (Some(403 | 404), _) if deleting => "The token needs admin access to the workspace.",
        (Some(403 | 404), Effect::Unlock { .. }) => "The token may not release this lock.",
        (Some(401 | 403 | 404), _) => {
            "Use a user or team token that may plan and apply: an organization token cannot start, confirm, discard or cancel runs."
        }
        _ => return Failure::Refused(error.to_string()),
    };
    Failure::Refused(format!("{error}. {advice}"))
}

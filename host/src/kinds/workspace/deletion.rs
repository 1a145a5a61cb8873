//! Deletes a workspace.
//!
//! Safe-delete has the server check that the workspace is unlocked and empty. On a server without
//! it, the operator takes the lock, so that nothing can write state, and makes that check itself.

use jiff::Timestamp;
use serde_json::json;

use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::Handle;
use crate::hcp;
use crate::hcp::client::{Error, Request};
use crate::hcp::runs::{self, Observed};
use crate::lifecycle::{Effect, Failure};

/// What a server says if it lets no team hold a lock.
const ONLY_USERS: &str = "only a run or a user";

/// Carries out a safe or a forced deletion.
pub async fn delete(
    handle: &mut Handle<Workspace>,
    cache: &mut runs::Cache,
    observed: &Observed,
    effect: &Effect,
) -> Result<(), Failure> {
    if *effect == Effect::ForceDelete {
        return force_delete(observed).await;
    }
    let Err(error) = observed.send(action(observed, "safe-delete")).await else {
        return Ok(());
    };
    // A 404 is also a refusal, from a server that has the route.
    let has_route = (observed.snapshot.attributes.permissions.can_force_delete).is_some();
    match (error.status(), handle.object().spec.deletion_policy) {
        (Some(404 | 405 | 501), DeletionPolicy::Force) => force_delete(observed).await,
        (Some(404 | 405 | 501), _) if !has_route => delete_under_lock(handle, observed).await,
        (status, _) => {
            let failure = runs::failure(&error, effect);
            if status == Some(409) && matches!(failure, Failure::Refused(_)) {
                cache.record_refusal();
            }
            Err(failure)
        }
    }
}

/// Gives back the lock of a deletion that did not finish. The server releases only our own.
pub async fn release_lock(
    handle: &mut Handle<Workspace>,
    observed: &mut Observed,
) -> Result<(), hcp::Error> {
    let Some(deadline) = handle.status.locking else {
        return Ok(());
    };
    // Until then the request for the lock may still arrive.
    let is_conclusive = Timestamp::now() > deadline;
    let is_released = match observed.send(action(observed, "unlock")).await {
        Err(error) if error.is_transient() && !is_refusal(&error) => return Err(error.into()),
        sent => sent.is_ok(),
    };
    match is_released || is_conclusive {
        true => handle.status.locking = None,
        false => handle.requeue_after(observed.periods.poll),
    }
    observed.snapshot = observed.read_again().await?;
    Ok(())
}

async fn force_delete(observed: &Observed) -> Result<(), Failure> {
    runs::check_unchanged(observed).await?;
    let sent = observed.send(removal(observed)).await;
    sent.map_err(|error| runs::failure(&error, &Effect::ForceDelete))
}

/// If this fails with the lock taken, [`release_lock`] follows in the next reconcile.
async fn delete_under_lock(
    handle: &mut Handle<Workspace>,
    observed: &Observed,
) -> Result<(), Failure> {
    let busy = |error: Error| Failure::Busy(error.to_string());
    let deadline = Timestamp::now() + observed.periods.request_deadline;
    handle.status.locking = Some(deadline);
    (handle.save_as_precondition().await).map_err(|error| Failure::Busy(error.to_string()))?;
    let reason = json!({"reason": "Runwarden is deleting this empty workspace"});
    match observed
        .send(action(observed, "lock").body(reason).before(deadline))
        .await
    {
        Err(error) if error.mentions(ONLY_USERS) => {
            handle.status.locking = None;
            return Err(Failure::Refused(format!(
                "{error}. On this server, deleting needs a user's token."
            )));
        }
        Err(error) if error.may_have_happened() => return Err(busy(error)),
        Err(error) => {
            handle.status.locking = None;
            return Err(runs::failure(&error, &Effect::SafeDelete));
        }
        Ok(()) => {}
    }
    if runs::count_afresh(handle, observed).await.map_err(busy)? != Some(0) {
        let why = "the state was not found empty once the workspace was locked";
        return Err(Failure::Busy(why.into()));
    }
    let sent = observed.send(removal(observed).before(deadline)).await;
    sent.map_err(|error| runs::failure(&error, &Effect::SafeDelete))
}

/// Some servers refuse an unlock with a 500.
fn is_refusal(error: &Error) -> bool {
    [ONLY_USERS, "locked by", "already unlocked"]
        .iter()
        .any(|it| error.mentions(it))
}

fn action(observed: &Observed, verb: &str) -> Request {
    Request::post(&["workspaces", &observed.snapshot.id, "actions", verb])
}

fn removal(observed: &Observed) -> Request {
    Request::delete(&["workspaces", &observed.snapshot.id])
}

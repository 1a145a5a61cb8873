//! Carries out the `deletionPolicy` of an object that owns a thing.

use super::acquire::{self, How};
use super::remote::{Remote, Visibility};
use super::{claim, link};
use crate::api::owning::{Owning, Thing};
use crate::api::{Managed, Status};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::claims::Owners;
use crate::hcp::client::Entry;
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::{Condition, Reason};

/// Whether the object goes and leaves its thing. That needs no token and no valid spec.
pub async fn leaves_it<K: Owning>(handle: &Handle<K>, owners: &Owners<K>) -> Result<bool, Error> {
    // The owner may have gone in the same moment, and must not leave its thing to this deletion.
    let was_refused = handle.status.common().is_stalled_by(Reason::AlreadyOwned);
    let id = claim::linked_id(handle.object(), &handle.cluster.installation);
    if was_refused || (id.is_none() && K::custody(&handle.status).1.creating.is_none()) {
        return Ok(true);
    }
    let severity = match handle.object().needs_token_to_delete() {
        false => Severity::Normal,
        true if handle.annotation(ABANDON) == Some("true") => Severity::Warning,
        true => {
            return match claim::check_owner(handle, owners).await {
                Err(Error::Condition(why)) if why.reason == Reason::AlreadyOwned => Ok(true),
                checked => checked.map(|()| false),
            };
        }
    };
    let message = format!("Let the object go. Its {} remains.", K::THING.noun);
    (handle.event(severity, &format!("{}Retained", K::KIND), &message)).await;
    Ok(true)
}

/// Deletes the thing, or says what the deletion waits for. Succeeds once it is gone.
///
/// `obstacle` says how the thing is still in use, such as `holds 1 workspace`.
pub async fn delete_if_unused<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
    owners: &Owners<K>,
    obstacle: fn(&Entry) -> Option<String>,
) -> Result<(), Error> {
    let Some(found) = find(handle, remote, owners).await? else {
        return Ok(());
    };
    remote.session.keep_token(handle, true).await?;
    let (id, Thing { noun, title, .. }) = (&found.id, K::THING);
    if let Some(successor) = owners.successor(handle).await? {
        let message = format!("{successor} also names {noun} {id}, so it is not deleted.");
        return Err(Error::stalled(Reason::SuccessorWaiting, message));
    }
    check_crd_stays(handle, &format!("{noun} {id}")).await?;
    match obstacle(&found) {
        None => delete(handle, remote, id).await,
        Some(obstacle) => Err(waiting::<K>(&format!("{title} {id} {obstacle}."))),
    }
}

/// Fails while the object's CRD is being deleted. `what` names what would be deleted with the object.
pub async fn check_crd_stays<K: Managed>(handle: &Handle<K>, what: &str) -> Result<(), Error> {
    if handle.crd_is_deleting().await? {
        let why = format!("The {} CRD is being deleted, so {what} stays.", K::KIND);
        let message = format!("{why} To let the object go, {}.", way_out());
        return Err(Condition::stalled(Reason::GuardRefused, message).into());
    }
    Ok(())
}

/// How to end a deletion that cannot go on. It completes a sentence.
pub fn way_out() -> String {
    format!("set `deletionPolicy` to `retain` or the annotation `{ABANDON}` to `\"true\"`")
}

/// The object's thing, including one whose create had no reply. `None` needs evidence.
async fn find<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
    owners: &Owners<K>,
) -> Result<Option<Entry>, Error> {
    let linked = link::read(handle, remote).await?;
    if !K::custody(&handle.status).0.is_empty() {
        return Ok(linked);
    }
    let Some(found) = acquire::recover(handle, remote).await? else {
        if remote.visibility().await? == Visibility::All {
            return Ok(None);
        }
        let noun = K::THING.noun;
        let why =
            format!("The {noun} may have been created, and this token does not see every {noun}.");
        let message = format!("{why} Use a token that does, or {}.", way_out());
        return Err(Condition::stalled(Reason::NotFound, message).into());
    };
    claim::check_taking(handle, owners, &found.id).await?;
    acquire::take(handle, remote, owners, &found, How::Found).await?;
    Ok(Some(found))
}

/// Stores the intent, so that a late edit to `retain` wins and a lost reply explains a later 404.
async fn delete<K: Owning>(handle: &mut Handle<K>, remote: &Remote, id: &str) -> Result<(), Error> {
    let (deadline, noun) = (remote.deadline(), K::THING.noun);
    let was_deleting = std::mem::replace(&mut K::custody_mut(&mut handle.status).1.deleting, true);
    handle.save_as_precondition().await?;
    let Err(error) = remote.delete(id, deadline).await else {
        let message = format!("Deleted {noun} {id}.");
        (handle.event(Severity::Normal, &format!("{}Deleted", K::KIND), &message)).await;
        return Ok(());
    };
    K::custody_mut(&mut handle.status).1.deleting = was_deleting || error.may_have_happened();
    // The API does not document how it refuses a thing that is in use.
    if matches!(error.status(), Some(400 | 409 | 412 | 422)) {
        return Err(waiting::<K>(&format!("{error}.")));
    }
    let needs = format!("an unused {noun}, and a token that may delete it");
    Err(error.condition_needing(&needs).into())
}

fn waiting<K: Owning>(why: &str) -> Error {
    let (
        Thing {
            noun, deletable, ..
        },
        way_out,
    ) = (K::THING, way_out());
    let message =
        format!("{why} The {noun} is deleted once {deletable}. To leave it instead, {way_out}.");
    Condition::reconciling(Reason::DeletionWaiting, message).into()
}

//! Gets a thing for an object that has none: recovers, adopts or creates it. It also keeps its name.
//!
//! A thing that the operator creates has a marker in its description, if it has one. The marker
//! tells it from someone else's of the same name, after a lost reply or when the object is applied
//! anew. Without a description, only the stored intent says that a name which was free is ours.

use jiff::Timestamp;
use serde_json::json;

use super::claim;
use super::remote::Remote;
use crate::api::hcp::{ADOPT, Creating};
use crate::api::owning::{Owning, Thing};
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::claims::Owners;
use crate::hcp::client::Entry;
use crate::hcp::link::Identity;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

/// How an object came by its thing.
#[expect(missing_docs, reason = "each is the verb of an Event")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Created,
    Found,
    Adopted,
}

/// Gets a thing that the object may have. It is the object's only after [`take`].
pub async fn find_or_create<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
    owners: &Owners<K>,
) -> Result<(Entry, How), Error> {
    if let Some(found) = recover(handle, remote).await? {
        return Ok((found, How::Found));
    }
    // No create is under way, so nothing ties the object to a location.
    withdraw(handle);
    handle.object().validate()?;
    if let Some(id) = handle.annotation(ADOPT) {
        return Ok((adopt(handle, remote, owners, id).await?, How::Adopted));
    }
    let Thing { noun, title, .. } = K::THING;
    let found = remote.named(handle.object().wanted_name()).await;
    let needs = format!("an organization that exists, and a token that may list its {noun}s");
    let Some(found) = found.map_err(|error| error.condition_needing(&needs))? else {
        return Ok((create(handle, remote).await?, How::Created));
    };
    claim::check_taking(handle, owners, &found.id).await?;
    if !is_marked(handle, &found) {
        let (name, id) = (found.text("name"), &found.id);
        let message =
            format!("{title} {name:?} ({id}) exists and was not created for this object.");
        return Err(Error::stalled(Reason::NameTaken, message));
    }
    Ok((found, How::Found))
}

/// Links the object to the thing, and stores its id in status.
pub async fn take<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
    owners: &Owners<K>,
    found: &Entry,
    how: How,
) -> Result<(), Error> {
    let (id, custody) = K::custody_mut(&mut handle.status);
    id.clone_from(&found.id);
    (custody.location, custody.creating) = (Some(remote.location.clone()), None);
    let message = format!("{how:?} {} {}.", K::THING.noun, found.id);
    (handle.event(Severity::Normal, &format!("{}{how:?}", K::KIND), &message)).await;
    handle.save_result().await?;
    // Another object may have taken it at the same moment.
    claim::check_owner(handle, owners).await
}

/// Gives the thing the name in the spec, if it has another.
pub async fn rename<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
    found: &Entry,
) -> Result<(), Error> {
    let (old, new) = (found.text("name"), handle.object().wanted_name().to_owned());
    if old == new {
        return Ok(());
    }
    let noun = K::THING.noun;
    handle.save_as_precondition().await?;
    if let Err(error) = remote.rename(&found.id, &new).await {
        if error.is_name_taken() {
            let message = format!("Another {noun} is already named {new:?}. Change `spec.name`.");
            return Err(Condition::stalled(Reason::NameTaken, message).into());
        }
        let needs = format!("a token that may update the {noun}");
        return Err(error.condition_needing(&needs).into());
    }
    let message = format!("Renamed {noun} {old:?} to {new:?}.");
    (handle.event(Severity::Normal, &format!("{}Renamed", K::KIND), &message)).await;
    Ok(())
}

/// Looks for the result of a create whose reply was lost. `None` means that none can still appear.
pub(super) async fn recover<K: Owning>(
    handle: &Handle<K>,
    remote: &Remote,
) -> Result<Option<Entry>, Error> {
    let Some(Creating { name, deadline }) = &K::custody(&handle.status).1.creating else {
        return Ok(None);
    };
    // A search proves nothing unless it began after the create could last have arrived.
    let is_conclusive = Timestamp::now() > *deadline;
    let found = remote.named(name).await?;
    let found = found.filter(|it| !K::THING.has_description || is_marked(handle, it));
    if found.is_none() && !is_conclusive {
        let message = format!(
            "Waiting to see whether {} {name:?} was created.",
            K::THING.noun
        );
        return Err(Condition::reconciling(Reason::BackendBusy, message).into());
    }
    Ok(found)
}

/// Stores the intent, and then sends the request once.
async fn create<K: Owning>(handle: &mut Handle<K>, remote: &Remote) -> Result<Entry, Error> {
    let (name, deadline) = (handle.object().wanted_name().to_owned(), remote.deadline());
    let mut attributes = json!({"name": name});
    if K::THING.has_description {
        attributes["description"] = description(handle).into();
    }
    let (_, custody) = K::custody_mut(&mut handle.status);
    custody.location = Some(remote.location.clone());
    custody.creating = Some(Creating {
        name: name.clone(),
        deadline,
    });
    handle.save_as_precondition().await?;
    let error = match remote.create(attributes, deadline).await {
        Ok(created) => return Ok(created),
        Err(error) if error.may_have_happened() => return Err(error.into()),
        Err(error) => error,
    };
    withdraw(handle);
    handle.save_result().await?;
    let noun = K::THING.noun;
    if error.is_name_taken() {
        let message = format!("Another {noun} is already named {name:?}.");
        return Err(Error::stalled(Reason::NameTaken, message));
    }
    let needs = format!("a token that may manage the organization's {noun}s");
    Err(error.condition_needing(&needs).into())
}

fn withdraw<K: Owning>(handle: &mut Handle<K>) {
    let (_, custody) = K::custody_mut(&mut handle.status);
    (custody.creating, custody.location) = (None, None);
}

async fn adopt<K: Owning>(
    handle: &Handle<K>,
    remote: &Remote,
    owners: &Owners<K>,
    id: &str,
) -> Result<Entry, Error> {
    let refuse = |why: &str| {
        let message = format!("{} {} {why}.", K::THING.title, printable(id, 64));
        Error::stalled(Reason::AdoptionRefused, message)
    };
    let found = remote.get(id).await?;
    let found = found.ok_or_else(|| refuse("does not exist, or this token cannot see it"))?;
    let wanted = &remote.session.organization;
    if !found.is_in(wanted) {
        return Err(refuse(&format!("is not in organization {wanted}")));
    }
    claim::check_taking(handle, owners, &found.id).await?;
    Ok(found)
}

/// A description holds at most 256 characters, which an object's name alone can exceed.
fn description(handle: &Handle<impl Owning>) -> String {
    let object = format!("{}/{}", handle.key.namespace, handle.key.name);
    format!("Created by Runwarden for {object:.200} {}", marker(handle))
}

fn is_marked(handle: &Handle<impl Owning>, found: &Entry) -> bool {
    found.text("description").contains(&marker(handle))
}

fn marker(handle: &Handle<impl Owning>) -> String {
    format!("({:.16})", digest([Identity::of(handle).to_string()]))
}

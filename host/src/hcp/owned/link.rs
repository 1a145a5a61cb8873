//! The link from an object to what it owns: the id and location in status, and their copy in an annotation.

use super::remote::{Remote, Visibility};
use crate::api::hcp::Location;
use crate::api::owning::{Owning, Thing};
use crate::cluster::{self, Handle, Severity};
use crate::hcp::Error;
use crate::hcp::client::Entry;
use crate::hcp::link::{Link, check_location, is_same_server};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// Fills a lost status from the annotation, unless that was copied from another object or cluster.
///
/// A stored id strengthens the object's claim, so call this only once that claim has won.
pub fn restore<K: Owning>(handle: &mut Handle<K>) {
    let link = Link::own(handle.object(), K::THING.link, &handle.cluster.installation);
    let (id, custody) = K::custody_mut(&mut handle.status);
    if let Some(link) = link.filter(|_| id.is_empty()) {
        (*id, custody.location) = (link.id, Some(link.location));
    }
}

/// Stores the link in status and in the annotation. Only the owner may do so.
pub async fn confirm<K: Owning>(handle: &mut Handle<K>) -> Result<(), cluster::Error> {
    // This fails first if the CRD lacks the status fields.
    handle.save().await?;
    let (id, custody) = K::custody(&handle.status);
    let link = Link::new(handle, custody.location.clone().unwrap_or_default(), id);
    (handle.annotate(&[(K::THING.link, Some(&link.to_string()))])).await
}

/// Reads what the object owns. `None` if it has nothing, or if that is proven to be gone.
pub async fn read<K: Owning>(
    handle: &mut Handle<K>,
    remote: &Remote,
) -> Result<Option<Entry>, Error> {
    let ((id, custody), here) = (K::custody(&handle.status), &remote.location);
    let pinned = custody.location.clone().unwrap_or(here.clone());
    let found = match is_same_server(handle, &pinned, &here.host) && !id.is_empty() {
        true => remote.get(id).await?,
        false => None,
    };
    let Some(found) = found else {
        check_location(K::THING.noun, &pinned, here)?;
        if !id.is_empty() {
            prove_gone(handle, remote).await?;
            forget(handle).await?;
        }
        return Ok(None);
    };
    let actual = Location {
        host: here.host.clone(),
        organization: (found.related_id("organization")).unwrap_or(pinned.organization),
    };
    let (_, custody) = K::custody_mut(&mut handle.status);
    check_location(K::THING.noun, custody.location.insert(actual), here)?;
    Ok(Some(found))
}

/// Succeeds only with evidence that the thing is gone. A hidden one answers 404 too.
async fn prove_gone<K: Owning>(handle: &Handle<K>, remote: &Remote) -> Result<(), Error> {
    let ((id, custody), Thing { noun, title, .. }) = (K::custody(&handle.status), K::THING);
    let is_expected = custody.deleting || handle.annotation(ACKNOWLEDGE) == Some(id);
    let (why, consent) = match remote.visibility().await? {
        Visibility::Nothing => ("cannot see the organization".to_owned(), None),
        _ if remote.is_listed(id).await? => {
            let message = format!("{title} {id} answers 404, but its organization lists it.");
            return Err(Condition::reconciling(Reason::BackendBusy, message).into());
        }
        Visibility::Granted if !is_expected => {
            (format!("does not see every {noun}"), Some(id.to_owned()))
        }
        Visibility::Granted | Visibility::All => return Ok(()),
    };
    let message = format!("{title} {id} answers 404, and this token {why}.");
    let not_found = Condition::stalled(Reason::NotFound, message).with_exit();
    Err(not_found.asking_for(consent).into())
}

/// Drops the link to a thing that is gone. Only an unused one can be deleted, so a new one can replace it.
async fn forget<K: Owning>(handle: &mut Handle<K>) -> Result<(), cluster::Error> {
    if handle.is_deleting() {
        return Ok(());
    }
    handle.annotate(&[(K::THING.link, None)]).await?;
    let (id, custody) = K::custody_mut(&mut handle.status);
    let (id, _) = (std::mem::take(id), std::mem::take(custody));
    handle.save().await?;
    let message = format!("{} {id} was deleted on the server.", K::THING.title);
    (handle.event(Severity::Warning, &format!("{}Lost", K::KIND), &message)).await;
    Ok(())
}

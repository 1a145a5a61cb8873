//! Which thing an object says is its own, and whether it may have it. It sends no request.

use kube::ResourceExt;

use crate::api::hcp::ADOPT;
use crate::api::owning::{Owning, Thing};
use crate::cluster::{Handle, Key};
use crate::hcp::Error;
use crate::hcp::claims::{Basis, Claim, Claiming, Owners, full_name, is_released};
use crate::hcp::link::Link;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, annotations};

impl<K: Owning> Claiming for K {
    const KIND_NAME: &'static str = K::KIND;

    /// An object that adopts a thing, names it or copies its owner makes the same claim: a request.
    fn claim(&self, installation: &str) -> Option<Claim> {
        let linked = Link::own(self, K::THING.link, installation).map(|link| link.id);
        let (basis, id) = match status_id(self) {
            Some(copied) if original(self, &copied).is_some() => (Basis::Request, Some(copied)),
            stored => Basis::of(
                stored,
                linked,
                annotations::value(self.annotations(), ADOPT),
            ),
        };
        let name = full_name(self.organization(), self.wanted_name());
        (!is_released(self.meta(), K::FINALIZER))
            .then(|| Claim::new(K::KIND, self.meta(), basis, id, name))
    }
}

/// Fails with [`Reason::AlreadyOwned`] if the object is linked to what another object has.
pub async fn check_owner<K: Owning>(handle: &Handle<K>, owners: &Owners<K>) -> Result<(), Error> {
    match linked_id(handle.object(), &handle.cluster.installation) {
        Some(id) => check_taking(handle, owners, &id).await,
        None => Ok(()),
    }
}

/// Fails with [`Reason::AlreadyOwned`] unless the object may have the thing with this id.
pub async fn check_taking<K: Owning>(
    handle: &Handle<K>,
    owners: &Owners<K>,
    id: &str,
) -> Result<(), Error> {
    owners.check(handle, id).await?;
    // The original may be in a namespace or a cluster that this operator cannot see.
    let Some(original) = original(handle.object(), id) else {
        return Ok(());
    };
    let Thing { noun, link, .. } = K::THING;
    let message = format!(
        "This object is a copy of {}, which managed {noun} {id}. If that object is gone, remove \
         the annotation `{link}` from this one. Deleting this object touches nothing.",
        printable(&original.to_string(), 330)
    );
    Err(Condition::stalled(Reason::AlreadyOwned, message).into())
}

/// The id in the object's status, or else in its own link annotation.
pub fn linked_id<K: Owning>(object: &K, installation: &str) -> Option<String> {
    status_id(object).or_else(|| Some(Link::own(object, K::THING.link, installation)?.id))
}

/// The object that this one was copied from, if that object had the thing with this id.
fn original<K: Owning>(object: &K, id: &str) -> Option<Key> {
    let link = Link::parse(K::KIND, object.annotations().get(K::THING.link)?);
    let owner = link.filter(|link| link.id == id)?.owner.key;
    (owner != Key::of(K::KIND, object.meta())).then_some(owner)
}

fn status_id<K: Owning>(object: &K) -> Option<String> {
    Some(K::custody(object.status()?).0.to_owned()).filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::project::Project;

    fn claim(name: &str, year: u32, status: &str, linked_for: &str) -> Claim {
        let object = serde_json::from_value(json!({
            "metadata": {
                "namespace": "team", "name": name,
                "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
                "annotations": {(Project::THING.link): format!("host/acme/prj-1 for {linked_for}")},
            },
            "spec": {"name": "demo", "organization": "acme", "token": {"secretKeyRef": {"key": "k"}}},
            "status": {"id": status},
        }));
        Project::claim(&object.unwrap(), "here").unwrap()
    }

    #[test]
    fn a_confirmed_owner_wins_over_older_objects_and_the_older_of_equals_wins() {
        let in_order = [
            claim("a", 2026, "prj-1", "here/team/a"),
            claim("c", 2020, "prj-1", "elsewhere/team/c"),
            claim("b", 2021, "prj-1", ""),
            claim("d", 2019, "", "here/team/d"),
        ];
        assert!(in_order.iter().all(|claim| claim.holds("prj-1")));
        assert!(in_order.is_sorted_by(|a, b| a.rank(None) < b.rank(None)));
    }

    #[test]
    fn a_copy_holds_nothing_even_with_the_status_of_its_original() {
        for copy in [
            claim("copy", 2020, "prj-1", "here/team/a"),
            claim("copy", 2020, "", "here/team/a"),
            claim("a", 2020, "", "elsewhere/team/a"),
        ] {
            assert!(!copy.holds("prj-1"), "{copy:?}");
        }
    }
}

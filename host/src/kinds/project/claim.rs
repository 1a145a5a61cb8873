//! Which project an object says is its own. It sends no request.

use kube::ResourceExt;

use crate::api::Managed;
use crate::api::hcp::ADOPT;
use crate::api::project::{LINK, Project};
use crate::cluster::Key;
use crate::hcp::claims::{Basis, Claim, Claiming, full_name};
use crate::hcp::link::Link;
use crate::lifecycle::annotations;

impl Claiming for Project {
    const KIND_NAME: &'static str = Self::KIND;

    /// An object that adopts a project, names it or copies its owner makes the same claim: a request.
    fn claim(&self, installation: &str) -> Option<Claim> {
        let linked = own_link(self, installation).map(|link| link.id);
        let (basis, id) = match (status_id(self), linked) {
            (Some(held), _) if original(self, &held).is_some() => (Basis::Request, Some(held)),
            (Some(held), Some(linked)) if held == linked => (Basis::Confirmed, Some(held)),
            (Some(held), _) => (Basis::Status, Some(held)),
            (None, Some(linked)) => (Basis::Link, Some(linked)),
            (None, None) => {
                let adopted = annotations::value(self.annotations(), ADOPT);
                (Basis::Request, adopted.map(str::to_owned))
            }
        };
        let deleting = self.metadata.deletion_timestamp.is_some();
        let has_finalizer = (self.finalizers().iter()).any(|it| it == Project::FINALIZER);
        let name = full_name(&self.spec.organization, &self.spec.name);
        (has_finalizer || !deleting)
            .then(|| Claim::new(Self::KIND, &self.metadata, basis, id, name))
    }
}

/// Whether two claims may be to the same project.
pub fn overlap(one: &Claim, other: &Claim) -> bool {
    match (&one.id, &other.id) {
        (Some(one), Some(other)) => one == other,
        _ => one.name == other.name,
    }
}

/// The id in the object's status, or else in its own link annotation.
pub fn linked_id(object: &Project, installation: &str) -> Option<String> {
    status_id(object).or_else(|| Some(own_link(object, installation)?.id))
}

/// The link annotation, if it was written for this object in this installation.
pub fn own_link(object: &Project, installation: &str) -> Option<Link> {
    let key = Key::of(Project::KIND, &object.metadata);
    link(object).filter(|link| link.owner.key == key && link.owner.installation == installation)
}

/// The object that this one was copied from, if that object had the project with this id.
pub fn original(object: &Project, id: &str) -> Option<Key> {
    let owner = link(object).filter(|link| link.id == id)?.owner.key;
    (owner != Key::of(Project::KIND, &object.metadata)).then_some(owner)
}

fn status_id(object: &Project) -> Option<String> {
    Some(object.status()?.id.clone()).filter(|id| !id.is_empty())
}

fn link(object: &Project) -> Option<Link> {
    Link::parse(Project::KIND, object.annotations().get(LINK)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(name: &str, year: u32, status: &str, linked_for: &str) -> Claim {
        let object = serde_json::from_value(json!({
            "metadata": {
                "namespace": "team", "name": name,
                "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
                "annotations": {LINK: format!("host/acme/prj-1 for {linked_for}")},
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

//! Which project an object says is its own, and which of several claims wins. It sends no request.

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::Managed;
use crate::api::hcp::ADOPT;
use crate::api::project::{LINK, Project};
use crate::cluster::Key;
use crate::hcp::link::Link;
use crate::lifecycle::annotations;

/// One object's claim to a project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub key: Key,
    pub basis: Basis,
    /// The project's id, unless the object knows the project only by name.
    pub id: Option<String>,
    /// The organization and the name in the spec, in lower case.
    pub name: (String, String),
    pub deleting: bool,
    created_at: Option<Timestamp>,
}

/// What a claim rests on, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Status has the id, and so has the link annotation, which the operator writes only for an owner.
    Confirmed,
    /// Only status has the id, as after a takeover.
    Status,
    /// Only the link annotation has the id, as after a restore.
    Link,
    /// The object does not have the project. It asks to adopt it, names it, or copies its owner.
    Request,
}

impl Claim {
    /// `None` for an object whose deletion is done.
    pub fn of(object: &Project, installation: &str) -> Option<Self> {
        let (key, spec) = (Key::of(Project::KIND, &object.metadata), &object.spec);
        let linked = own_link(object, installation).map(|link| link.id);
        let (basis, id) = match (status_id(object), linked) {
            (Some(held), _) if original(object, &held).is_some() => (Basis::Request, Some(held)),
            (Some(held), Some(linked)) if held == linked => (Basis::Confirmed, Some(held)),
            (Some(held), _) => (Basis::Status, Some(held)),
            (None, Some(linked)) => (Basis::Link, Some(linked)),
            (None, None) => {
                let adopted = annotations::value(object.annotations(), ADOPT);
                (Basis::Request, adopted.map(str::to_owned))
            }
        };
        let deleting = object.metadata.deletion_timestamp.is_some();
        let has_finalizer = (object.finalizers().iter()).any(|it| it == Project::FINALIZER);
        (has_finalizer || !deleting).then(|| Self {
            key,
            basis,
            id,
            name: (spec.organization.to_lowercase(), spec.name.to_lowercase()),
            deleting,
            created_at: object.metadata.creation_timestamp.as_ref().map(|at| at.0),
        })
    }

    /// Whether the object has the project with this id.
    pub fn holds(&self, id: &str) -> bool {
        self.basis < Basis::Request && self.id.as_deref() == Some(id)
    }

    /// Whether two claims may be to the same project.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(own), Some(other)) => own == other,
            _ => self.name == other.name,
        }
    }

    /// Of two claims to one project, the lower rank wins.
    pub fn rank(&self) -> impl Ord + use<'_> {
        (self.basis, self.created_at, &self.key)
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
        Claim::of(&object.unwrap(), "here").unwrap()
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
        assert!(in_order.is_sorted_by(|a, b| a.rank() < b.rank()));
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

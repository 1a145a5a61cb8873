//! An object's claim to a workspace or a project, and how competing claims are ranked.

use jiff::Timestamp;
use kube::api::ObjectMeta;

use crate::cluster::Key;

/// One object's claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The object.
    pub key: Key,
    /// The evidence for the claim.
    pub basis: Basis,
    /// The id of what is claimed, unless the object knows it only by name.
    pub id: Option<String>,
    /// See [`full_name`].
    pub name: String,
    /// Whether the object is being deleted.
    pub deleting: bool,
    created_at: Option<Timestamp>,
}

/// The evidence for a claim, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Both the status and the link hold the id. The operator writes the link only for an owner.
    Confirmed,
    /// Only status has the id, as after a takeover or a patch.
    Status,
    /// Only the link holds the id, as after a restore.
    Link,
    /// The object does not have it, and asks for it, as in an adoption.
    Request,
    /// The object has nothing but the name in its spec.
    Name,
}

impl Basis {
    /// The strongest evidence that an object has, and the id that it is for. The arguments are the ids in
    /// its status and in its own link, and the one that it asks for.
    pub fn of(
        stored: Option<String>,
        linked: Option<String>,
        requested: Option<&str>,
    ) -> (Self, Option<String>) {
        match (stored, linked) {
            (Some(stored), Some(linked)) if stored == linked => (Self::Confirmed, Some(stored)),
            (Some(stored), _) => (Self::Status, Some(stored)),
            (None, Some(linked)) => (Self::Link, Some(linked)),
            (None, None) => (Self::Request, requested.map(str::to_owned)),
        }
    }
}

impl Claim {
    /// The claim of the object of this kind that has this metadata.
    pub fn new(
        kind: &'static str,
        metadata: &ObjectMeta,
        basis: Basis,
        id: Option<String>,
        name: String,
    ) -> Self {
        Self {
            key: Key::of(kind, metadata),
            basis,
            id,
            name,
            deleting: metadata.deletion_timestamp.is_some(),
            created_at: metadata.creation_timestamp.as_ref().map(|at| at.0),
        }
    }

    /// Whether the object has what this id names.
    pub fn holds(&self, id: &str) -> bool {
        self.basis <= Basis::Link && self.id.as_deref() == Some(id)
    }

    /// Of two claims to one thing, the lesser wins. `marked` is the object that it was created for.
    pub fn rank(&self, marked: Option<&Key>) -> impl Ord + use<'_> {
        (
            self.basis,
            marked != Some(&self.key),
            self.created_at,
            &self.key,
        )
    }
}

/// Whether the object is being deleted, and this finalizer no longer holds it.
pub fn is_released(metadata: &ObjectMeta, finalizer: &str) -> bool {
    let mut finalizers = metadata.finalizers.iter().flatten();
    metadata.deletion_timestamp.is_some() && !finalizers.any(|it| it == finalizer)
}

/// `organization/name` in lower case, which cannot be mistaken for an id.
pub fn full_name(organization: &str, name: &str) -> String {
    format!("{organization}/{name}").to_lowercase()
}

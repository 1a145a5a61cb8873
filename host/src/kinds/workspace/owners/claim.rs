//! An object's claim to a workspace, and how competing claims are ranked.

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Deserialize;

use crate::api::Managed;
use crate::api::hcp::ADOPT;
use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::WORKSPACE;
use crate::cluster::Key;
use crate::hcp::link::Link;
use crate::lifecycle::annotations;

/// One object's claim to a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub key: Key,
    pub basis: Basis,
    /// The workspace's id, unless the object knows it only by name.
    pub id: Option<String>,
    /// See [`full_name`].
    pub name: String,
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
    /// The object is about to take the workspace.
    Adoption,
    /// The object has no workspace, and its spec gives this one's name.
    Name,
}

/// The fields of a Workspace that its claim is made from.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = Workspace)]
#[serde(default)]
pub struct Claimant {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    organization: String,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "workspaceID")]
    workspace_id: String,
}

impl Claim {
    /// Of two claims to one workspace, the lesser wins. `marked` is the object that the
    /// workspace was created for.
    pub fn rank(&self, marked: Option<&Key>) -> impl Ord + use<'_> {
        (
            self.basis,
            marked != Some(&self.key),
            self.created_at,
            &self.key,
        )
    }
}

impl Claimant {
    /// `None` for an object that is being deleted and no longer needs a workspace.
    pub fn claim(&self, installation: &str) -> Option<Claim> {
        let key = Key::of("Workspace", &self.metadata);
        let annotation = |name| annotations::value(self.annotations(), name);
        let linked = (annotation(WORKSPACE).and_then(|text| Link::parse(key.kind, text)))
            .filter(|link| link.owner.installation == installation && link.owner.key == key)
            .map(|link| link.id);
        let held = Some(self.status.workspace_id.clone()).filter(|id| !id.is_empty());
        let (basis, id) = match (held, linked, annotation(ADOPT)) {
            (Some(held), Some(linked), _) if held == linked => (Basis::Confirmed, Some(held)),
            (Some(held), ..) => (Basis::Status, Some(held)),
            (_, Some(linked), _) => (Basis::Link, Some(linked)),
            (.., Some(adopted)) => (Basis::Adoption, Some(adopted.to_owned())),
            _ => (Basis::Name, None),
        };
        let deleting = self.metadata.deletion_timestamp.is_some();
        let released = !(self.finalizers().iter()).any(|held| held == Workspace::FINALIZER);
        let leaving = deleting && (released || basis >= Basis::Adoption);
        (!leaving).then(|| Claim {
            key,
            basis,
            id,
            name: full_name(&self.spec.organization, &self.spec.name),
            deleting,
            created_at: self.metadata.creation_timestamp.as_ref().map(|at| at.0),
        })
    }
}

impl From<&Workspace> for Claimant {
    fn from(object: &Workspace) -> Self {
        let workspace_id = object.status().map(|status| status.workspace_id.clone());
        Self {
            metadata: ObjectMeta {
                managed_fields: None,
                ..object.metadata.clone()
            },
            spec: Spec {
                organization: object.spec.organization.clone(),
                name: object.spec.name.clone(),
            },
            status: Status {
                workspace_id: workspace_id.unwrap_or_default(),
            },
        }
    }
}

/// `organization/name` in lower case, which cannot be mistaken for an id.
pub fn full_name(organization: &str, name: &str) -> String {
    format!("{organization}/{name}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(object: &str, year: u32, status: &str, linked_for: &str) -> Claim {
        let (namespace, name) = object.split_once('/').unwrap();
        let link = format!("host/acme/ws-1 for here/{linked_for}");
        let claimant: Claimant = serde_json::from_value(json!({
            "metadata": {
                "namespace": namespace, "name": name,
                "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
                "annotations": {WORKSPACE: link, ADOPT: "ws-1"},
            },
            "status": {"workspaceID": status},
        }))
        .unwrap();
        claimant.claim("here").unwrap()
    }

    #[test]
    fn an_owner_wins_over_any_newcomer_however_old() {
        let owner = claim("prod/net", 2026, "ws-1", "prod/net");
        for newcomer in [
            claim("dev/net", 2020, "ws-1", "prod/net"),
            claim("dev/net", 2020, "", "dev/net"),
            claim("dev/net", 2020, "", "prod/net"),
        ] {
            let marked = Some(&newcomer.key);
            assert!(owner.rank(marked) < newcomer.rank(marked), "{newcomer:?}");
        }
    }

    #[test]
    fn of_equals_the_marked_one_wins_and_otherwise_the_older() {
        let (older, newer) = (claim("z/z", 2020, "", "z/z"), claim("a/a", 2026, "", "a/a"));
        assert!(older.rank(None) < newer.rank(None));
        assert!(newer.rank(Some(&newer.key)) < older.rank(Some(&newer.key)));
    }
}

//! Which workspace an object says is its own.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use runwarden_sdk::Actor;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::hcp::{ADOPT, Creating};
use crate::api::remote_runs::WORKSPACE;
use crate::api::workspace::Workspace;
use crate::api::{Managed, StatusCondition};
use crate::hcp::Options;
use crate::hcp::claims::{Basis, Claim, Claiming, Occupant, OwnRuns, full_name, is_released};
use crate::hcp::link::Link;
use crate::kinds::workspace::attachments::{PENDING, VARIABLES};
use crate::lifecycle::{Activity, Reason, annotations};

/// The fields of a Workspace that its claim is made from, what it adds to the fleet's counts,
/// and what a Module in its workspace must know.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = Workspace)]
#[serde(default)]
pub struct Claimant {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    organization: String,
    name: String,
    terraform_variables: Vec<IgnoredAny>,
    environment_variables: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "workspaceID")]
    workspace_id: String,
    creating: Option<Creating>,
    synced: BTreeMap<String, String>,
    conditions: Vec<StatusCondition>,
    run: Option<Run>,
    lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    id: String,
    started_by: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Lifecycle {
    /// It is parsed later, so that one object's edited status cannot break the watch of all.
    activity: serde_json::Value,
    intent: Option<IgnoredAny>,
}

impl Claimant {
    /// Its workspace's id, or its full name while it is being created, and what the object does
    /// there. An object that is being deleted does nothing beside a Module.
    pub fn occupant(&self, options: &Options) -> Option<(String, Occupant)> {
        let status = &self.status;
        let is_active =
            self.metadata.deletion_timestamp.is_none() && options.serves(&self.metadata);
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready");
        let is_synced = ready.is_some_and(|it| {
            it.observed_generation == self.metadata.generation
                && it.reason != Reason::VariableMissing.as_str()
        });
        // A reconcile that failed before it came to the variables leaves such a condition too.
        let has_none =
            self.spec.terraform_variables.is_empty() && self.spec.environment_variables.is_empty();
        let were_written = (status.synced.get(VARIABLES.name)).map_or(has_none, |it| it != PENDING);
        let own = (status.run.as_ref()).filter(|run| run.started_by == Actor::Operator.as_str());
        let runs = OwnRuns {
            last: own.map(|run| run.id.clone()),
            is_starting: status.lifecycle.intent.is_some(),
            is_syncing: !(is_synced && were_written),
        };
        let is_stalled =
            (status.conditions.iter()).any(|it| it.r#type == "Stalled" && it.is_true());
        let workspace = match status.workspace_id.as_str() {
            "" if is_stalled => return None,
            "" => full_name(&self.spec.organization, &status.creating.as_ref()?.name),
            id => id.to_owned(),
        };
        is_active.then_some((workspace, Occupant::Workspace(runs)))
    }

    pub fn activity(&self) -> Option<Activity> {
        Activity::deserialize(&self.status.lifecycle.activity).ok()
    }
}

impl Claiming for Claimant {
    const KIND_NAME: &'static str = Workspace::KIND;

    fn claim(&self, installation: &str) -> Option<Claim> {
        let linked = Link::own(self, WORKSPACE, installation).map(|link| link.id);
        let held = Some(self.status.workspace_id.clone()).filter(|id| !id.is_empty());
        let (basis, id) = Basis::of(held, linked, annotations::value(self.annotations(), ADOPT));
        let basis = if id.is_some() { basis } else { Basis::Name };
        let deleting = self.metadata.deletion_timestamp.is_some();
        let leaving = is_released(&self.metadata, Workspace::FINALIZER)
            || deleting && basis >= Basis::Request;
        let name = full_name(&self.spec.organization, &self.spec.name);
        (!leaving).then(|| Claim::new(Self::KIND_NAME, &self.metadata, basis, id, name))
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
                ..Spec::default()
            },
            status: Status {
                workspace_id: workspace_id.unwrap_or_default(),
                ..Status::default()
            },
        }
    }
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

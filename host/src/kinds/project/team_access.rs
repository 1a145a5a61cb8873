//! A project's team access, as data for the shared diff.
//!
//! The API nests custom permissions in two objects, and may add keys to them. They are compared as
//! flat attributes such as `workspace-access.runs`, so a key that the spec cannot set is ignored.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::api::hcp::Reference;
use crate::api::project::TeamAccess;
use crate::hcp::attachments::{
    Applied, Collection, Found, Plan, Pruning, Receipts, Step, Wanted, Write,
};
use crate::hcp::client::{Client, Entry, Request, link};
use crate::hcp::names::{Catalog, Lookup};
use crate::hcp::owned::Remote;
use crate::lifecycle::{Condition, Reason};

const TYPE: &str = "team-projects";
const NEEDS: &str =
    "a plan that includes team permissions, and a token with admin access to the project";

/// One project's team access, during one reconcile.
pub struct Teams<'a> {
    /// The project's id.
    pub project: &'a str,
    client: &'a Client,
    lookup: Lookup<'a>,
}

impl<'a> Teams<'a> {
    pub fn of(project: &'a str, remote: &'a Remote, sync_period: Duration) -> Self {
        Self {
            project,
            client: &remote.client,
            lookup: remote.session.names.lookup(remote.cause, sync_period),
        }
    }

    /// The steps that make the project's team access match `grants`. Nothing is written.
    ///
    /// `None` if there are no grants and the project's access cannot be read. A Project that lists no
    /// teams must work on an HCP plan that has none.
    pub async fn plan(&self, grants: &[TeamAccess]) -> Result<Option<Plan>, Condition> {
        let Self {
            project,
            client,
            lookup,
        } = *self;
        let request = Request::get(&[TYPE]).query("filter[project][id]", project);
        let entries = match client.list(request).await {
            Err(error) if error.is_denied() && grants.is_empty() => return Ok(None),
            listed => listed.map_err(|error| error.condition_needing(NEEDS))?,
        };
        let found = Vec::from_iter(entries.into_iter().filter_map(found));
        let wanted = Vec::from_iter(grants.iter().map(wanted));

        let (collection, receipts) = (collection(client, project), Receipts::new());
        let diff = |lookup| collection.plan(lookup, &wanted, &found, &receipts, Pruning::All);
        let mut plan = diff(lookup).await?;
        if !plan.steps.is_empty() {
            plan = diff(lookup.recent()).await?;
        }
        spare_owners(lookup, &mut plan).await?;
        Ok(Some(plan))
    }

    /// Carries out the plan.
    pub async fn apply(&self, plan: Plan) -> Applied {
        collection(self.client, self.project).apply(plan).await
    }
}

fn collection<'a>(client: &'a Client, project: &'a str) -> Collection<'a> {
    Collection {
        client,
        parent: project,
        request,
        needs: NEEDS,
        capacity: usize::MAX,
        reads_replies: false,
        is_team_access: true,
    }
}

/// Leaves the owners team's access alone, if the server lists any.
async fn spare_owners(lookup: Lookup<'_>, plan: &mut Plan) -> Result<(), Condition> {
    if !(plan.steps.iter()).any(|step| matches!(step, Step::Remove(_))) {
        return Ok(());
    }
    let owners = Reference {
        id: None,
        name: Some("owners".into()),
    };
    let owners = match lookup.find(Catalog::Teams, &owners).await {
        Ok(team) => team.id,
        Err(why) if why.reason == Reason::BackendBusy => return Err(why),
        // The token cannot see that team, or the organization has groups instead of teams.
        Err(_) => return Ok(()),
    };
    (plan.steps).retain(|step| !matches!(step, Step::Remove(found) if found.key == owners));
    Ok(())
}

fn request(project: &str, write: Write) -> Request {
    match write {
        Write::Create(wanted) => {
            let mut body = body(wanted);
            body["data"]["relationships"] = json!({
                "team": link("teams", &wanted.key),
                "project": link("projects", project),
            });
            Request::post(&[TYPE]).body(body)
        }
        Write::Update(found, wanted) => {
            let request = Request::patch(&[TYPE, &found.id]);
            request.body(body(wanted)).repeatable()
        }
        Write::Remove(found) => Request::delete(&[TYPE, &found.id]),
    }
}

/// A fixed level implies the single permissions, which must then be neither sent nor compared.
fn wanted(grant: &TeamAccess) -> Wanted {
    let attributes = match &grant.custom {
        None => json!({"access": grant.access}),
        Some(custom) => json!({
            "access": grant.access,
            "project-access.settings": custom.project_access,
            "project-access.teams": custom.team_management,
            "workspace-access.runs": custom.runs,
            "workspace-access.variables": custom.variables,
            "workspace-access.state-versions": custom.state_versions,
            "workspace-access.sentinel-mocks": custom.sentinel_mocks,
            "workspace-access.create": custom.create_workspace,
            "workspace-access.delete": custom.delete_workspace,
            "workspace-access.move": custom.move_workspace,
            "workspace-access.locking": custom.lock_workspace,
            "workspace-access.run-tasks": custom.run_tasks.unwrap_or_default(),
        }),
    };
    Wanted::link(Catalog::Teams, &grant.team, attributes)
}

fn found(entry: Entry) -> Option<Found> {
    let mut found = Found::keyed_by(entry, "team")?;
    let mut flat = Map::new();
    for (name, value) in found.attributes {
        match value {
            Value::Object(group) => {
                flat.extend((group.into_iter()).map(|(key, it)| (format!("{name}.{key}"), it)));
            }
            value => _ = flat.insert(name, value),
        }
    }
    found.attributes = flat;
    Some(found)
}

fn body(wanted: &Wanted) -> Value {
    let mut nested = json!({});
    for (name, value) in &wanted.attributes {
        *name.split('.').fold(&mut nested, |at, key| &mut at[key]) = value.clone();
    }
    json!({"data": {"type": TYPE, "attributes": nested}})
}

//! Which project and agent pool a workspace belongs in.

use super::Notes;
use super::Shared;
use crate::api::hcp::Reference;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::Error as Trouble;
use crate::hcp::names::{Catalog, Lookup};
use crate::lifecycle::Condition;

/// The ids of where the workspace belongs; `None` leaves it where it is.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub project_id: Option<String>,
    pub agent_pool_id: Option<String>,
}

/// Resolves the project and agent pool. Called before a create and on every pass but a deletion's.
pub async fn placement(
    session: &Shared,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
) -> Result<Placement, Trouble> {
    let lookup = session.lookup(handle.cause);
    match place(lookup, handle).await {
        Ok(placement) => {
            notes.misplaced = 0;
            Ok(placement)
        }
        Err(why) => {
            handle.requeue_after(session.pause(&why, notes.misplaced));
            notes.misplaced = notes.misplaced.saturating_add(1);
            Err(Trouble::Condition(why))
        }
    }
}

async fn place(lookup: Lookup<'_>, handle: &mut Handle<Workspace>) -> Result<Placement, Condition> {
    let spec = &handle.object().spec;
    let project = id(lookup, "project", Catalog::Projects, &spec.project).await?;
    let agent_pool_id = id(lookup, "agentPool", Catalog::AgentPools, &spec.agent_pool).await?;
    let default = &mut handle.status.default_project_id;
    if project.is_none() && default.is_none() {
        // The spec names no project, so not knowing the default one must stop nothing.
        *default = lookup.default_project().await.unwrap_or_default();
    }
    Ok(Placement {
        project_id: project.or_else(|| default.clone()),
        agent_pool_id,
    })
}

async fn id(
    lookup: Lookup<'_>,
    field: &str,
    catalog: Catalog,
    reference: &Option<Reference>,
) -> Result<Option<String>, Condition> {
    let Some(reference) = reference else {
        return Ok(None);
    };
    match lookup.find(catalog, reference).await {
        Ok(named) => Ok(Some(named.id)),
        Err(why) => Err(super::about(field, why)),
    }
}

//! Looks up the project and the agent pool that a workspace belongs in.

use crate::api::hcp::Reference;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::Session;
use crate::hcp::names::{Catalog, Lookup};
use crate::hcp::runs::Periods;
use crate::lifecycle::Condition;

/// The ids of the project and the agent pool. `None` leaves the workspace where it is.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub project_id: Option<String>,
    pub agent_pool_id: Option<String>,
}

impl Placement {
    /// After a failure, the object is requeued with a backoff that is based on `failures`.
    pub async fn resolve(
        handle: &mut Handle<Workspace>,
        session: &Session,
        periods: Periods,
        failures: &mut u32,
    ) -> Result<Self, Condition> {
        let lookup = session.names.lookup(handle.cause, periods.sync);
        let (placement, earlier) = (look_up(lookup, handle).await, std::mem::take(failures));
        placement.inspect_err(|why| {
            handle.requeue_after(periods.backoff(why, earlier));
            *failures = earlier.saturating_add(1);
        })
    }
}

async fn look_up(
    lookup: Lookup<'_>,
    handle: &mut Handle<Workspace>,
) -> Result<Placement, Condition> {
    let spec = &handle.object().spec;
    let project = id(lookup, "project", Catalog::Projects, &spec.project).await?;
    let agent_pool_id = id(lookup, "agentPool", Catalog::AgentPools, &spec.agent_pool).await?;
    let default = &mut handle.status.default_project_id;
    if project.is_none() && default.is_none() {
        // The spec names no project, so a failure to find the default one is not an error.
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
    let found = lookup.find(catalog, reference).await.map_err(|mut why| {
        why.message = format!("{field}: {}", why.message);
        why
    });
    Ok(Some(found?.id))
}

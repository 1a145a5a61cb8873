//! Gives a pool's Deployment the number of agents that it should have.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;

use super::{demand, deployment, drain};
use crate::api::agent_pool::AgentPool;
use crate::cluster::Handle;
use crate::hcp::Error;
use crate::hcp::owned::Remote;

/// Scales the Deployment of a valid spec. `period` is how old a listing of runs may be.
pub async fn sync(
    handle: &mut Handle<AgentPool>,
    remote: &Remote,
    found: &Deployment,
    period: Duration,
) -> Result<(), Error> {
    let (spec, current) = (handle.object().spec.clone(), deployment::replicas(found));
    let Some(limits) = &spec.autoscaling else {
        handle.status.autoscaling = None;
        let wanted = spec
            .agent_deployment
            .and_then(|it| it.replicas)
            .unwrap_or(1);
        return approach(handle, remote, found, wanted, period).await;
    };
    let listing = remote.session.backlog.get(period).await;
    let demand = listing.as_ref().ok().map(|listing| {
        let targets = limits
            .target_workspaces
            .as_deref()
            .filter(|_| listing.is_current_only);
        demand::demand(listing.of(&handle.status.agent_pool_id), targets)
    });
    let last = handle.status.autoscaling.take().unwrap_or_default();
    let next = demand::decide(limits, &last, current, demand, Timestamp::now());
    let desired = next.desired_replicas.unwrap_or(current);
    handle.status.autoscaling = Some(next);
    // Agents that stayed because they were busy are not removed while there is work for them.
    let needed = demand
        .unwrap_or(current)
        .min(current)
        .min(limits.max_replicas);
    approach(handle, remote, found, desired.max(needed), period).await?;
    listing.map(drop).map_err(Error::from)
}

async fn approach(
    handle: &mut Handle<AgentPool>,
    remote: &Remote,
    found: &Deployment,
    wanted: i32,
    period: Duration,
) -> Result<(), Error> {
    let current = deployment::replicas(found);
    let next = match wanted < current {
        true => drain::fewest(handle, remote, current, period)
            .await?
            .clamp(wanted, current),
        false => wanted,
    };
    match next == current {
        true => Ok(()),
        false => deployment::scale(handle, found, next).await,
    }
}

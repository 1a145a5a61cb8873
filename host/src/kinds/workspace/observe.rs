//! Builds the lifecycle's [`Observation`] of a workspace. It only reads.

use super::cache::Cache;
use super::context::Context;
use super::sync::Synced;
use super::{commits, configuration_version};
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::client::Error;
use crate::hcp::runs;
use crate::lifecycle::Observation;

pub async fn observe(
    context: &Context,
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    synced: &mut Synced,
) -> Result<Observation, Error> {
    let mut seen = runs::observe(handle, &mut cache.runs, &mut synced.runs).await?;
    let observed = &synced.runs.observed;
    seen.inputs = synced.inputs.take();
    seen.successor = context.owners.successor(handle, &observed.snapshot);
    seen.unwritten_spec = synced.unwritten_spec.take();
    seen.unwritten_attachments = synced.attachments.blocks_runs.take();
    let unwritten = (seen.unwritten_spec.clone()).or(seen.unwritten_attachments.clone());
    if handle.memory().owes_a_run()
        && unwritten.is_none()
        && let Err(why) = configuration_version::to_run(&observed.session.client, handle).await
    {
        handle.requeue_after(context.periods.poll);
        seen.not_startable = Some(why);
    }
    commits::add(handle, &mut cache.commits, observed, &mut seen).await?;
    seen.degraded = unwritten
        .or(synced.attachments.degraded.take())
        .or(synced.invalid_request.take())
        .or(seen.degraded.take());
    Ok(seen)
}

//! The steps of a sync that concern the state store, in the order in which a sync takes them.

use super::open::{StateCache, open};
use super::store::{self, StateStore};
use super::{pin, rescue, status, upkeep};
use crate::api::stack::Stack;
use crate::api::stack::names::STATE_NAMESPACE_PREFIX;
use crate::cluster::{Error, Handle, Severity, now};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::options::Options;
use crate::kinds::stack::runs::RunQueue;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::state::Moved;

/// Opens the Stack's state in the store, if it uses that, and creates the state namespace.
pub async fn attach(
    handle: &mut Handle<Stack>,
    namespaces: &Namespaces,
    cache: &mut StateCache,
) -> Result<Option<StateStore>, StepError> {
    pin::recall(handle).await?;
    let mut address = None;
    if handle.object().spec.backend.is_none() && !namespaces.own.starts_with(STATE_NAMESPACE_PREFIX)
    {
        // A Stack that is being deleted has no use for a new, empty state namespace.
        if !handle.is_deleting() || pin::pin(&handle.status).is_some() || pin::needs_move(handle) {
            match namespaces.ensure_state_namespace(handle).await {
                Err(StepError::Cluster(error)) if error.is_lasting() => {
                    return Err(uncreatable(handle, namespaces, &error).into());
                }
                ensured => ensured?,
            }
        }
        address = Some(
            store::named(handle, &handle.object().state_name())
                .secrets
                .address(),
        );
    }
    status::show_address(handle, address);
    open(handle, namespaces, cache).await
}

/// If the state has been moved to another Stack, gives up the claim on it and says so.
pub async fn has_left(
    handle: &mut Handle<Stack>,
    state: &StateStore,
) -> Result<Option<Condition>, Error> {
    let Some(Moved::Stack(to)) = &state.history.moved else {
        return Ok(None);
    };
    if handle
        .status
        .state
        .iter()
        .any(|known| known.lineage.is_some())
    {
        pin::forget(handle).await?;
        status::show_address(handle, Some(state.store.secrets.address()));
    }
    let message = format!(
        "This state was moved to the Stack {}. Delete this Stack, which touches nothing else. \
         To begin a new state under this name, delete the Secrets with the label {} in its state namespace.",
        printable(to, 320),
        state.store.secrets.selector(),
    );
    Ok(Some(Condition::stalled(Reason::AlreadyOwned, message)))
}

/// Does the owner's work on a state between two Jobs, if anything has changed since the last time.
pub async fn look_after(
    handle: &mut Handle<Stack>,
    runs: &mut RunQueue,
    state: &mut StateStore,
    cache: &mut StateCache,
    options: &Options,
) -> Result<(), StepError> {
    if handle.status.job.iter().any(|job| job.state.is_some()) {
        cache.is_settled = false;
        return Ok(());
    }
    if cache.is_settled || state.is_unmigrated {
        return Ok(());
    }
    let version = state.version();
    rescue::recover(handle, runs, state, options.max_state_size).await?;
    if state.version() != version {
        status::refresh(handle, state)?;
    }
    if state.history.lock.is_none() {
        let recreated = upkeep::tidy(state, options.retention()).await?;
        if let Some(name) = recreated.last() {
            let message = format!(
                "The Secret {name} and {} more of the state's were deleted. They were put back at {}, and nothing was lost.",
                recreated.len() - 1,
                now()
            );
            handle
                .event(Severity::Warning, "StateRecreated", &message)
                .await;
            handle
                .status
                .state
                .iter_mut()
                .for_each(|it| it.notice = Some(message.clone()));
        }
    }
    cache.is_settled = true;
    Ok(())
}

fn uncreatable(handle: &Handle<Stack>, namespaces: &Namespaces, error: &Error) -> Condition {
    handle.requeue_after(status::WHILE_LOST);
    let message = format!(
        "The state namespace {} does not exist, and the operator {error}. If the chart created it, run `helm upgrade`.",
        namespaces.state
    );
    let reason = pin::pin(&handle.status).map_or(Reason::KubernetesError, |_| Reason::StateLost);
    Condition::stalled(reason, message)
}

//! Adds a state that an apply could not save to the store, where that is provably right.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DeleteParams;

use super::store::StateStore;
use crate::api::run::{Run, RunStatus};
use crate::api::stack::Stack;
use crate::cluster::{Handle, Severity};
use crate::kinds::stack::requests::{delete, unless_lost};
use crate::kinds::stack::runs::RunQueue;
use crate::runner::store::{self, PART_SIZE};
use crate::size::Size;
use crate::state::{Error, History, Origin, Packed, Version};

/// Recovers the state of the last Run that left one unsaved. That Run is then no longer suspect.
pub async fn recover(
    handle: &mut Handle<Stack>,
    runs: &mut RunQueue,
    state: &mut StateStore,
    limit: Size,
) -> Result<(), Error> {
    let run = runs
        .last_with(|status| status.state_unsaved)
        .filter(|run| is_next(&state.history, run));
    let Some((run, secret)) =
        run.and_then(|run| Some((run, run.status.as_ref()?.rescued_state.clone()?)))
    else {
        return Ok(());
    };
    let (name, api) = (
        run.name_any(),
        handle.cluster.api::<Secret>(run.namespace_name()),
    );
    let Some(bytes) = unless_lost(store::read_bytes(&api, &secret, None).await)? else {
        return Ok(());
    };
    // A history that is missing may be about to be put back.
    if state.store.history().await?.is_none() {
        return Ok(());
    }
    let parts = bytes.len().div_ceil(PART_SIZE);
    let packed = tokio::task::spawn_blocking(move || Packed::from_gzip(bytes, limit)).await;
    let packed = packed.ok().and_then(Result::ok);
    let Some(packed) = packed.filter(|it| state.history.check_successor(&it.facts).is_ok()) else {
        return Ok(());
    };

    let id = Version::id_from(&secret);
    if state
        .history
        .current()
        .is_none_or(|current| current.id != id)
    {
        let version = Version::new(state.history.number() + 1, &packed, Origin::Rescue);
        let version = Version {
            id,
            run: Some(name.clone()),
            ..version
        };
        state.store.create(&version, &packed).await?;
        state.history = state
            .store
            .update_from(&state.history, |it| it.add(&version))
            .await?;
    }
    handle.memory_mut().state_was_recovered(&name);
    handle.save().await?;
    if let Some(index) = runs.find(&name) {
        let saved =
            |status: &mut RunStatus| (status.state_unsaved, status.rescued_state) = (false, None);
        runs.update(handle, index, saved).await?;
    }
    let number = state.history.number();
    let message = format!("The state that run {name} could not save is now version {number}.");
    handle
        .event(Severity::Normal, "StateRecovered", &message)
        .await;
    for index in 0..parts {
        delete(
            &api,
            &store::part_name(&secret, index),
            &DeleteParams::default(),
        )
        .await?;
    }
    Ok(())
}

/// Whether nobody but this Run has written or locked the state since the Run was planned.
fn is_next(history: &History, run: &Run) -> bool {
    let planned_from = run.status.as_ref().and_then(|status| status.state_version);
    let is_own = history
        .current()
        .is_some_and(|it| it.run == run.metadata.name);
    let pod = run.jobs().next_back().and_then(|job| job.pod.as_ref());
    let is_holder = |who: &str| pod.is_some_and(|pod| who.rsplit('@').next() == Some(&pod.name));
    (is_own || planned_from == Some(history.number().cast_signed()))
        && history.moved.is_none()
        && history.lock.iter().all(|lock| is_holder(&lock.who))
}

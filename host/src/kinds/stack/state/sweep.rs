//! Deletes the state namespaces that have nothing left to keep, once their own namespace is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use crate::api::stack::names::state_namespace;
use crate::cluster::{self, Change, Cluster, same_uid, watch};
use crate::kinds::stack::namespaces::{self, Metadata, STATE_FOR};
use crate::kinds::stack::requests::listed;
use crate::lifecycle::backoff;
use crate::state::{Error, History, LABEL, Secrets, Store};

const EVERY: Duration = Duration::from_mins(10);
/// A sweep lists namespaces, so a burst of deletions shares one.
const GAP: Duration = Duration::from_secs(1);
/// A state namespace that no Stack has used may be part of a restore that is still under way.
const UNUSED_FOR: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

/// Sweeps whenever a namespace is deleted. Never returns.
///
/// An operator that serves a list of namespaces does nothing: the chart owns their state namespaces.
pub async fn sweep(cluster: &Cluster) {
    if !cluster.namespaces.is_empty() {
        return std::future::pending().await;
    }
    let (api, due) = (
        Api::<PartialObjectMeta<Namespace>>::all(cluster.client.clone()),
        Notify::new(),
    );
    let watching = watch([api], None, |change| {
        if !matches!(change, Change::Applied(_)) {
            due.notify_one();
        }
    });
    let sweeping = async {
        let (mut pause, mut failures) = (EVERY, 0);
        loop {
            let _ = tokio::time::timeout(pause, due.notified()).await;
            (pause, failures) = match sweep_once(cluster).await {
                Ok(()) => (EVERY, 0),
                Err(error) => {
                    tracing::warn!(%error, "cannot delete the empty state namespaces yet");
                    (backoff(GAP, EVERY, failures), failures + 1)
                }
            };
            tokio::time::sleep(GAP).await;
        }
    };
    tokio::join!(watching, sweeping);
}

/// One namespace's failure does not keep the others. The last failure is returned.
async fn sweep_once(cluster: &Cluster) -> Result<(), Error> {
    let mut swept = Ok(());
    let api = Api::<Namespace>::all(cluster.client.clone());
    let all = listed(api.list_metadata(&ListParams::default()).await)?;
    let all = BTreeMap::from_iter(all.iter().map(|it| (it.name_any(), it)));
    for (name, state) in &all {
        let Some(own) = state
            .labels()
            .get(STATE_FOR)
            .filter(|own| state_namespace(own) == *name)
        else {
            continue;
        };
        let found = all.get(own).copied();
        let has_outlived =
            found.is_none_or(|found| found.creation_timestamp() > state.creation_timestamp());
        if has_outlived {
            swept = remove(cluster, own, found, state).await.and(swept);
        }
    }
    swept
}

/// Deletes the state namespace of `own`, unless it is still of use. `found` has that name now.
async fn remove(
    cluster: &Cluster,
    own: &str,
    found: Option<&Metadata>,
    state: &Metadata,
) -> Result<(), Error> {
    let (client, name) = (&cluster.client, state.name_any());
    let is_old = state
        .creation_timestamp()
        .is_some_and(|at| at.0 + UNUSED_FOR < jiff::Timestamp::now());
    let is_orphaned = match (namespaces::owner(client, &name).await?, found) {
        (Some(owner), found) => found.and_then(Metadata::uid) != Some(owner),
        (None, found) => found.is_none() && is_old,
    };
    if !is_orphaned || !namespaces::is_claimed(client, state).await? {
        return Ok(());
    }
    let secrets = listed(
        cluster
            .api::<Secret>(&name)
            .list_metadata(&ListParams::default())
            .await,
    )?;
    // Any other Secret may be a rescued state, or one that has not been migrated.
    let Some(states) = secrets
        .iter()
        .map(|it| it.labels().get(LABEL))
        .collect::<Option<BTreeSet<_>>>()
    else {
        return Ok(());
    };
    let states = Vec::from_iter(states.into_iter().map(|label| Store {
        secrets: Secrets::labelled(client, own, label),
    }));
    for store in &states {
        if store
            .history()
            .await?
            .as_ref()
            .is_none_or(History::holds_resources)
        {
            return Ok(());
        }
    }
    for Store { secrets } in &states {
        for secret in secrets.list().await? {
            secrets.protect(&secret, false).await?;
        }
    }
    namespaces::tie_claim(client, state).await?;
    let deleted = Api::<Namespace>::all(client.clone())
        .delete(&name, &same_uid(state))
        .await;
    deleted.map_err(cluster::Error::attempting(format!(
        "delete the namespace {name}"
    )))?;
    tracing::info!(
        namespace = name,
        "deleted a state namespace that held no resources"
    );
    Ok(())
}

//! Looks after a state's Secrets between Jobs: seals, prunes, protects, and puts back what was deleted.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::store::StateStore;
use crate::cluster;
use crate::state::{Error, History, Listed, Retention, Secrets};

/// How the name of a Secret's stand-in begins, while the Secret itself is being created again.
const COPY: &str = "copy-";

/// Brings the Secrets in line with the history. Returns the names of those that had been deleted.
///
/// Call it only for the Stack that owns the state, while it has no Job and nobody holds the lock.
pub async fn tidy(state: &mut StateStore, limits: Retention) -> Result<Vec<String>, Error> {
    let (store, secrets) = (&state.store, &state.store.secrets);
    if let Some(current) = state
        .history
        .current()
        .filter(|_| state.history.is_drafted())
    {
        for name in secrets.chunks(current) {
            secrets.seal(&name).await?;
        }
    }
    // Listing comes first. A chunk that a person writes after it is then not mistaken for a stray.
    let mut listed = secrets.list().await?;
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    let close = |history: &mut History| {
        history.draft = None;
        history.prune(limits);
    };
    state.history = store.update_from(&state.history, close).await?;
    listed.retain(|secret| secret.name_any() != secrets.head());
    listed.extend(secrets.find(&secrets.head()).await?);

    let versions = state.history.versions.iter();
    let needed = BTreeSet::from_iter(
        versions
            .flat_map(|it| secrets.chunks(it))
            .chain([secrets.head()]),
    );
    let (is_protected, mut recreated) = (state.history.holds_resources(), Vec::new());
    let is_deleted = |name: &str| {
        listed
            .iter()
            .any(|it| it.name_any() == name && it.metadata.deletion_timestamp.is_some())
    };
    for secret in &listed {
        let name = secret.name_any();
        if needed.contains(&name) && is_deleted(&name) {
            recreate(secrets, secret).await?;
            recreated.push(name);
        } else if needed.contains(&name) {
            secrets.protect(secret, is_protected).await?;
        } else if secrets.parse_chunk(&name).is_some()
            || original(secrets, &name).is_some_and(|it| !is_deleted(it))
        {
            secrets.delete(secret).await?;
        }
    }
    Ok(recreated)
}

/// Creates each Secret that a crash has left only a copy of. Returns whether there was one.
pub async fn finish_recreating(
    secrets: &Secrets,
    listed: &[Listed],
) -> Result<bool, cluster::Error> {
    let names = BTreeSet::from_iter(listed.iter().map(ResourceExt::name_any));
    let mut has_created = false;
    for copy in &names {
        if let Some(name) = original(secrets, copy).filter(|name| !names.contains(*name))
            && let Some(content) = secrets.get(copy).await?
        {
            has_created |= secrets.create(&renamed(secrets, &content, name)).await?;
        }
    }
    Ok(has_created)
}

/// Kubernetes cannot take a deletion back, so the Secret is let go and created again. A copy
/// stands in for it meanwhile.
async fn recreate(secrets: &Secrets, deleted: &Listed) -> Result<(), cluster::Error> {
    let name = deleted.name_any();
    let content = secrets.get(&name).await?;
    let content = content.filter(|it| it.resource_version() == deleted.resource_version());
    let (content, copy_name) = (
        content.ok_or(cluster::Error::Stale)?,
        format!("{COPY}{name}"),
    );
    let copy = renamed(secrets, &content, &copy_name);
    if !secrets.create(&copy).await? {
        secrets.overwrite(&copy_name, &copy).await?;
    }
    secrets.protect(deleted, false).await?;
    // Another finalizer may still hold the old one. The copy stays until that has gone.
    if secrets.create(&renamed(secrets, &content, &name)).await?
        && let Some(copy) = secrets.find(&copy_name).await?
    {
        secrets.delete(&copy).await?;
    }
    Ok(())
}

/// The name of the Secret that this is a copy of.
fn original<'a>(secrets: &Secrets, copy: &'a str) -> Option<&'a str> {
    let name = copy.strip_prefix(COPY)?;
    (name == secrets.head() || secrets.parse_chunk(name).is_some()).then_some(name)
}

fn renamed(secrets: &Secrets, content: &Secret, name: &str) -> Secret {
    Secret {
        metadata: secrets.metadata(name, true),
        data: content.data.clone(),
        immutable: secrets.parse_chunk(name).map(|_| true),
        ..Secret::default()
    }
}

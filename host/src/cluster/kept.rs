//! Kept copies: Secrets that hold what an object's deletion needs, and outlast a namespace's deletion.
//!
//! A copy's name is a digest of its content. Objects in one namespace therefore share equal copies,
//! and replaced content is detected. A finalizer keeps a copy readable until no object's
//! `status.kept` names it.
//!
//! The name also says which kinds may use the copy. An operator that may not list one kind can
//! therefore still delete the copies of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::core::{ListMeta, Request};
use kube::{Api, Resource};
use serde::Deserialize;

use super::kept_index::{KEPT, PREFIX, is_copy};
use super::requests::{is_installed, remove_finalizer, same_uid};
use super::{Cluster, Error, Key, MANAGED_BY, MANAGER, status_code};
use crate::api::Managed;
use crate::lifecycle::{backoff, digest};

/// How often the sweep checks the copies that no object of this process uses.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The shortest time between sweeps. A sweep lists objects, so a burst of deletions shares one.
const SWEEP_GAP: Duration = Duration::from_secs(1);

/// The kinds that share copies, whose stored names have no kind in them.
const SHARING_KINDS: [&str; 2] = ["Workspace", "Stack"];

/// The content of a copy.
pub type Data = BTreeMap<String, Vec<u8>>;

/// A kind whose objects keep copies.
pub struct Keeper {
    resource: ApiResource,
    finalizer: &'static str,
}

impl Keeper {
    /// The keeper for the kind `K`.
    pub fn of<K: Managed>() -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            finalizer: K::FINALIZER,
        }
    }

    fn may_use(&self, copy: &str) -> bool {
        let digest = copy.strip_prefix(&prefix_for(&self.resource.kind));
        digest.is_some_and(|digest| !digest.contains('-'))
    }
}

/// Creates a copy for the object `user`, unless an equal copy exists. Returns the copy's name.
pub async fn create(
    cluster: &Cluster,
    user: &Key,
    purpose: &str,
    data: Data,
) -> Result<String, Error> {
    let (namespace, versions) = (&user.namespace, &cluster.secret_versions);
    let name = name_for(user, &data);
    cluster.kept.add_used(user, &name);

    let existing = versions
        .get(&cluster.api(namespace), &name, user, None)
        .await?;
    if existing.is_some() {
        return Ok(name);
    }
    let (api, secret) = (cluster.api(namespace), secret(&name, data));
    let created = api.create(&PostParams::default(), &secret).await;
    versions.invalidate(namespace, &name);
    let attempt = Error::attempting(format!("keep a copy of {purpose} for deletion"));
    match created {
        Err(error) if status_code(&error) != Some(409) => Err(attempt(error)),
        _ => Ok(name),
    }
}

/// The name of the copy that has this content, for the object `user`.
pub fn name_for(user: &Key, data: &Data) -> String {
    let content = data.iter().flat_map(|(key, value)| [key.as_bytes(), value]);
    let digest = digest([user.namespace.as_bytes()].into_iter().chain(content));
    format!("{}{}", prefix_for(user.kind), &digest[..32])
}

fn prefix_for(kind: &str) -> String {
    match SHARING_KINDS.contains(&kind) {
        true => PREFIX.to_owned(),
        false => format!("{PREFIX}{}-", kind.to_lowercase()),
    }
}

fn secret(name: &str, data: Data) -> Secret {
    let labels = [(MANAGED_BY, MANAGER), (KEPT, "true")];
    let data = data.into_iter().map(|(k, v)| (k, ByteString(v)));
    Secret {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels.map(|(k, v)| (k.into(), v.into())).into()),
            finalizers: Some(vec![KEPT.to_owned()]),
            ..ObjectMeta::default()
        },
        data: Some(data.collect()),
        immutable: Some(true),
        ..Secret::default()
    }
}

/// Deletes the copies that no object needs any more. Never returns.
pub async fn sweep_kept(cluster: Arc<Cluster>, keepers: Vec<Keeper>) {
    let (mut pause, mut failures) = (SWEEP_INTERVAL, 0);
    loop {
        let _ = tokio::time::timeout(pause, cluster.kept.changed.notified()).await;
        let mut failed = false;
        for namespace in cluster.kept.namespaces() {
            if let Err(error) = sweep_namespace(&cluster, &keepers, &namespace).await {
                tracing::warn!(namespace, %error, "cannot remove unused copies yet");
                failed = true;
            }
        }
        // Retry soon, because a remaining copy blocks the deletion of its namespace.
        (pause, failures) = match failed {
            true => (backoff(SWEEP_GAP, SWEEP_INTERVAL, failures), failures + 1),
            false => (SWEEP_INTERVAL, 0),
        };
        tokio::time::sleep(SWEEP_GAP).await;
    }
}

async fn sweep_namespace(
    cluster: &Cluster,
    keepers: &[Keeper],
    namespace: &str,
) -> Result<(), Error> {
    let mut unused = cluster.kept.unused(namespace);
    // Only a later release can tell whether the copy of an unknown kind is in use.
    unused.retain(|copy| keepers.iter().any(|keeper| keeper.may_use(copy)));
    let mut listed = Ok(());
    for keeper in keepers {
        if let Err(error) = exclude_used(cluster, keeper, namespace, &mut unused).await {
            unused.retain(|copy| !keeper.may_use(copy));
            listed = Err(error);
        }
    }
    for name in unused.intersection(&cluster.kept.unused(namespace)) {
        delete(&cluster.api(namespace), name).await?;
    }
    listed
}

/// Only the fields of a list that show which copies are used. A fully parsed page takes megabytes.
#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<User>,
}

#[derive(Deserialize)]
struct User {
    metadata: UserMetadata,
    #[serde(default)]
    status: UserStatus,
}

#[derive(Deserialize)]
struct UserMetadata {
    #[serde(default)]
    finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
struct UserStatus {
    #[serde(default)]
    kept: BTreeMap<String, String>,
}

/// Removes from `unused` the copies that any object of this kind names in its status.
///
/// This asks the API server, because the index omits objects that are paused, in another shard, of
/// a kind that is not served, or not read yet.
async fn exclude_used(
    cluster: &Cluster,
    keeper: &Keeper,
    namespace: &str,
    unused: &mut BTreeSet<String>,
) -> Result<(), Error> {
    let (client, resource) = (&cluster.client, &keeper.resource);
    let objects = Request::new(DynamicObject::url_path(resource, Some(namespace)));
    let attempt = || Error::attempting(format!("list {}", resource.plural));
    let mut params = ListParams::default().limit(100);
    while unused.iter().any(|copy| keeper.may_use(copy)) {
        let request = objects.list(&params).map_err(kube::Error::BuildRequest);
        let page = client.request::<Page>(request.map_err(attempt())?).await;
        let page = match page.as_ref().err().and_then(status_code) {
            Some(404) => break,
            // The API server authorizes a request before it checks that the kind exists.
            Some(403) if matches!(is_installed(client, resource).await, Ok(false)) => break,
            _ => page.map_err(attempt())?,
        };
        for User { metadata, status } in page.items {
            if metadata.finalizers.iter().any(|it| it == keeper.finalizer) {
                for name in status.kept.values() {
                    unused.remove(name);
                }
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    Ok(())
}

/// Deletes a copy, then removes its finalizer. A crash between the two leaves the copy protected.
async fn delete(api: &Api<Secret>, name: &str) -> Result<(), Error> {
    let attempt = || Error::attempting(format!("delete Secret {name}"));
    let Some(copy) = api.get_opt(name).await.map_err(attempt())?.filter(is_copy) else {
        return Ok(());
    };
    let deleted = api.delete(name, &same_uid(&copy)).await;
    match deleted.map_err(attempt())?.left() {
        Some(terminating) => remove_finalizer(api, &terminating, KEPT).await,
        None => Ok(()),
    }
}

//! Copies of what deletion needs, in Secrets that outlast a namespace's deletion.
//!
//! A copy is named after its content, so equal ones are shared within a namespace and none can
//! be swapped. Its finalizer keeps it readable until no object's `status.kept` names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, PartialObjectMeta,
    PostParams, Preconditions,
};
use kube::core::{ListMeta, Request};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;

use super::handle::remove_finalizer;
use super::{Change, Cluster, Error, Handle, Key, MANAGED_BY, MANAGER, is_installed, status_code};
use crate::api::{Managed, Status};
use crate::lifecycle::digest;

/// Both the label that marks a copy and the finalizer that protects it.
const KEPT: &str = "runwarden.io/kept";
const PREFIX: &str = "runwarden-kept-";

/// How often copies that no object of this process uses are looked into again.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Sweeps list objects, so a burst of deletions shares one.
const SWEEP_GAP: Duration = Duration::from_secs(1);

/// The content of a copy.
pub type Data = BTreeMap<String, Vec<u8>>;

/// A kind whose objects keep copies.
pub struct Keeper {
    resource: ApiResource,
    finalizer: &'static str,
}

/// Which copies exist, and which are in use as far as this process knows.
#[derive(Default)]
pub(super) struct Ledger {
    /// Names, by namespace.
    existing: Mutex<BTreeMap<String, BTreeSet<String>>>,
    used: Mutex<BTreeMap<Key, BTreeSet<String>>>,
    stirred: Notify,
}

impl<K: Managed> Handle<K> {
    /// Keeps a copy for the object's deletion, in place of the last one for the same purpose.
    ///
    /// Its name shows in status and comes from its content, so add something that only
    /// readers of Secrets know to content that could be guessed.
    pub async fn keep(&mut self, purpose: &str, data: Data) -> Result<(), Error> {
        let (cluster, name) = (self.cluster.clone(), name_for(&self.key.namespace, &data));
        cluster
            .kept
            .used
            .lock()
            .entry(self.key.clone())
            .or_default()
            .insert(name.clone());

        let existing = cluster
            .secret_versions
            .get(&cluster.api(&self.key.namespace), &name, &self.key, None)
            .await?;
        if existing.is_none() {
            let created = cluster
                .api::<Secret>(&self.key.namespace)
                .create(&PostParams::default(), &secret(&name, data))
                .await;
            cluster
                .secret_versions
                .invalidate(&self.key.namespace, &name);
            if let Some(error) = created
                .err()
                .filter(|error| status_code(error) != Some(409))
            {
                return Err(Error::attempting(format!(
                    "keep a copy of {purpose} for deletion"
                ))(error));
            }
        }
        self.common().kept.insert(purpose.to_owned(), name);
        Ok(())
    }

    /// The copy that was kept for this purpose. There is none to be had until the object is being deleted.
    pub async fn recall(&self, purpose: &str) -> Result<Option<Data>, Error> {
        let Some(name) = self
            .status
            .common()
            .kept
            .get(purpose)
            .filter(|_| self.is_deleting())
        else {
            return Ok(None);
        };
        let stored = self
            .secret(name)
            .await?
            .and_then(|secret| secret.data.clone());
        let data = stored.map(|stored| {
            stored
                .into_iter()
                .map(|(key, value)| (key, value.0))
                .collect()
        });
        Ok(data.filter(|data| name_for(&self.key.namespace, data) == *name))
    }

    /// Lets go of the copies that the stored status no longer names.
    pub fn settle_kept(&self) {
        let names = self
            .object()
            .status()
            .into_iter()
            .flat_map(|status| status.common().kept.values().cloned());
        self.cluster.kept.set_used(&self.key, names);
    }
}

impl Keeper {
    /// Objects of this kind keep copies.
    pub fn of<K: Managed>() -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            finalizer: K::FINALIZER,
        }
    }
}

/// Deletes the copies that no object needs any more. Never returns.
pub async fn sweep_kept(cluster: Arc<Cluster>, keepers: Vec<Keeper>) {
    let mut pause = SWEEP_INTERVAL;
    let mut backoff = SWEEP_GAP;
    loop {
        let _ = tokio::time::timeout(pause, cluster.kept.stirred.notified()).await;
        let mut failed = false;
        let namespaces: Vec<_> = cluster.kept.existing.lock().keys().cloned().collect();
        for namespace in namespaces {
            if let Err(error) = sweep_namespace(&cluster, &keepers, &namespace).await {
                tracing::warn!(namespace, %error, "cannot remove unused copies yet");
                failed = true;
            }
        }
        // A copy that stays holds up the deletion of its namespace.
        (pause, backoff) = if failed {
            (backoff, (backoff * 2).min(SWEEP_INTERVAL))
        } else {
            (SWEEP_INTERVAL, SWEEP_GAP)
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
    for keeper in keepers {
        strike_off_named(cluster, keeper, namespace, &mut unused).await?;
    }
    for name in unused.intersection(&cluster.kept.unused(namespace)) {
        delete(&cluster.api(namespace), name).await?;
    }
    Ok(())
}

/// As little of a list as says which copies are used. Parsed whole, one page takes megabytes.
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

/// Objects that are paused, in another shard, of a kind that is not served or not yet read use copies
/// too, so ask the API server. Where it will not say, every copy stays.
async fn strike_off_named(
    cluster: &Cluster,
    keeper: &Keeper,
    namespace: &str,
    unused: &mut BTreeSet<String>,
) -> Result<(), Error> {
    let objects = Request::new(DynamicObject::url_path(&keeper.resource, Some(namespace)));
    let attempt = || Error::attempting(format!("list {}", keeper.resource.plural));
    let mut params = ListParams::default().limit(100);
    while !unused.is_empty() {
        let request = objects.list(&params).map_err(kube::Error::BuildRequest);
        let page: Page = match cluster.client.request(request.map_err(attempt())?).await {
            Err(error) if status_code(&error) == Some(404) => break,
            // A request is refused before its kind is looked up.
            Err(error)
                if status_code(&error) == Some(403)
                    && matches!(
                        is_installed(&cluster.client, &keeper.resource).await,
                        Ok(false)
                    ) =>
            {
                break;
            }
            page => page.map_err(attempt())?,
        };
        for User { metadata, status } in page.items {
            if metadata
                .finalizers
                .iter()
                .any(|held| held == keeper.finalizer)
            {
                status
                    .kept
                    .values()
                    .for_each(|name| _ = unused.remove(name));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    Ok(())
}

/// Deletes first and unprotects second, so that a crash between the two leaves a copy that is still protected.
async fn delete(api: &Api<Secret>, name: &str) -> Result<(), Error> {
    let attempt = || Error::attempting(format!("delete Secret {name}"));
    let Some(copy) = api
        .get_opt(name)
        .await
        .map_err(attempt())?
        .filter(|copy| is_copy(&copy.metadata))
    else {
        return Ok(());
    };
    let params = DeleteParams::default().preconditions(Preconditions {
        uid: copy.uid(),
        resource_version: None,
    });
    match api.delete(name, &params).await.map_err(attempt())?.left() {
        Some(terminating) => remove_finalizer(api, &terminating, KEPT).await,
        None => Ok(()),
    }
}

impl Ledger {
    pub(super) fn notice(&self, change: &Change<'_, PartialObjectMeta<Secret>>) {
        let mut existing = self.existing.lock();
        match change {
            Change::Applied(copy) if is_copy(&copy.metadata) => {
                existing
                    .entry(copy.namespace().unwrap_or_default())
                    .or_default()
                    .insert(copy.name_any());
                self.stirred.notify_one();
            }
            Change::Deleted { namespace, name } => {
                if let Some(names) = existing.get_mut(*namespace) {
                    names.remove(*name);
                }
                existing.retain(|_, names| !names.is_empty());
            }
            _ => {}
        }
    }

    pub(super) fn set_used(&self, key: &Key, names: impl IntoIterator<Item = String>) {
        let names: BTreeSet<_> = names.into_iter().collect();
        let mut used = self.used.lock();
        if used
            .remove(key)
            .is_some_and(|before| !before.is_subset(&names))
        {
            self.stirred.notify_one();
        }
        if !names.is_empty() {
            used.insert(key.clone(), names);
        }
    }

    fn unused(&self, namespace: &str) -> BTreeSet<String> {
        let mut names = self
            .existing
            .lock()
            .get(namespace)
            .cloned()
            .unwrap_or_default();
        let used = self.used.lock();
        for name in used
            .iter()
            .filter(|(key, _)| *key.namespace == *namespace)
            .flat_map(|(_, names)| names)
        {
            names.remove(name);
        }
        names
    }
}

fn is_copy(metadata: &ObjectMeta) -> bool {
    metadata
        .name
        .as_ref()
        .is_some_and(|name| name.starts_with(PREFIX))
        && metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(KEPT))
}

fn name_for(namespace: &str, data: &Data) -> String {
    let content = data.iter().flat_map(|(key, value)| [key.as_bytes(), value]);
    format!(
        "{PREFIX}{}",
        &digest([namespace.as_bytes()].into_iter().chain(content))[..32]
    )
}

fn secret(name: &str, data: Data) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(
                [
                    (MANAGED_BY.to_owned(), MANAGER.to_owned()),
                    (KEPT.to_owned(), "true".to_owned()),
                ]
                .into(),
            ),
            finalizers: Some(vec![KEPT.to_owned()]),
            ..ObjectMeta::default()
        },
        data: Some(
            data.into_iter()
                .map(|(key, value)| (key, ByteString(value)))
                .collect(),
        ),
        immutable: Some(true),
        ..Secret::default()
    }
}

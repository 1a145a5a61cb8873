//! Keeps the library of policies in step with their ConfigMaps, and requeues the objects that a change affects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::api::PartialObjectMeta;
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::artifact_store::ArtifactStore;
use super::artifacts::Artifacts;
use super::compilers::{Compilers, blocking};
use super::reporter::Reporter;
use crate::cluster::{Cause, Change, Cluster, Key, Severity, watch, watch_in_pages};
use crate::metrics::METRICS;
use crate::oci::Packed;
use crate::policy::artifact::Fetched;
use crate::policy::{self, CANDIDATE, Guards, LABEL, Library, RETIRED, Role, Source, Ticket};

/// How long start-up waits for a policy. One that takes longer delays only the steps that it is bound to.
const FIRST_LOAD: Duration = Duration::from_secs(5);
/// How long objects keep their status while such a policy loads, so that a restart changes no condition.
const FIRST_LOAD_GRACE: Duration = Duration::from_secs(20);
/// The backoff after a transient error.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();
/// Each ConfigMap may hold a mebibyte, and a page is parsed whole.
const PAGE_SIZE: u32 = 10;

/// Keeps the library in step with the policy ConfigMaps.
pub struct Loader {
    /// The policies that are loaded.
    pub library: Library,
    cluster: Arc<Cluster>,
    platform: Option<String>,
    /// Every object that has been reconciled.
    users: Mutex<BTreeMap<Key, User>>,
    /// The platform's policies as they were when idle objects were last requeued.
    guards: Mutex<Guards>,
    compilers: Compilers,
    artifacts: Artifacts,
    store: ArtifactStore,
    reporter: Reporter,
    /// The loads of the policies that existed at start-up. It closes once they are all listed.
    first_loads: TaskTracker,
}

#[derive(Default)]
struct User {
    /// Whether a change to any policy could change its next decision.
    asking: bool,
    named: Vec<String>,
}

impl Loader {
    /// `platform` is the policy namespace. Nothing is loaded until [`Loader::follow`] runs.
    pub fn new(
        cluster: Arc<Cluster>,
        library: Library,
        platform: Option<String>,
        artifacts: Artifacts,
        store: ArtifactStore,
    ) -> Arc<Self> {
        Arc::new(Self {
            library,
            cluster,
            platform,
            users: Mutex::default(),
            guards: Mutex::default(),
            compilers: Compilers::new(),
            artifacts,
            store,
            reporter: Reporter::default(),
            first_loads: TaskTracker::new(),
        })
    }

    /// Whether each policy that existed at start-up has loaded, failed or timed out.
    pub fn have_loaded(&self) -> bool {
        self.first_loads.is_closed() && self.first_loads.is_empty()
    }

    /// Waits for [`Loader::have_loaded`].
    pub async fn loaded(&self) {
        self.first_loads.wait().await;
    }

    /// Watches the policy ConfigMaps. Never returns.
    pub async fn follow(self: &Arc<Self>) {
        let apis = self.apis();
        let labels = format!("{LABEL} in (true,{CANDIDATE},{RETIRED})");
        watch_in_pages(apis, Some(&labels), PAGE_SIZE, |change| match change {
            Change::Applied(retired) if retired.labels().get(LABEL) == Some(&RETIRED.into()) => {
                let (namespace, name) =
                    (retired.namespace().unwrap_or_default(), retired.name_any());
                tracing::info!(namespace, name, "a policy was retired");
                self.store.forget(&namespace, &name);
                self.library.retire(&namespace, &name);
                self.reporter.forget(&namespace, &name);
                self.requeue_users(&namespace, true);
            }
            Change::Applied(config_map) => {
                if self.reporter.notice(config_map) {
                    self.begin_load(config_map);
                }
            }
            Change::Deleted { namespace, name } => self.remove(namespace, name),
            Change::Listed => _ = self.first_loads.close(),
        })
        .await;
    }

    /// Keeps the stored artifacts in step with the policies. Never returns.
    pub async fn sweep_artifacts(&self) {
        self.loaded().await;
        self.store.sweep(self.apis(), &self.library).await;
    }

    /// Watches everything that objects refer to, and reports a ConfigMap whose policy label is
    /// mistyped. Never returns.
    pub async fn follow_references(&self) {
        let report = |change: &Change<'_, PartialObjectMeta<ConfigMap>>| {
            if let Change::Applied(config_map) = change
                && let Some(miss) = policy::near_miss(config_map.labels(), config_map.annotations())
            {
                let message = format!(
                    "This ConfigMap is not a policy, because {miss}. Give it the label {LABEL}=true."
                );
                self.warn(config_map.object_ref(&()), "PolicyLabelInvalid", message);
            }
        };
        let platform = self.unserved_platform().map(|name| self.cluster.api(name));
        tokio::join!(
            self.cluster.follow_references(report),
            watch(platform, None, |change| report(&change))
        );
    }

    /// Says on each policy's ConfigMap whether it is loaded. `selector` is this shard's. Never
    /// returns.
    pub async fn report(&self, selector: Option<&str>) {
        (self.reporter.run(&self.cluster, &self.library, selector)).await;
    }

    /// Sets whether the object is requeued when a policy that could bind to it changes.
    pub fn set_asking(&self, key: &Key, asking: bool) {
        self.users.lock().entry(key.clone()).or_default().asking = asking;
    }

    /// Records which policies the object names, and loads any of them that is not loaded.
    pub fn set_named(self: &Arc<Self>, key: &Key, names: &[String]) {
        let mut users = self.users.lock();
        let user = users.entry(key.clone()).or_default();
        self.library
            .update_references(&key.namespace, &user.named, names);
        if std::mem::replace(&mut user.named, names.to_vec()) != names {
            self.reporter.wake();
        }
        let others = (names.iter()).filter_map(|it| self.library.other_version(&key.namespace, it));
        for name in names.iter().chain(&Vec::from_iter(others)) {
            if let Some(ticket) = self.library.reload(&key.namespace, name) {
                let fetch = self
                    .clone()
                    .fetch(ticket, key.namespace.clone(), name.clone());
                tokio::spawn(fetch);
            }
        }
    }

    /// Loads the kept copy of a named policy, unless it is loaded already. `artifact` is the kept
    /// copy of its artifact, or is empty.
    pub fn restore(self: &Arc<Self>, copy: &Source, artifact: Arc<[u8]>) {
        if let Some(ticket) = self.library.reload_copy(copy) {
            let about = reference(&copy.namespace, &copy.name);
            tokio::spawn(self.clone().load(ticket, copy.clone(), artifact, about));
        }
    }

    /// Drops an object that is gone, or no longer ours.
    pub fn forget(&self, key: &Key) {
        if let Some(user) = self.users.lock().remove(key) {
            self.library
                .update_references(&key.namespace, &user.named, &[]);
        }
    }

    /// The APIs that together cover every policy.
    fn apis(&self) -> Vec<Api<ConfigMap>> {
        let mut apis = self.cluster.served();
        apis.extend(self.unserved_platform().map(|name| self.cluster.api(name)));
        apis
    }

    fn unserved_platform(&self) -> Option<&String> {
        let served = &self.cluster.namespaces;
        (self.platform.as_ref()).filter(|name| !served.is_empty() && !served.contains(name))
    }

    fn remove(&self, namespace: &str, name: &str) {
        tracing::info!(namespace, name, "a policy was removed");
        self.reporter.forget(namespace, name);
        self.store.forget(namespace, name);
        if self.library.remove(namespace, name) {
            let message = format!(
                "The platform policy {name} has gone, so the objects that it guarded take no \
                 irreversible action. Restore it or, to end its protection, give a ConfigMap \
                 {namespace}/{name} the label {LABEL}={RETIRED}."
            );
            self.warn(reference(namespace, name), "PolicyRemoved", message);
        }
        self.requeue_users(namespace, false);
    }

    fn begin_load(self: &Arc<Self>, config_map: &ConfigMap) {
        let (source, about) = (Source::from(config_map), config_map.object_ref(&()));
        self.store.note(&source);
        let role =
            Role::of(config_map.labels(), config_map.annotations()).unwrap_or_else(|error| {
                let message = format!("The policy answers without a candidate: {error}");
                self.warn(about.clone(), "RolloutInvalid", message);
                Role::Policy
            });
        let Some(ticket) = self.library.mark_loading_as(&source, role) else {
            let (namespace, name) = (&source.namespace, &source.name);
            tracing::info!(
                namespace,
                name,
                "a policy is not loaded until an object names it and its budget has room"
            );
            if let Err(error) = self.library.check(&source) {
                self.report_invalid(about, &source, &error);
            }
            return self.requeue_users(namespace, false);
        };
        // Objects do not record a policy that is loading, so the end of the load must count as a change.
        if self.library.is_platform(&source.namespace) {
            self.requeue_users(&source.namespace, false);
        }
        let is_first = !self.first_loads.is_closed();
        if is_first {
            self.library.postpone_during_load(&ticket, FIRST_LOAD_GRACE);
        }
        let load = tokio::spawn(self.clone().load(ticket, source, Arc::default(), about));
        if is_first {
            self.first_loads.spawn(timeout(FIRST_LOAD, load));
        }
    }

    /// Reads and loads a policy that was left unloaded. If it has changed or gone, the watch reports that.
    async fn fetch(self: Arc<Self>, ticket: Ticket, namespace: Arc<str>, name: String) {
        let api = self.cluster.api::<ConfigMap>(&namespace);
        let read = (|| api.get_opt(&name)).retry(RETRY).notify(|error, pause| {
            tracing::warn!(%namespace, name, %error, ?pause, "a policy will be read again");
        });
        let found = read.await.ok().flatten();
        let found = found.map(|it| (Source::from(&it), it.object_ref(&())));
        if let Some((source, about)) = found.filter(|it| self.library.is_for(&ticket, &it.0)) {
            self.load(ticket, source, Arc::default(), about).await;
        }
    }

    /// Loads a policy. One whose artifact is refused is tried again for as long as it is not edited,
    /// so that a new signature or a mended pull Secret takes effect by itself.
    async fn load(
        self: Arc<Self>,
        ticket: Ticket,
        source: Source,
        kept: Arc<[u8]>,
        about: ObjectReference,
    ) {
        let source = Arc::new(source);
        let (namespace, name) = (&source.namespace, &source.name);
        if self.library.is_loaded(&ticket) {
            tracing::info!(namespace, name, "loaded a policy, which was in memory");
            return self.requeue_users(namespace, false);
        }
        let mut reported = None;
        for pause in RETRY.build() {
            let fetched = self.artifacts.fetch(&source, &kept).await;
            if let Ok(Some(fetched)) = &fetched {
                self.library.reserve(&ticket, fetched);
                if fetched.is_new {
                    self.store(&source, &fetched.packed, &about).await;
                }
            }
            let error = self.insert(&ticket, &source, fetched).await.err();
            if error.is_none() || error != reported {
                self.requeue_users(namespace, false);
                match &error {
                    None => tracing::info!(namespace, name, "loaded a policy"),
                    Some(error) => self.report_invalid(about.clone(), &source, error),
                }
            }
            reported = error.filter(policy::Error::may_heal);
            if reported.is_some() {
                sleep(pause).await;
            }
            if reported.is_none() || !self.library.is_for(&ticket, &source) {
                break;
            }
        }
    }

    async fn insert(
        self: &Arc<Self>,
        ticket: &Ticket,
        source: &Arc<Source>,
        fetched: Result<Option<Fetched>, policy::Error>,
    ) -> Result<(), policy::Error> {
        let (namespace, name) = (&source.namespace, &source.name);
        let tenant = Some(namespace.as_str()).filter(|it| !self.library.is_platform(it));
        // A stock or refused policy compiles nothing, so it need not queue behind modules.
        let compiles = match &fetched {
            Ok(None) => !source.binary_data.is_empty() || source.has_rego(),
            other => other.is_ok(),
        };
        let fetched = Arc::new(fetched);
        let insert = || async {
            let (loader, ticket) = (self.clone(), ticket.clone());
            let (source, fetched) = (source.clone(), fetched.clone());
            let insert =
                blocking(move || loader.library.insert_fetched(&ticket, &source, &fetched));
            match compiles {
                true => self.compilers.run(tenant, insert).await,
                false => insert.await,
            }
        };
        let retrying = insert.retry(RETRY).when(policy::Error::is_transient);
        (retrying.notify(|error, pause| {
            tracing::warn!(namespace, name, %error, ?pause, "a policy will be loaded again");
        }))
        .await
    }

    /// A policy whose artifact cannot be stored is loaded all the same, and the sweep tries again.
    async fn store(&self, source: &Source, packed: &Packed, about: &ObjectReference) {
        let are_listed = self.first_loads.is_closed();
        if let Err(error) = self
            .store
            .write(&source.namespace, packed, are_listed)
            .await
        {
            let message = format!(
                "The artifact of policy {} is not stored in the cluster yet, so after a restart the \
                 policy would need its registry: {error}.",
                source.name
            );
            self.warn(about.clone(), "PolicyArtifactNotStored", message);
        }
    }

    fn report_invalid(&self, about: ObjectReference, source: &Source, error: &policy::Error) {
        METRICS.policy_invalid();
        let message = format!(
            "Policy {}/{} is invalid, and holds its steps unless it is a shadow or a candidate: {error}",
            source.namespace, source.name
        );
        self.warn(about, "PolicyInvalid", message);
    }

    fn warn(&self, about: ObjectReference, reason: &'static str, message: String) {
        let cluster = self.cluster.clone();
        tokio::spawn(async move {
            cluster
                .raise(about, Severity::Warning, reason, &message)
                .await
        });
    }

    /// Requeues idle objects too if the platform's policies have changed, so that each records which guard it.
    fn requeue_users(&self, namespace: &str, retired: bool) {
        self.reporter.wake();
        let everywhere = self.library.is_platform(namespace);
        let idle_too = everywhere && {
            let (mut known, guards) = (self.guards.lock(), self.library.guards());
            std::mem::replace(&mut *known, guards) != *known || retired
        };
        for (key, user) in self.users.lock().iter() {
            if idle_too || user.asking && (everywhere || *key.namespace == *namespace) {
                self.cluster.queue.requeue(key, Cause::Routine);
            }
        }
    }
}

/// A reference to a ConfigMap that may be gone.
fn reference(namespace: &str, name: &str) -> ObjectReference {
    ObjectReference {
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        ..ConfigMap::default().object_ref(&())
    }
}

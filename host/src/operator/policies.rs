//! Keeps the library of policies in step with their ConfigMaps, and asks them on an object's behalf.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::{Resource, ResourceExt};
use runwarden_sdk::DeletionPolicy;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::task::TaskTracker;

use crate::api::Managed;
use crate::cluster::{Cause, Change, Cluster, Error, Handle, Key, Severity, lock, watch};
use crate::lifecycle::{self, Context, Observation, Outcome, Reason, Subject};
use crate::metrics::METRICS;
use crate::policy::{self, Library, Sandbox, Source, Ticket};

/// In `status.kept`, what comes before a policy's name; and the key of its copy.
const PURPOSE: &str = "policy/";
const COPY_KEY: &str = "policy";
/// Compiling takes a core and much memory, so only a few modules compile at once.
const COMPILERS: usize = 4;
const AFTER_TRANSIENT_ERROR: Duration = Duration::from_secs(1);
/// The condition that warns of a broken policy before any step needs it.
const USABLE: &str = "PoliciesUsable";

pub struct Policies {
    cluster: Arc<Cluster>,
    library: Library,
    platform: Option<String>,
    /// The objects to which a change of policy could matter now.
    asking: Mutex<BTreeSet<Key>>,
    compilers: Semaphore,
    /// The loads of the policies that there were at the start. It closes when they are all known.
    first_loads: TaskTracker,
}

impl Policies {
    pub fn new(cluster: Arc<Cluster>, sandbox: Sandbox, platform: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            library: Library::new(sandbox, platform.clone()),
            platform,
            asking: Mutex::default(),
            compilers: Semaphore::new(COMPILERS),
            first_loads: TaskTracker::new(),
        })
    }

    /// Whether the policies that there were at the start have loaded, or failed to.
    pub fn have_loaded(&self) -> bool {
        self.first_loads.is_closed() && self.first_loads.is_empty()
    }

    /// Waits for [`Policies::have_loaded`].
    pub async fn loaded(&self) {
        self.first_loads.wait().await;
    }

    /// Watches the policy ConfigMaps. Never returns.
    pub async fn follow(self: &Arc<Self>) {
        let served = &self.cluster.namespaces;
        let unserved_platform = self
            .platform
            .iter()
            .filter(|name| !served.is_empty() && !served.contains(name));
        let apis = self
            .cluster
            .served::<ConfigMap>()
            .into_iter()
            .chain(unserved_platform.map(|name| self.cluster.api(name)));
        watch(
            apis.collect::<Vec<_>>(),
            Some(&format!("{}=true", policy::LABEL)),
            |change| match change {
                Change::Applied(config_map) => self.begin_load(config_map),
                Change::Deleted { namespace, name } => {
                    tracing::info!(namespace, name, "a policy was removed");
                    self.library.remove(namespace, name);
                    self.wake_askers(namespace);
                }
                Change::Listed => _ = self.first_loads.close(),
            },
        )
        .await;
    }

    /// Says whether the object should get a pass when a policy that could bind to it changes.
    pub fn set_asking(&self, key: &Key, asking: bool) {
        let mut askers = lock(&self.asking);
        _ = if asking {
            askers.insert(key.clone())
        } else {
            askers.remove(key)
        };
    }

    /// Keeps a copy of each policy that the object names, since a namespace's deletion takes its ConfigMaps first.
    pub async fn keep_named<K: Managed>(&self, handle: &mut Handle<K>) -> Result<(), Error> {
        if handle.is_deleting() {
            return Ok(());
        }
        let needed = handle.object().deletion_policy() != DeletionPolicy::Retain;
        let names = policy::named(handle.object().annotations())
            .into_iter()
            .filter(|_| needed);
        let names: Vec<_> = names.map(str::to_owned).collect();
        let is_named = |name: &str| names.iter().any(|named| named == name);
        handle
            .common()
            .kept
            .retain(|purpose, _| purpose.strip_prefix(PURPOSE).is_none_or(is_named));
        for name in &names {
            let source = self.library.source(&handle.key.namespace, name);
            if let Some(copy) = source.and_then(|source| source.to_bytes().ok()) {
                handle
                    .keep(
                        &format!("{PURPOSE}{name}"),
                        [(COPY_KEY.to_owned(), copy)].into(),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// Runs the lifecycle with the object's policies, off the async threads. Gives the observation back.
    pub async fn decide<K: Managed>(
        self: &Arc<Self>,
        handle: &mut Handle<K>,
        subject: Subject,
        seen: Observation,
        context: Context,
    ) -> Result<(Observation, Outcome), Error> {
        let (policies, copies, memory) = (
            self.clone(),
            self.recall_named(handle).await?,
            handle.memory().clone(),
        );
        let (now, span) = (context.now, tracing::Span::current());
        let (seen, outcome, unusable) = blocking(move || {
            let _entered = span.enter();
            let mut chain = policies.library.chain(&subject.object, &copies);
            let outcome = lifecycle::decide(&subject, &seen, memory, &mut chain, &context);
            for receipt in chain.take_receipts() {
                METRICS.policy_asked(receipt.step, receipt.elapsed);
                tracing::debug!(?receipt, "asked a policy");
            }
            let unusable: Vec<_> = chain
                .unusable()
                .map(|(name, why)| format!("Policy {name} cannot be used: {why}."))
                .collect();
            (seen, outcome, unusable)
        })
        .await;

        if unusable.is_empty() {
            handle.common().clear_condition(USABLE);
        } else {
            let message = lifecycle::errors::printable(&unusable.join(" "), 1000);
            handle
                .common()
                .set_condition(USABLE, false, Reason::PolicyFault, &message, now);
        }
        Ok((seen, outcome))
    }

    async fn recall_named<K: Managed>(&self, handle: &Handle<K>) -> Result<Vec<Source>, Error> {
        let mut copies = Vec::new();
        for name in policy::named(handle.object().annotations()) {
            if !self.library.contains(&handle.key.namespace, name) {
                let data = handle.recall(&format!("{PURPOSE}{name}")).await?;
                copies.extend(data.and_then(|data| Source::from_bytes(data.get(COPY_KEY)?).ok()));
            }
        }
        Ok(copies)
    }

    fn begin_load(self: &Arc<Self>, config_map: &ConfigMap) {
        let source = source(config_map);
        let ticket = self.library.mark_loading(&source.namespace, &source.name);
        let load = self
            .clone()
            .load(ticket, source, config_map.object_ref(&()));
        if self.first_loads.is_closed() {
            tokio::spawn(load);
        } else {
            self.first_loads.spawn(load);
        }
    }

    async fn load(self: Arc<Self>, ticket: Ticket, source: Source, about: ObjectReference) {
        let result = loop {
            // The library compiles nothing for a stock policy, so that need not queue behind modules.
            let _compiler = if source.binary_data.is_empty() {
                None
            } else {
                self.compilers.acquire().await.ok()
            };
            let (policies, ticket, source) = (self.clone(), ticket.clone(), source.clone());
            match blocking(move || policies.library.insert(&ticket, source)).await {
                Err(error) if error.is_transient() => {
                    tokio::time::sleep(AFTER_TRANSIENT_ERROR).await
                }
                result => break result,
            }
        };
        self.wake_askers(&source.namespace);
        match result {
            Ok(()) => tracing::info!(
                namespace = source.namespace,
                name = source.name,
                "loaded a policy"
            ),
            Err(error) => {
                METRICS.policy_invalid();
                let message = format!(
                    "Policy {}/{} is invalid, and holds its steps: {error}",
                    source.namespace, source.name
                );
                self.cluster
                    .raise(about, Severity::Warning, "PolicyInvalid", &message)
                    .await;
            }
        }
    }

    fn wake_askers(&self, namespace: &str) {
        let everywhere = self.platform.as_deref() == Some(namespace);
        for key in lock(&self.asking)
            .iter()
            .filter(|key| everywhere || *key.namespace == *namespace)
        {
            self.cluster.queue.wake(key, Cause::Routine);
        }
    }
}

fn source(config_map: &ConfigMap) -> Source {
    let binary_data = config_map.binary_data.iter().flatten();
    Source {
        namespace: config_map.namespace().unwrap_or_default(),
        name: config_map.name_any(),
        data: config_map.data.clone().unwrap_or_default(),
        binary_data: binary_data
            .map(|(key, value)| (key.clone(), value.0.clone()))
            .collect(),
    }
}

/// Runs `work` on a thread that may block. A panic in it goes on in the caller.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels blocking work.
        Err(Err(_)) => std::future::pending().await,
    }
}

//! Keeps the library of policies in step with their ConfigMaps, and asks them on an object's behalf.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::{Resource, ResourceExt};
use runwarden_sdk::DeletionPolicy;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::compilers::Compilers;
use crate::api::Managed;
use crate::cluster::{Cause, Change, Cluster, Error, Handle, Key, Severity, watch};
use crate::lifecycle::{self, Context, Observation, Outcome, Reason, Subject};
use crate::metrics::METRICS;
use crate::mutex::lock;
use crate::policy::{self, Library, Sandbox, Source, Ticket};

/// In `status.kept`, what comes before a policy's name; and the key of its copy.
const PURPOSE: &str = "policy/";
const COPY_KEY: &str = "policy";
/// How long start-up waits for a policy. One that takes longer holds only its own steps.
const FIRST_LOAD: Duration = Duration::from_secs(5);
const AFTER_TRANSIENT_ERROR: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The condition that warns of a broken policy before any step needs it.
const USABLE: &str = "PoliciesUsable";

pub struct Policies {
    cluster: Arc<Cluster>,
    library: Library,
    platform: Option<String>,
    /// The objects to which a change of policy could matter now.
    asking: Mutex<BTreeSet<Key>>,
    compilers: Compilers,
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
            compilers: Compilers::new(),
            first_loads: TaskTracker::new(),
        })
    }

    /// Whether the policies that there were at the start have loaded, failed to, or had their time.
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
            if let Some(copy) = self.library.copy(&handle.key.namespace, name) {
                handle
                    .keep(
                        &format!("{PURPOSE}{name}"),
                        [(COPY_KEY.to_owned(), copy.to_vec())].into(),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// Runs the lifecycle with the object's policies, off the async threads. Gives the observation back.
    ///
    /// If a policy is busy with other objects, nothing is decided, and another pass is asked for.
    pub async fn decide<K: Managed>(
        self: &Arc<Self>,
        handle: &mut Handle<K>,
        subject: Subject,
        seen: Observation,
        context: Context,
    ) -> Result<Option<(Observation, Outcome)>, Error> {
        let (policies, copies, memory) = (
            self.clone(),
            self.recall_named(handle).await?,
            handle.memory().clone(),
        );
        let (now, span) = (context.now, tracing::Span::current());
        let (seen, outcome, chain) = blocking(move || {
            let _entered = span.enter();
            let mut chain = policies.library.chain(&subject.object, &copies);
            let outcome = lifecycle::decide(&subject, &seen, memory, &mut chain, &context);
            for receipt in chain.take_receipts() {
                METRICS.policy_asked(receipt.step, receipt.elapsed);
                tracing::debug!(?receipt, "asked a policy");
            }
            (seen, outcome, chain)
        })
        .await;
        if let Some(delay) = chain.postponed() {
            tracing::debug!(?delay, "a policy is busy, so the pass is postponed");
            handle.wake_after(delay);
            return Ok(None);
        }

        let unusable: Vec<_> = chain
            .unusable()
            .map(|(name, why)| format!("Policy {name} cannot be used: {why}."))
            .collect();
        if unusable.is_empty() {
            handle.common().clear_condition(USABLE);
        } else {
            let message = lifecycle::errors::printable(&unusable.join(" "), 1000);
            handle
                .common()
                .set_condition(USABLE, false, Reason::PolicyFault, &message, now);
        }
        Ok(Some((seen, outcome)))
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
        let source = Arc::new(source(config_map));
        let ticket = self.library.mark_loading(&source);
        let about = config_map.object_ref(&());
        let load = tokio::spawn(self.clone().load(ticket, source, about));
        if !self.first_loads.is_closed() {
            self.first_loads.spawn(timeout(FIRST_LOAD, load));
        }
    }

    async fn load(self: Arc<Self>, ticket: Ticket, source: Arc<Source>, about: ObjectReference) {
        let mut pause = AFTER_TRANSIENT_ERROR;
        let result = loop {
            let (policies, ticket, same) = (self.clone(), ticket.clone(), source.clone());
            let insert = blocking(move || policies.library.insert(&ticket, &same));
            // The library compiles nothing for a stock policy, so that need not queue behind modules.
            let inserted = if source.binary_data.is_empty() {
                insert.await
            } else {
                self.compilers.run(insert).await
            };
            match inserted {
                Err(error) if error.is_transient() => {
                    let (namespace, name) = (&source.namespace, &source.name);
                    tracing::warn!(namespace, name, %error, ?pause, "a policy will be loaded again");
                    sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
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

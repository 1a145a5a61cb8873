//! The watches that requeue Stacks, and the little that they keep in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::dependencies::{Commits, Graph, Node};
use super::inputs::{FluxWatches, Listings};
use super::jobs::{JobId, Slots, cleanup, end_lingering, has_finished};
use super::names;
use super::requests::{Namespaced, requeue};
use super::state::{Claim, Owners};
use crate::api::run::{Run, STACK_LABEL};
use crate::api::stack::Stack;
use crate::api::stack::names::state_namespace;
use crate::cluster::{Change, Cluster, Key, OWNER_UID, until_listed, watch};
use crate::runner::git;

/// The watches of Stacks, Runs and Jobs, which must have listed before any reconcile trusts them.
const ESSENTIAL: usize = 3;

/// What the watches have seen.
pub struct Watched {
    pub graph: Mutex<Graph>,
    pub owners: Mutex<Owners>,
    pub commits: Mutex<Commits>,
    pub listings: Mutex<Listings>,
    pub flux: Mutex<FluxWatches>,
    pub slots: Mutex<Slots>,
    /// The Stacks whose Secrets in the state namespace have changed since their last sync began.
    pub state_changed: Mutex<BTreeSet<Key>>,
    /// Each Stack's Runs by name, with the UID that each is labelled with.
    runs: Mutex<BTreeMap<Key, BTreeMap<String, Option<String>>>>,
    /// The repository of each Stack that follows a branch or tag, as webhooks name it.
    repositories: Mutex<BTreeMap<Key, String>>,
    /// How many of the [`ESSENTIAL`] watches have listed. Each Stack and Run wakes those who wait for it.
    watches_listed: tokio::sync::watch::Sender<usize>,
}

impl Watched {
    pub fn new(cap: usize) -> Self {
        Self {
            graph: Mutex::default(),
            owners: Mutex::default(),
            commits: Mutex::default(),
            listings: Mutex::default(),
            flux: Mutex::default(),
            slots: Mutex::new(Slots::new(cap)),
            state_changed: Mutex::default(),
            runs: Mutex::default(),
            repositories: Mutex::default(),
            watches_listed: tokio::sync::watch::Sender::new(0),
        }
    }

    /// Waits until the Jobs are counted and the dependencies known. For a Stack that is being deleted,
    /// also waits until any Stack that came to take its place is known. Returns `false` if it gives up.
    pub async fn catch_up(&self, deleted: Option<&Key>, patience: Duration) -> bool {
        let is_current = || deleted.is_none_or(|key| self.owners.lock().has_seen_deletion(key));
        let mut listings = self.watches_listed.subscribe();
        until_listed(&mut listings, patience, |count| *count >= ESSENTIAL).await
            && (timeout(patience, listings.wait_for(|_| is_current())).await).is_ok()
    }

    /// The Runs that name this Stack and that no Stack has labelled yet.
    pub fn new_runs(&self, stack: &Key) -> Vec<String> {
        let runs = self.runs.lock();
        let runs = runs.get(stack).into_iter().flatten();
        let unowned = runs.filter(|(_, uid)| uid.is_none());
        unowned.map(|(name, _)| name.clone()).collect()
    }

    /// Deletes what an earlier Stack of this name left when someone removed its finalizer. This waits
    /// until its Job has ended. `living` is the UID of the Stack that now has the name.
    pub fn delete_orphans(&self, cluster: &Arc<Cluster>, key: &Key, living: Option<&str>) {
        let mut uids = BTreeSet::new();
        if let Some(runs) = self.runs.lock().get(key) {
            uids.extend(runs.values().flatten().cloned());
        }
        uids.retain(|uid| Some(uid.as_str()) != living);
        let jobs = self.slots.lock().jobs_of(key);
        if uids.is_empty() || (living.is_some() && !jobs.is_empty()) {
            return;
        }
        let (cluster, key) = (cluster.clone(), key.clone());
        tokio::spawn(async move {
            let removed = match jobs.is_empty() {
                true => cleanup::delete_orphans(&cluster, &key, uids).await,
                false => end_lingering(&cluster, jobs).await,
            };
            if let Err(error) = removed {
                tracing::warn!(stack = %key, %error, "cannot remove what a deleted Stack left");
            }
        });
    }

    /// Runs the watches. Never returns.
    pub async fn follow(&self, cluster: &Cluster) {
        let listed = || self.watches_listed.send_modify(|count| *count += 1);
        let stacks = watch(cluster.served::<Stack>(), None, |change| {
            cluster.count_in_fleet::<Stack, _>(&change, |stack| {
                Some(stack.status.as_ref()?.lifecycle.memory.activity.clone())
            });
            let (key, stack) = match change {
                Change::Applied(stack) => (Key::of("Stack", &stack.metadata), Some(stack)),
                Change::Deleted { namespace, name } => (Key::new("Stack", namespace, name), None),
                Change::Listed => return listed(),
            };
            let state = stack.and_then(|stack| stack.status.as_ref()?.state.as_ref());
            self.record_repository(&key, stack);
            let claim = stack.map(|stack| Claim::of(stack, state));
            requeue(cluster, self.owners.lock().watch(&key, claim));
            requeue(cluster, self.graph.lock().set(&key, stack.map(Node::of)));
            self.watches_listed.send_modify(|_| ());
        });
        let on_run =
            |stack: &Key, id: &JobId, run: Option<&Run>| self.record_run(stack, &id.1, run);
        let runs = watch_owned(cluster, None, stack_of_run, listed, on_run);
        let on_job = |stack: &Key, id: &JobId, job: Option<&Job>| match job {
            Some(job) if !has_finished(job) => self.slots.lock().occupy(id.clone(), stack.clone()),
            _ => requeue(cluster, self.slots.lock().release(id)),
        };
        let owner = |job: &Job| names::stack_of(&job.metadata);
        let jobs = watch_owned(cluster, Some(names::JOB), owner, listed, on_job);
        let on_secret =
            |stack: &Key, (namespace, _): &JobId, _: Option<&PartialObjectMeta<Secret>>| {
                if *namespace != *stack.namespace {
                    self.state_changed.lock().insert(stack.clone());
                }
            };
        let owner = |secret: &PartialObjectMeta<Secret>| names::stack_of(&secret.metadata);
        tokio::join!(
            stacks,
            runs,
            jobs,
            self.poll_on_pushes(cluster),
            requeue_on::<Pod>(cluster),
            watch_owned(cluster, Some(STACK_LABEL), owner, || (), on_secret),
            // The lock of a state that has yet to be migrated.
            requeue_on::<Lease>(cluster),
        );
    }

    async fn poll_on_pushes(&self, cluster: &Cluster) {
        let mut pushes = cluster.pushes.subscribe();
        loop {
            // Polling finds what a receiver that has fallen behind misses.
            let Ok(pushed) = pushes.recv().await else {
                continue;
            };
            let repositories = self.repositories.lock();
            for (stack, _) in repositories.iter().filter(|(_, it)| **it == pushed) {
                self.commits.lock().ask(stack);
                requeue(cluster, [stack.clone()]);
            }
        }
    }

    fn record_repository(&self, key: &Key, stack: Option<&Stack>) {
        let git = stack.and_then(|it| it.spec.source.git.as_ref());
        let mut all = self.repositories.lock();
        match git.filter(|git| git.commit.is_none()) {
            Some(git) => all.insert(key.clone(), git::identity(&git.url).to_lowercase()),
            None => all.remove(key),
        };
    }

    fn record_run(&self, stack: &Key, name: &str, run: Option<&Run>) {
        self.watches_listed.send_modify(|_| ());
        let mut all = self.runs.lock();
        let runs = all.entry(stack.clone()).or_default();
        match run {
            Some(run) => runs.insert(name.to_owned(), run.labels().get(OWNER_UID).cloned()),
            None => runs.remove(name),
        };
        if runs.is_empty() {
            all.remove(stack);
        }
    }
}

async fn requeue_on<K: Namespaced + Send + 'static>(cluster: &Cluster) {
    let owner = |object: &PartialObjectMeta<K>| names::stack_of(&object.metadata);
    watch_owned(cluster, Some(STACK_LABEL), owner, || (), |_, _, _| ()).await;
}

/// Watches a kind in the served namespaces and their state namespaces, and requeues each object's
/// Stack. `on_change` gets `None` for an object that was deleted.
async fn watch_owned<K: Namespaced + Send + 'static>(
    cluster: &Cluster,
    labels: Option<&str>,
    owner: impl Fn(&K) -> Option<Key>,
    listed: impl Fn(),
    on_change: impl Fn(&Key, &JobId, Option<&K>),
) {
    let owners = Mutex::new(BTreeMap::new());
    let take = |change: Change<'_, K>| {
        let (stack, id, object) = match change {
            Change::Applied(object) => {
                let id = (object.namespace().unwrap_or_default(), object.name_any());
                let stack = owner(object)?;
                owners.lock().insert(id.clone(), stack.clone());
                (stack, id, Some(object))
            }
            Change::Deleted { namespace, name } => {
                let id = (namespace.to_owned(), name.to_owned());
                (owners.lock().remove(&id)?, id, None)
            }
            Change::Listed => return None,
        };
        on_change(&stack, &id, object);
        requeue(cluster, [stack]);
        Some(())
    };
    let own = watch(cluster.served::<K>(), labels, |change| match change {
        Change::Listed => listed(),
        change => _ = take(change),
    });
    // A state namespace may not exist yet, or grant us nothing, so nothing waits for its listing.
    let state_namespaces: Vec<_> = (cluster.namespaces.iter())
        .map(|namespace| cluster.api::<K>(&state_namespace(namespace)))
        .collect();
    tokio::join!(
        own,
        watch(state_namespaces, labels, |change| _ = take(change))
    );
}

fn stack_of_run(run: &Run) -> Option<Key> {
    let named = Key::new("Stack", run.namespace_name(), &run.spec.stack);
    let marked = names::stack_of(&run.metadata).filter(|stack| *stack.name == run.spec.stack);
    marked.or(Some(named))
}

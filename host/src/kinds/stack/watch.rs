//! The watches that wake Stacks, and the little that is remembered of what they saw.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::{ObjectMeta, PartialObjectMeta};
use parking_lot::Mutex;

use super::commits::{Commits, Followed};
use super::graph::{Graph, Node};
use super::owners::{Claim, Owners};
use super::poll::COMMIT;
use super::requests::Namespaced;
use super::slots::{JobId, Slots};
use super::{liveness, names};
use crate::api::run::{Run, STACK_LABEL};
use crate::api::stack::Stack;
use crate::cluster::{Cause, Change, Cluster, Key, OWNER_UID, Queue, watch};

/// The watches of Stacks, Runs and Jobs, which must have listed before any pass trusts them.
const ESSENTIAL: usize = 3;

/// What the watches have seen.
pub struct Watched {
    pub graph: Mutex<Graph>,
    pub owners: Mutex<Owners>,
    pub commits: Mutex<Commits>,
    pub slots: Mutex<Slots>,
    /// Each Stack's Runs by name, with the UID that each is labelled with.
    runs: Mutex<BTreeMap<Key, BTreeMap<String, Option<String>>>>,
    listings: tokio::sync::watch::Sender<usize>,
}

/// What has become of an object that belongs to a Stack.
enum News<'a, K> {
    Changed(&'a K),
    Gone,
}

impl Watched {
    pub fn new(cap: usize) -> Self {
        Self {
            graph: Mutex::default(),
            owners: Mutex::default(),
            commits: Mutex::default(),
            slots: Mutex::new(Slots::new(cap)),
            runs: Mutex::default(),
            listings: tokio::sync::watch::Sender::new(0),
        }
    }

    /// Waits until the Jobs are counted and the dependencies known.
    pub async fn listed(&self) {
        let mut listings = self.listings.subscribe();
        let _ = listings.wait_for(|count| *count >= ESSENTIAL).await;
    }

    /// The Runs that name this Stack and that no Stack has taken in.
    pub fn new_runs(&self, stack: &Key) -> Vec<String> {
        let runs = self.runs.lock();
        let unowned = runs
            .get(stack)
            .into_iter()
            .flatten()
            .filter(|(_, uid)| uid.is_none());
        unowned.map(|(name, _)| name.clone()).collect()
    }

    /// The UID of each Stack of this name that has Runs.
    pub fn uids(&self, stack: &Key) -> BTreeSet<String> {
        let runs = self.runs.lock();
        let runs = runs.get(stack).into_iter().flatten();
        runs.filter_map(|(_, uid)| uid.clone()).collect()
    }

    /// The Stack no longer waits for a slot.
    pub fn withdraw(&self, stack: &Key, queue: &Queue) {
        requeue(queue, self.slots.lock().withdraw(stack));
    }

    /// The Job has ended, or was never made.
    pub fn release(&self, job: &JobId, queue: &Queue) {
        requeue(queue, self.slots.lock().release(job));
    }

    /// Never returns.
    pub async fn follow(&self, cluster: &Cluster) {
        let listed = || self.listings.send_modify(|count| *count += 1);
        let queue = &cluster.queue;
        let stacks = watch(cluster.served::<Stack>(), None, |change| {
            let (key, stack) = match change {
                Change::Applied(stack) => (Key::of("Stack", &stack.metadata), Some(stack)),
                Change::Deleted { namespace, name } => (Key::new("Stack", namespace, name), None),
                Change::Listed => return listed(),
            };
            let claim = stack.map(|stack| {
                Claim::of(
                    stack,
                    stack.status.as_ref().and_then(|it| it.state.as_ref()),
                )
            });
            requeue(queue, self.owners.lock().watch(&key, claim));
            requeue(queue, self.graph.lock().set(&key, stack.map(node)));
        });
        let runs = belongings(
            cluster,
            None,
            stack_of_run,
            listed,
            |stack, (_, name), news| {
                self.notice_run(stack, name, &news);
            },
        );
        let owner = |job: &Job| names::stack_of(&job.metadata);
        let jobs = belongings(
            cluster,
            Some(names::JOB),
            owner,
            listed,
            |stack, id, news| match news {
                News::Changed(job) if !liveness::has_finished(job) => {
                    self.slots.lock().occupy(id.clone(), stack.clone());
                }
                _ => self.release(id, queue),
            },
        );
        tokio::join!(
            stacks,
            runs,
            jobs,
            wake_on::<Pod>(cluster),
            wake_on::<Secret>(cluster),
            wake_on::<Lease>(cluster),
        );
    }

    fn notice_run(&self, stack: &Key, name: &str, news: &News<'_, Run>) {
        let mut all = self.runs.lock();
        let runs = all.entry(stack.clone()).or_default();
        match news {
            News::Changed(run) => {
                runs.insert(name.to_owned(), run.labels().get(OWNER_UID).cloned())
            }
            News::Gone => runs.remove(name),
        };
        if runs.is_empty() {
            all.remove(stack);
        }
    }
}

async fn wake_on<K: Namespaced + Send + 'static>(cluster: &Cluster) {
    let owner = |object: &PartialObjectMeta<K>| names::stack_of(&object.metadata);
    belongings(cluster, Some(STACK_LABEL), owner, || (), |_, _, _| ()).await;
}

/// Watches a kind in the served namespaces and their state namespaces, and wakes each object's Stack.
async fn belongings<K: Namespaced + Send + 'static>(
    cluster: &Cluster,
    labels: Option<&str>,
    owner: impl Fn(&K) -> Option<Key>,
    listed: impl Fn(),
    notice: impl Fn(&Key, &JobId, News<'_, K>),
) {
    let owners = Mutex::new(BTreeMap::new());
    let take = |change: Change<'_, K>| {
        let (stack, id, news) = match change {
            Change::Applied(object) => {
                let id = (object.namespace().unwrap_or_default(), object.name_any());
                let stack = owner(object)?;
                owners.lock().insert(id.clone(), stack.clone());
                (stack, id, News::Changed(object))
            }
            Change::Deleted { namespace, name } => {
                let id = (namespace.to_owned(), name.to_owned());
                (owners.lock().remove(&id)?, id, News::Gone)
            }
            Change::Listed => return None,
        };
        notice(&stack, &id, news);
        cluster.queue.requeue(&stack, Cause::Progress);
        Some(())
    };
    let own = watch(cluster.served::<K>(), labels, |change| match change {
        Change::Listed => listed(),
        change => _ = take(change),
    });
    // A state namespace may not exist yet, or grant us nothing, so nothing waits for its listing.
    let homes: Vec<_> = (cluster.namespaces.iter())
        .map(|namespace| cluster.api::<K>(&names::home(namespace)))
        .collect();
    tokio::join!(own, watch(homes, labels, |change| _ = take(change)));
}

fn stack_of_run(run: &Run) -> Option<Key> {
    let named = ObjectMeta {
        name: Some(run.spec.stack.clone()),
        namespace: run.namespace(),
        ..ObjectMeta::default()
    };
    let marked = names::stack_of(&run.metadata).filter(|stack| *stack.name == run.spec.stack);
    marked.or(Some(Key::of("Stack", &named)))
}

fn node(stack: &Stack) -> Node {
    let status = stack.status.as_ref();
    let ready = status.and_then(|status| status.lifecycle.common.condition("Ready"));
    let followed = Followed::of(
        stack,
        status.and_then(|status| status.source.commit.as_ref()),
    );
    // A commit is stored a moment before the conditions that it changes.
    let is_handled = (status.zip(followed.as_ref()))
        .is_none_or(|(status, at)| status.lifecycle.memory.has_handled(COMMIT, &at.commit));
    Node {
        depends_on: stack.spec.dependencies(),
        followed,
        ready: stack.metadata.deletion_timestamp.is_none()
            && is_handled
            && ready.is_some_and(|ready| {
                ready.is_true() && ready.observed_generation == stack.metadata.generation
            }),
    }
}

fn requeue(queue: &Queue, stacks: impl IntoIterator<Item = Key>) {
    for stack in stacks {
        queue.requeue(&stack, Cause::Progress);
    }
}

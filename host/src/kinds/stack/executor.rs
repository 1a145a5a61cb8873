//! Connects Stacks to the controller.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::act;
use super::error::StepError;
use super::inputs::{PollCache, Poller, Repositories};
use super::jobs::{JobCache, Jobs};
use super::namespaces::Namespaces;
use super::observe::{CachedPlan, observe, plan_details};
use super::options::Options;
use super::requests::requeue;
use super::state::{self, StateCache};
use super::sync::{Synced, Syncer};
use super::watch::Watched;
use crate::api::approval::Approval;
use crate::api::run::Run;
use crate::api::stack::Stack;
use crate::cluster::outputs::Receipt;
use crate::cluster::{Cluster, Error, Handle, Key};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::lifecycle::{
    Condition, Effect, Failure, Observation, ObservedRun, Reason, Remote, Unavailable,
};
use crate::runner::details::PackedDetails;

/// How long a reconcile waits for watches that show nothing, before status reports an error.
const FIRST_LISTING: Duration = Duration::from_secs(60);

/// The executor of Stacks.
pub struct Stacks {
    options: Options,
    cluster: Arc<Cluster>,
    repositories: Repositories,
    watched: Watched,
}

/// What saves a Stack's next reconcile some work. Losing it costs only that work.
#[derive(Default)]
pub struct Cache {
    polls: PollCache,
    jobs: JobCache,
    plan: CachedPlan,
    outputs: Receipt,
    state: StateCache,
    /// The UID of the state namespace, once it has proved to be ours.
    state_namespace: Option<String>,
}

impl Stacks {
    fn jobs<'a>(&'a self, namespaces: &'a Namespaces, cache: &'a mut JobCache) -> Jobs<'a> {
        let Watched {
            slots, listings, ..
        } = &self.watched;
        Jobs::new(&self.options, slots, listings, namespaces, cache)
    }

    fn stop_waiting_for_slot(&self, key: &Key) {
        requeue(&self.cluster, self.watched.slots.lock().withdraw(key));
    }
}

impl Reconciler for Stacks {
    type Object = Stack;
    type Options = Options;
    type Cache = Cache;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![Stack::crd(), Run::crd(), Approval::crd()]
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        options.defaults.warn();
        shared.cluster.fleet.expect("Stack");
        let http = crate::http::builder().build();
        let http = http.context("cannot prepare the client for git servers")?;
        Ok(Self {
            repositories: Repositories::new(http, shared.cluster.clone()),
            watched: Watched::new(options.max_jobs.get()),
            options: options.clone(),
            cluster: shared.cluster.clone(),
        })
    }

    async fn watch(&self) {
        tokio::join!(
            self.watched.follow(&self.cluster),
            state::sweep(&self.cluster)
        );
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Stack>,
        cache: &mut Cache,
    ) -> Result<Reconciled, Error> {
        run_lifecycle(self, shared, handle, cache).await
    }

    fn forget(&self, key: &Key) {
        self.watched.owners.lock().forget(key);
        self.watched.commits.lock().forget(key);
        self.watched.flux.lock().leave(key, None);
        self.watched.state_changed.lock().remove(key);
        self.stop_waiting_for_slot(key);
        // A Stack that still exists has moved to another shard.
        if !self.watched.graph.lock().contains(key) {
            self.watched.delete_orphans(&self.cluster, key, None);
        }
    }
}

impl Executor for Stacks {
    type Observed = Synced;

    async fn sync(&self, handle: &mut Handle<Stack>, cache: &mut Cache) -> Result<Synced, Error> {
        let mut synced = Synced::default();
        let deleted = Some(&handle.key).filter(|_| handle.is_deleting());
        if !self.watched.catch_up(deleted, FIRST_LISTING).await {
            let message = "Stacks, Runs and Jobs cannot all be listed. Check that the Run CRD is installed, and the operator's RBAC.";
            synced.remote = Remote::Unknown(Condition::stalled(Reason::KubernetesError, message));
            handle.requeue_after(FIRST_LISTING);
            return Ok(synced);
        }
        let namespaces = Namespaces::read(handle, &mut cache.state_namespace).await;
        let namespaces = &namespaces.inspect_err(|_| self.stop_waiting_for_slot(&handle.key))?;
        if self.watched.state_changed.lock().remove(&handle.key) {
            cache.state.checked = None;
        }
        let mut syncer = Syncer {
            handle,
            options: &self.options,
            state: &mut cache.state,
            watched: &self.watched,
            namespaces,
            jobs: self.jobs(namespaces, &mut cache.jobs),
            poller: Poller::new(
                &self.repositories,
                &self.watched.commits,
                self.options.poll_git_in_jobs,
                &mut cache.polls,
            ),
            outputs: &mut cache.outputs,
            synced,
        };
        let result = syncer.run().await;
        if !syncer.jobs.waits_for_slot {
            self.stop_waiting_for_slot(&syncer.handle.key);
        }
        result.map(|()| syncer.synced)
    }

    async fn observe(
        &self,
        handle: &Handle<Stack>,
        cache: &mut Cache,
        synced: &mut Synced,
    ) -> Result<Observation, Error> {
        let dependents = self.watched.graph.lock().dependents(&handle.key);
        observe(handle, synced, dependents, &mut cache.plan).await
    }

    async fn plan_details(
        &self,
        _: &Handle<Stack>,
        _: &mut Cache,
        synced: &Synced,
        run: &ObservedRun,
        with_plan: bool,
    ) -> Result<PackedDetails, Unavailable> {
        plan_details(&self.cluster, &synced.runs, &run.id, with_plan).await
    }

    async fn act(
        &self,
        handle: &mut Handle<Stack>,
        cache: &mut Cache,
        synced: &Synced,
        effect: &Effect,
    ) -> Result<(), Failure> {
        let namespaces = match Namespaces::read(handle, &mut cache.state_namespace).await {
            // A release must work even when nothing can be read.
            Err(_) if matches!(effect, Effect::Release { .. }) => Namespaces::unread(handle),
            read => read.map_err(StepError::from)?,
        };
        let jobs = self.jobs(&namespaces, &mut cache.jobs);
        let runs = &mut synced.runs.clone();
        act::act(handle, &namespaces, runs, jobs, &mut cache.state, effect).await
    }
}

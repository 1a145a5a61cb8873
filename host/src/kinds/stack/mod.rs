//! The backend of Stacks: runs execute in Kubernetes Jobs.
//!
//! It does for a Stack what HCP does for a workspace. It keeps the queue of Runs, gives the next one
//! a Job when there is room, and records what came of it. Whether to start, approve or retry a run
//! is for the lifecycle to say.
//!
//! | In the Stack's namespace | Lasts |
//! |---|---|
//! | Runs, their Jobs, and each Job's report | until the history limit, or the Stack's end |
//! | a Job's order, Role and RoleBinding | while that Job works |
//! | a ServiceAccount | as long as the Stack |
//!
//! None of them has an ownerReference, so no cascade can interrupt an apply. `sweep` removes them.

mod access;
mod act;
mod admission;
mod commits;
mod ending;
mod graph;
mod home;
mod inputs;
mod keep;
mod launch;
mod liveness;
mod manifest;
mod names;
mod observe;
mod options;
mod outputs;
mod owners;
mod poll;
mod quota;
mod reading;
mod references;
mod requests;
mod runs;
mod settle;
mod slots;
mod state;
mod sweep;
mod vault;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, CustomResourceExt};
use runwarden_sdk::Plan;

pub use options::Options;

use self::home::{Home, Site};
use self::requests::Namespaced;
use crate::api::run::Run;
use crate::api::stack::{Stack, StackSpec};
use crate::cluster::outputs::Receipt;
use crate::cluster::{Cluster, Error, Handle, Key};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::lifecycle::{Condition, Effect, Failure, Observation, Reason};

/// How long a pass waits for the watches before status says that they do not work.
const FIRST_LISTING: Duration = Duration::from_secs(60);

/// The backend.
pub struct Stacks {
    options: Options,
    cluster: Arc<Cluster>,
    /// For asking git servers about new commits.
    http: reqwest::Client,
    watched: Arc<watch::Watched>,
}

/// What spares a Stack's next pass some work. Losing it costs only that work.
#[derive(Default)]
pub struct Memo {
    poll: Option<poll::Poll>,
    /// The summary of the plan with this digest.
    plan: Option<(String, Plan)>,
    outputs: Receipt,
    /// The Jobs that the last sweep spared.
    swept: Option<sweep::Spared>,
    /// The UID of the state namespace, once it has proved to be ours.
    home: Option<String>,
    unlock_failure: Option<(Instant, String)>,
    reading: Option<reading::Reading>,
    /// Until when nothing is created after a quota's refusal, and how the Stack stands till then.
    quota: Option<(Instant, Condition)>,
}

/// One Stack while it is observed or acted on.
struct Pass<'a> {
    jobs: &'a Stacks,
    handle: &'a mut Handle<Stack>,
    memo: &'a mut Memo,
    home: Home,
    /// Whether the Stack's namespace is being deleted, and so takes no new Run or Job.
    teardown: bool,
    /// Oldest first.
    runs: Vec<Run>,
    /// The first fault that stops nothing by itself.
    degraded: Option<Condition>,
    /// What keeps the next Run from its Job, or that Job from its work.
    hindrance: Option<Condition>,
    waits_for_slot: bool,
    /// Whether its last turn for a slot went on looking for the commit.
    has_just_polled: bool,
    /// Whether a second Stack waits for the state.
    has_successor: bool,
}

/// Why something cannot be done now.
enum Snag {
    /// For a reason that status should give.
    Blocked(Condition),
    Cluster(Error),
}

impl Reconciler for Stacks {
    type Object = Stack;
    type Options = Options;
    type Cache = Memo;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![Stack::crd(), Run::crd()]
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self {
            http: poll::client()?,
            watched: Arc::new(watch::Watched::new(options.max_jobs.get())),
            options: options.clone(),
            cluster: shared.cluster.clone(),
        })
    }

    async fn watch(&self) {
        self.watched.follow(&self.cluster).await;
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Stack>,
        cache: &mut Memo,
    ) -> Result<Reconciled, Error> {
        run_lifecycle(self, shared, handle, cache).await
    }

    fn forget(&self, key: &Key) {
        self.watched.owners.lock().forget(key);
        self.watched.commits.lock().forget(key);
        self.watched.withdraw(key, &self.cluster.queue);
        // One that exists is another shard's.
        if !self.watched.graph.lock().contains(key) {
            self.sweep_orphans(key, None);
        }
    }
}

impl Executor for Stacks {
    type Observed = Observation;

    async fn observe(
        &self,
        _: &Handle<Stack>,
        _: &mut Memo,
        observed: &mut Observation,
    ) -> Result<Observation, Error> {
        Ok(std::mem::take(observed))
    }

    async fn sync(
        &self,
        handle: &mut Handle<Stack>,
        memo: &mut Memo,
    ) -> Result<Observation, Error> {
        if tokio::time::timeout(FIRST_LISTING, self.watched.listed())
            .await
            .is_err()
        {
            let message = "Stacks, Runs and Jobs cannot all be listed. Check that the Run CRD is installed, and the operator's RBAC.";
            let unlisted = Condition::stalled(Reason::KubernetesError, message);
            return Ok(Observation::unknown(unlisted));
        }
        let mut pass = Pass::new(self, handle, memo);
        let seen = pass.observe().await;
        if let Some(refusal) = seen
            .as_ref()
            .err()
            .filter(|error| quota::is_exceeded(error))
        {
            pass.give_way(refusal).await?;
        }
        if !pass.waits_for_slot {
            self.watched.withdraw(&pass.handle.key, &self.cluster.queue);
        }
        seen
    }

    async fn act(
        &self,
        handle: &mut Handle<Stack>,
        memo: &mut Memo,
        _: &Observation,
        effect: &Effect,
    ) -> Result<(), Failure> {
        Pass::new(self, handle, memo).act(effect).await
    }
}

impl<'a> Pass<'a> {
    fn new(jobs: &'a Stacks, handle: &'a mut Handle<Stack>, memo: &'a mut Memo) -> Self {
        Self {
            jobs,
            handle,
            memo,
            home: Home::Missing,
            teardown: false,
            runs: Vec::new(),
            degraded: None,
            hindrance: None,
            waits_for_slot: false,
            has_just_polled: false,
            has_successor: false,
        }
    }

    fn spec(&self) -> &StackSpec {
        &self.handle.object().spec
    }

    fn api<K: Namespaced>(&self, site: Site) -> Api<K> {
        self.jobs.cluster.api(&self.name_of(site))
    }

    fn degrade(&mut self, why: Condition) {
        self.degraded.get_or_insert(why);
    }
}

impl From<Error> for Snag {
    fn from(error: Error) -> Self {
        Self::Cluster(error)
    }
}

impl From<Condition> for Snag {
    fn from(why: Condition) -> Self {
        Self::Blocked(why)
    }
}

/// Lets `?` pass on a failed request, and keeps what status should say.
fn unless_blocked<T>(result: Result<T, Snag>) -> Result<Result<T, Condition>, Error> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Snag::Blocked(why)) => Ok(Err(why)),
        Err(Snag::Cluster(error)) => Err(error),
    }
}

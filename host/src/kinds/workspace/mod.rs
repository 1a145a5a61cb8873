//! The backend for `Workspace`: HCP Terraform and Terraform Enterprise.
//!
//! | Part | Job |
//! |---|---|
//! | `client`, `remote` | requests within a token's budget, and what their replies mean |
//! | `poller`, `session` | one poller for each token and organization |
//! | `link`, `identity`, `absence` | which workspace is the object's, and whether it is really gone |
//! | `owners` | which of several objects has a workspace |
//! | `settings`, `inputs`, `sync` | making the workspace match its spec |
//! | `observe`, `runs`, `state`, `details` | the observation |
//! | `mirror`, `served` | the status fields and annotations that come of it |
//! | `secrets` | what must not be shown of a run |
//! | `outputs` | the state's outputs, published |
//! | `act`, `source` | the lifecycle's effects, and the code that a run is given |

mod absence;
mod act;
pub mod client;
mod details;
mod foreign_flags;
mod identity;
pub mod inputs;
mod link;
mod mirror;
mod observe;
mod options;
mod outputs;
mod owners;
mod poller;
pub mod remote;
mod runs;
mod secrets;
mod served;
mod session;
mod settings;
mod source;
mod state;
mod sync;
mod trouble;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use self::observe::{Notes, Sight};
pub use self::options::Options;
use self::owners::Owners;
use self::session::Sessions;
use crate::api::workspace::annotations::{PAUSED, TAKE_OVER};
use crate::api::workspace::{LEGACY_FINALIZER, Workspace};
use crate::cluster::{self, Handle};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::lifecycle::{Bounds, Effect, Failure, Observation};

/// Serves Workspaces against one server.
pub struct Workspaces {
    options: Options,
    bounds: Bounds,
    sessions: Sessions,
    owners: Owners,
}

impl Reconciler for Workspaces {
    type Object = Workspace;
    type Options = Options;
    type Cache = Notes;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::workspace::crd()]
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        options.foreign.warn();
        Ok(Self {
            sessions: Sessions::new(
                options.server()?,
                options.poll_interval,
                options.workspace_sync_period,
            ),
            owners: Owners::new(shared.cluster.clone()),
            options: options.clone(),
            bounds: shared.bounds,
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        let is_set = |key| {
            object
                .annotations
                .as_ref()
                .and_then(|all| all.get(key))
                .is_some_and(|value| value == "true")
        };
        let legacy = object
            .finalizers
            .iter()
            .flatten()
            .any(|held| held == LEGACY_FINALIZER);
        !legacy
            && if is_set(PAUSED) {
                is_set(TAKE_OVER)
            } else {
                !self.options.beside_hcp_operator
            }
    }

    async fn watch(&self) {
        self.owners.follow().await;
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Workspace>,
        cache: &mut Notes,
    ) -> Result<Reconciled, cluster::Error> {
        run_lifecycle(self, shared, handle, cache).await
    }
}

impl Executor for Workspaces {
    type Observed = (Observation, Option<Sight>);

    async fn sync(
        &self,
        handle: &mut Handle<Workspace>,
        cache: &mut Notes,
    ) -> Result<Self::Observed, cluster::Error> {
        observe::observe(self, handle, cache).await
    }

    async fn observe(
        &self,
        _: &Handle<Workspace>,
        _: &mut Notes,
        observed: &mut Self::Observed,
    ) -> Result<Observation, cluster::Error> {
        Ok(std::mem::take(&mut observed.0))
    }

    fn report(&self, handle: &mut Handle<Workspace>, observed: &Self::Observed) {
        if let Some(sight) = &observed.1 {
            let deleting = handle.is_deleting();
            mirror::runs(&mut handle.status, sight, deleting);
        }
    }

    async fn act(
        &self,
        handle: &mut Handle<Workspace>,
        cache: &mut Notes,
        observed: &Self::Observed,
        effect: &Effect,
    ) -> Result<(), Failure> {
        act::act(handle, cache, observed.1.as_ref(), effect).await
    }
}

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
mod details;
mod identity;
pub mod inputs;
mod link;
mod mirror;
mod observe;
mod outputs;
mod owners;
mod runs;
mod secrets;
mod served;
mod settings;
mod source;
mod state;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use self::observe::{Notes, Sight};
use self::owners::Owners;
use crate::api::workspace::{LEGACY_FINALIZER, Workspace};
use crate::cluster::{self, Handle};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::hcp::{self, Sessions};
use crate::lifecycle::{Bounds, Effect, Failure, Observation};

/// The flags that apply only to Workspaces.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "workspace")]
pub struct Options {
    /// How often to check what polling cannot see, such as variables and team access
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = hcp::period)]
    workspace_sync_period: Duration,
}

/// Serves Workspaces against one server.
pub struct Workspaces {
    options: Options,
    bounds: Bounds,
    sessions: Arc<Sessions>,
    organizations: sync::Organizations,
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
        Ok(Self {
            sessions: shared.hcp.sessions()?,
            organizations: sync::Organizations::default(),
            owners: Owners::new(shared.cluster.clone()),
            options: options.clone(),
            bounds: shared.bounds,
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        let mut finalizers = object.finalizers.iter().flatten();
        !finalizers.any(|held| held == LEGACY_FINALIZER) && self.sessions.options.serves(object)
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

//! Implements the controller's traits for Workspaces.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use super::attachments::Resyncs;
use super::cache::Cache;
use super::context::Context;
use super::owners::Owners;
use super::sync::{Synced, sync};
use super::{act, link, observe, status};
use crate::api::Managed;
use crate::api::workspace::{LEGACY_FINALIZER, Workspace};
use crate::cluster::{Error, Handle};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::hcp;
use crate::hcp::runs::{self, Periods};
use crate::lifecycle::{Condition, Effect, Failure, Observation, ObservedRun, Reason, Unavailable};
use crate::runner::details::PackedDetails;

/// The flags that apply only to Workspaces.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "workspace")]
pub struct Options {
    /// How often to check what polling cannot see, such as variables and team access
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = hcp::period)]
    workspace_sync_period: Duration,
}

/// Serves Workspaces.
pub struct Workspaces(Context);

/// What one reconcile has found.
#[derive(Default)]
pub struct Findings {
    /// `None` if the workspace does not exist, cannot be read, or belongs to another object.
    synced: Option<Synced>,
    /// The observation to report in that case.
    otherwise: Observation,
}

impl Reconciler for Workspaces {
    type Object = Workspace;
    type Options = Options;
    type Cache = Cache;

    fn crds() -> Vec<CustomResourceDefinition> {
        let approval = <crate::api::approval::Approval as kube::CustomResourceExt>::crd();
        vec![crate::api::workspace::crd(), approval]
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        let sessions = shared.hcp.sessions()?;
        shared.cluster.fleet.expect(Workspace::KIND);
        sessions.occupants.expect(Workspace::KIND);
        let periods = Periods {
            poll: sessions.options.poll_interval,
            sync: options.workspace_sync_period,
            request_deadline: shared.bounds.request_deadline.into(),
        };
        Ok(Self(Context {
            sessions,
            owners: Owners::new(shared.cluster.clone()),
            resyncs: Resyncs::default(),
            periods,
        }))
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        let mut finalizers = object.finalizers.iter().flatten();
        !finalizers.any(|held| held == LEGACY_FINALIZER) && self.0.sessions.options.serves(object)
    }

    async fn watch(&self) {
        self.0.owners.watch(&self.0.sessions).await;
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Workspace>,
        cache: &mut Cache,
    ) -> Result<Reconciled, Error> {
        run_lifecycle(self, shared, handle, cache).await
    }
}

impl Executor for Workspaces {
    type Observed = Findings;

    async fn sync(
        &self,
        handle: &mut Handle<Workspace>,
        cache: &mut Cache,
    ) -> Result<Findings, Error> {
        let mut findings = Findings::default();
        match sync(&self.0, handle, cache).await {
            Ok(Some(synced)) => findings.synced = Some(synced),
            Ok(None) => (cache.failures, findings.otherwise) = (0, Observation::absent()),
            Err(hcp::Error::Cluster(error)) => return Err(error),
            Err(hcp::Error::Condition(why)) if why.reason == Reason::AlreadyOwned => {
                *cache = Cache::default();
                if handle.is_deleting() {
                    link::release_claim(handle).await?;
                }
                findings.otherwise = Observation::foreign(why);
            }
            Err(hcp::Error::Condition(why)) => findings.otherwise = self.failed(handle, cache, why),
        }
        Ok(findings)
    }

    async fn observe(
        &self,
        handle: &Handle<Workspace>,
        cache: &mut Cache,
        findings: &mut Findings,
    ) -> Result<Observation, Error> {
        let Some(mut synced) = findings.synced.take() else {
            return Ok(std::mem::take(&mut findings.otherwise));
        };
        match observe::observe(&self.0, handle, cache, &mut synced).await {
            Ok(seen) => {
                (cache.failures, findings.synced) = (0, Some(synced));
                Ok(seen)
            }
            Err(error) => Ok(self.failed(handle, cache, error.condition())),
        }
    }

    async fn plan_details(
        &self,
        handle: &Handle<Workspace>,
        cache: &mut Cache,
        findings: &Findings,
        run: &ObservedRun,
        with_plan: bool,
    ) -> Result<PackedDetails, Unavailable> {
        let synced = findings.synced.as_ref().map(|it| &it.runs);
        runs::plan_details(handle, &mut cache.runs, synced, run, with_plan).await
    }

    fn report(&self, handle: &mut Handle<Workspace>, findings: &Findings) {
        if let Some(synced) = &findings.synced {
            status::report_runs(handle, &synced.runs);
        }
    }

    async fn act(
        &self,
        handle: &mut Handle<Workspace>,
        cache: &mut Cache,
        findings: &Findings,
        effect: &Effect,
    ) -> Result<(), Failure> {
        match &findings.synced {
            Some(synced) => act::act(handle, cache, &synced.runs.observed, effect).await,
            None => runs::without_workspace(effect),
        }
    }
}

impl Workspaces {
    fn failed(&self, handle: &Handle<Workspace>, cache: &mut Cache, why: Condition) -> Observation {
        self.0.periods.unobserved(handle, &mut cache.failures, why)
    }
}

//! The `RunsCollector` kind: the metrics of one agent pool's unfinished runs. It changes nothing.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use crate::api::hcp::HcpObject;
use crate::api::runs_collector::RunsCollector;
use crate::cluster::{self, Handle};
use crate::controller::{Reconciled, Reconciler, Retries, Shared, Synchronizer, run_sync};
use crate::hcp::names::Catalog;
use crate::hcp::{self, Error, Sessions};
use crate::lifecycle::{Condition, Reason};
use crate::metrics::{METRICS, PoolRuns};

/// The flags that apply only to RunsCollectors.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "runs-collector")]
pub struct Options {
    /// How often to count each RunsCollector's runs
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = hcp::period)]
    runs_collector_sync_period: Duration,
}

/// Serves RunsCollectors.
pub struct RunsCollectors {
    sync_period: Duration,
    sessions: Arc<Sessions>,
}

impl Reconciler for RunsCollectors {
    type Object = RunsCollector;
    type Options = Options;
    type Cache = Retries;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::runs_collector::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        shared.why_not_beside_upstream::<RunsCollector>().await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self {
            sync_period: options.runs_collector_sync_period,
            sessions: shared.hcp.sessions()?,
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        self.sessions.options.serves(object)
    }

    async fn reconcile(
        &self,
        _: &Shared,
        handle: &mut Handle<RunsCollector>,
        retries: &mut Retries,
    ) -> Result<Reconciled, cluster::Error> {
        run_sync(self, handle, retries).await
    }
}

impl Synchronizer for RunsCollectors {
    fn period(&self) -> Duration {
        self.sync_period
    }

    /// A count that cannot be renewed is dropped, so that it does not pass for a current one.
    async fn sync(&self, handle: &mut Handle<RunsCollector>) -> Result<Condition, Error> {
        let counted = self.count(handle).await;
        METRICS.set_pool_runs(&handle.key, counted.as_ref().ok().cloned());
        let message = format!("The runs of agent pool {} are counted.", counted?.id);
        Ok(Condition::ready(Reason::Settled, message))
    }

    async fn finalize(&self, _: &mut Handle<RunsCollector>) -> Result<(), Error> {
        Ok(())
    }
}

impl RunsCollectors {
    async fn count(&self, handle: &mut Handle<RunsCollector>) -> Result<PoolRuns, Error> {
        handle.object().validate()?;
        let session = self.sessions.open(handle).await?;
        let lookup = session.names.lookup(handle.cause, self.sync_period);
        let pool = (lookup.confirm(Catalog::AgentPools, &handle.object().spec.agent_pool)).await?;
        handle.status.agent_pool = Some(pool.clone().into());
        let listing = session.backlog.get(self.sync_period).await?;
        let statuses = listing.of(&pool.id).map(|run| run.status.as_str());
        Ok(PoolRuns::new(&pool.id, &pool.name, statuses))
    }
}

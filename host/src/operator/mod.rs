//! `runwarden operator`: start-up, the probes and shutdown.

pub(crate) mod http;
pub(crate) mod logging;
mod options;

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config};
use tokio::signal::unix::{SignalKind, signal};

pub use logging::Logged;
pub use options::Options;

use crate::cluster::archive::Archive;
use crate::cluster::{self, Cluster, sweep_kept};
use crate::controller::{AnyController, Approvals, ArtifactStore, Artifacts, Loader};
use crate::controller::{Shared, workers};
use crate::hcp::Hcp;
use crate::policy::{Library, Sandbox};
use crate::webhooks::Webhooks;
use crate::{channels, kinds, pull_requests};

/// Runs the operator until it gets SIGTERM or SIGINT, or loses its Lease.
pub async fn run(options: Options) -> Result<()> {
    // Process 1 never gets a signal for which it has no handler, so this comes first.
    let stop = stop_signal()?;
    let _traces = logging::init(&options.logging)?;
    options.ignored.warn();
    let served = serve(&options, stop).await;
    served.map_err(|error| logging::last_words(&options.logging, error))?;
    tracing::info!("stopped");
    Ok(())
}

async fn serve(options: &Options, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let starting = async {
        let shared = start(options).await?;
        anyhow::Ok((kinds::start(&options.kinds, &shared).await?, shared))
    };
    let (controllers, shared) = tokio::select! {
        started = starting => started?,
        () = &mut stop => return Ok(()),
    };
    let (webhooks, deliveries) = Webhooks::bind(&options.webhooks, &shared).await?.unzip();
    let listener = http::bind(options.http_addr).await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        installation = shared.cluster.installation,
        "starting"
    );

    // A standby replica keeps the platform's policies compiled, so that it can take over at once.
    let standing_by = async {
        tokio::join!(
            http::serve(listener, shared.clone()),
            shared.policies.follow(),
            join_all(webhooks.iter().zip(deliveries).map(|(it, at)| it.serve(at))),
        )
    };
    tokio::select! {
        _ = standing_by => anyhow::bail!("the operator's watches ended"),
        led = lead(options, &shared, &controllers, webhooks.as_ref(), stop) => led?,
    }
    shared.leadership.resign().await;
    Ok(())
}

/// Waits to lead, and then reconciles until `stop`.
async fn lead(
    options: &Options,
    shared: &Arc<Shared>,
    controllers: &[Arc<dyn AnyController>],
    webhooks: Option<&Webhooks>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (cluster, leadership, mut stop) =
        (&shared.cluster, &shared.leadership, std::pin::pin!(stop));
    tokio::select! {
        () = shared.policies.loaded().then(|()| leadership.acquire()) => {}
        () = &mut stop => return Ok(()),
    }
    let served = Vec::from_iter(controllers.iter().map(|controller| controller.kind()));
    let (platform, has_stacks) = (
        options.policy_namespace.as_deref(),
        served.contains(&"Stack"),
    );
    let watching = async {
        tokio::join!(
            shared.policies.follow_references(),
            shared.policies.report(shared.selector.as_deref()),
            shared.policies.sweep_artifacts(),
            sweep_kept(cluster.clone(), kinds::keepers()),
            shared.archive.sweep(cluster),
            shared.approvals.follow(kinds::resources()),
            channels::serve(shared, &options.channels, platform, &served),
            join_all(has_stacks.then(|| pull_requests::serve(shared, &options.pull_requests))),
            join_all(webhooks.map(Webhooks::act)),
            join_all(controllers.iter().map(|controller| controller.watch())),
        )
    };
    tokio::select! {
        _ = leadership.guard(watching) => anyhow::bail!("the operator's watches ended"),
        // Starting afresh is the only sure way to drop what this replica cached as leader.
        () = leadership.keep() => anyhow::bail!("lost the Lease, so this replica has stopped; restart it to stand by"),
        () = workers::run(shared, controllers, options.workers, stop) => Ok(()),
    }
}

async fn start(options: &Options) -> Result<Arc<Shared>> {
    let config = Config::infer()
        .await
        .context("cannot find a cluster: set KUBECONFIG, or run the operator in a Pod")?;
    let client = cluster::client(config).context("cannot use the cluster's configuration")?;
    let installation = match &options.installation_id {
        Some(id) => id.clone(),
        None => cluster_id(&client).await?,
    };
    let leadership = options.leadership(&client);
    let cluster = Cluster::new(client, options.namespaces(), installation);
    let sandbox =
        Sandbox::new(options.limits.clone()).context("cannot start the policy sandbox")?;
    let platform = &options.policy_namespace;
    let library = Library::new(sandbox, platform.clone(), options.budget);
    let artifacts = Artifacts::new(
        cluster.clone(),
        options.trust.clone(),
        options.limits.module,
    );
    let store = ArtifactStore::new(cluster.clone(), options.policy_artifact_retention.into());
    let policies = Loader::new(cluster.clone(), library, platform.clone(), artifacts, store);
    Ok(Arc::new(Shared {
        approvals: Approvals::new(cluster.clone(), options.approval_policy.clone()),
        cluster,
        archive: Archive::new(options.retention, platform.clone()),
        hcp: Hcp::new(options.hcp.clone()),
        policies,
        details: Default::default(),
        leadership,
        selector: options.selector.clone(),
        bounds: options.bounds(),
    }))
}

/// The UID of `kube-system` lasts as long as the cluster, through any reinstall of the operator.
async fn cluster_id(client: &Client) -> Result<String> {
    let namespace = Api::<Namespace>::all(client.clone())
        .get_metadata("kube-system")
        .await;
    let advice = "cannot read the namespace kube-system, whose UID is the default --installation-id: \
                  check that the cluster is up, and allow `get` on that namespace or set the flag";
    namespace.context(advice)?.metadata.uid.context(advice)
}

pub(crate) fn stop_signal() -> Result<impl Future<Output = ()> + use<>> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

//! The AgentPool kind's flags, and the order of one reconcile.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PartialObjectMeta};

use super::{deployment, drain, scaling};
use crate::api::Managed;
use crate::api::agent_pool::{AgentPool, DEPLOYMENT_PREFIX};
use crate::api::hcp::HcpObject;
use crate::api::owning::Owning;
use crate::cluster::{self, Cause, Change, Cluster, Handle, Key, watch};
use crate::controller::{Reconciled, Reconciler, Retries, Shared, Synchronizer, run_sync};
use crate::hcp::agent_tokens::{self, Place, TokenKeeper, Vault};
use crate::hcp::claims::Owners;
use crate::hcp::client::Entry;
use crate::hcp::owned::{Remote, acquire, check_owner, deletion, link};
use crate::hcp::{self, Error, Sessions};
use crate::lifecycle::{Condition, Reason};

/// The flags that apply only to AgentPools.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "agent-pool")]
pub struct Options {
    /// How often to check each agent pool's tokens, and to scale its agents
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = hcp::period)]
    agent_pool_sync_period: Duration,
}

/// Serves AgentPools.
pub struct AgentPools {
    sync_period: Duration,
    request_deadline: Duration,
    cluster: Arc<Cluster>,
    sessions: Arc<Sessions>,
    owners: Owners<AgentPool>,
}

impl Reconciler for AgentPools {
    type Object = AgentPool;
    type Options = Options;
    type Cache = Retries;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::agent_pool::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        shared.why_not_beside_upstream::<AgentPool>().await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self {
            sync_period: options.agent_pool_sync_period,
            request_deadline: shared.bounds.request_deadline.into(),
            cluster: shared.cluster.clone(),
            sessions: shared.hcp.sessions()?,
            owners: Owners::new(shared.cluster.clone(), AgentPool::THING.noun),
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        self.sessions.options.serves(object)
    }

    /// HashiCorp's operator gives a Deployment no label, so the names of all are watched.
    async fn watch(&self) {
        let apis = self.cluster.served::<PartialObjectMeta<Deployment>>();
        let deployments = watch(apis, None, |change| {
            let (namespace, name) = match change {
                Change::Applied(it) => (it.namespace().unwrap_or_default(), it.name_any()),
                Change::Deleted { namespace, name } => (namespace.to_owned(), name.to_owned()),
                Change::Listed => return,
            };
            if let Some(pool) = name.strip_prefix(DEPLOYMENT_PREFIX) {
                let key = Key::new(AgentPool::KIND, &namespace, pool);
                self.cluster.queue.requeue(&key, Cause::Routine);
            }
        });
        tokio::join!(self.owners.index.watch(), deployments);
    }

    async fn reconcile(
        &self,
        _: &Shared,
        handle: &mut Handle<AgentPool>,
        retries: &mut Retries,
    ) -> Result<Reconciled, cluster::Error> {
        run_sync(self, handle, retries).await
    }
}

impl Synchronizer for AgentPools {
    fn period(&self) -> Duration {
        self.sync_period
    }

    async fn sync(&self, handle: &mut Handle<AgentPool>) -> Result<Condition, Error> {
        deployment::inherit(handle, self.sessions.address());
        check_owner(handle, &self.owners).await?;
        link::restore(handle);
        let remote = Remote::open(&self.sessions, handle, self.request_deadline).await?;
        remote.session.keep_token(handle, false).await?;
        let pool = match link::read(handle, &remote).await? {
            Some(pool) => pool,
            None => {
                let (pool, how) = acquire::find_or_create(handle, &remote, &self.owners).await?;
                acquire::take(handle, &remote, &self.owners, &pool, how).await?;
                pool
            }
        };
        remote.session.keep_token(handle, true).await?;
        link::confirm(handle).await?;
        handle.object().validate()?;
        // Whatever else fails, the agents that there are must go on being scaled.
        let renamed = deferred(acquire::rename(handle, &remote, &pool).await)?;
        let agents = self.sync_agents(handle, &remote).await?;
        renamed?;
        let settled = || {
            Condition::ready(
                Reason::Settled,
                format!("Agent pool {} matches the spec.", pool.id),
            )
        };
        Ok(agents
            .as_ref()
            .and_then(deployment::failure)
            .unwrap_or_else(settled))
    }

    async fn finalize(&self, handle: &mut Handle<AgentPool>) -> Result<(), Error> {
        let secret = handle.object().secret_name();
        if deletion::leaves_it(handle, &self.owners).await? {
            return agent_tokens::release(handle, &self.sessions, &secret).await;
        }
        link::restore(handle);
        let remote = Remote::open(&self.sessions, handle, self.request_deadline).await?;
        let deleted = deletion::delete_if_unused(handle, &remote, &self.owners, workspaces).await;
        // The workspaces that still use the pool may need its agents for their own destroys. A
        // foreground deletion removes the Deployment and the Secret first, and then they come back.
        let is_collecting = handle
            .object()
            .finalizers()
            .iter()
            .any(|it| it == "foregroundDeletion");
        if matches!(&deleted, Err(Error::Condition(why)) if why.reason == Reason::DeletionWaiting)
            && handle.object().problems().is_empty()
            && !is_collecting
        {
            _ = deferred(self.sync_agents(handle, &remote).await)?;
        }
        deleted
    }
}

impl AgentPools {
    /// Makes the tokens and the Deployment match a valid spec. Returns the Deployment.
    async fn sync_agents(
        &self,
        handle: &mut Handle<AgentPool>,
        remote: &Remote,
    ) -> Result<Option<Deployment>, Error> {
        let tokens = deferred(self.sync_tokens(handle, remote).await)?;
        let updated = deferred(deployment::sync(handle, self.sessions.address()).await)?;
        let agents = match &updated {
            Ok(agents) => agents.clone(),
            Err(_) => deployment::read(handle).await?,
        };
        match &agents {
            Some(agents) => scaling::sync(handle, remote, agents, self.sync_period).await?,
            None => handle.status.autoscaling = None,
        }
        tokens.and(updated)?;
        if !handle.status.tokens.retiring_tokens.is_empty() && !drain::has_old_token(handle).await?
        {
            TokenKeeper::new(handle, &remote.client)
                .revoke_retiring()
                .await?;
        }
        Ok(agents)
    }

    async fn sync_tokens(
        &self,
        handle: &mut Handle<AgentPool>,
        remote: &Remote,
    ) -> Result<(), Error> {
        let pool = handle.status.agent_pool_id.clone();
        let place = Place {
            secret: handle.object().secret_name(),
            marks: ObjectMeta {
                labels: Some([("agentPoolID".to_owned(), pool.clone())].into()),
                ..ObjectMeta::default()
            },
            pool,
        };
        let mut vault = Vault::open(handle, &place, None).await?;
        let in_use = handle
            .status
            .pod_template
            .as_ref()
            .and_then(|it| it.token_id.clone());
        let mut keeper = TokenKeeper::new(handle, &remote.client).sparing(in_use);
        keeper.catch_up(Some(&mut vault), &place.pool).await?;
        keeper.sync(&mut vault, &place, self.request_deadline).await
    }
}

/// Lets the reconcile go on after any error but a change to the object.
fn deferred<T>(result: Result<T, Error>) -> Result<Result<T, Error>, Error> {
    match result {
        Err(stale @ Error::Cluster(cluster::Error::Stale)) => Err(stale),
        result => Ok(result),
    }
}

fn workspaces(pool: &Entry) -> Option<String> {
    match pool.related_ids("workspaces").len() {
        0 => None,
        1 => Some("is used by 1 workspace".to_owned()),
        count => Some(format!("is used by {count} workspaces")),
    }
}

//! The AgentToken kind's flags, and the order of one reconcile.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use super::deletion;
use crate::api::agent_token::{AgentToken, ManagementPolicy};
use crate::api::hcp::HcpObject;
use crate::cluster::{self, Handle};
use crate::controller::{Reconciled, Reconciler, Retries, Shared, Synchronizer, run_sync};
use crate::hcp::agent_tokens::{Place, TokenKeeper, Vault};
use crate::hcp::link::{check_location, is_same_server};
use crate::hcp::names::{Catalog, Named};
use crate::hcp::{self, Error, Sessions};
use crate::lifecycle::{Condition, Reason};

/// The flags that apply only to AgentTokens.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "agent-token")]
pub struct Options {
    /// How often to check that each AgentToken's tokens are still valid
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = hcp::period)]
    agent_token_sync_period: Duration,
}

/// Serves AgentTokens.
pub struct AgentTokens {
    sync_period: Duration,
    request_deadline: Duration,
    sessions: Arc<Sessions>,
}

impl Reconciler for AgentTokens {
    type Object = AgentToken;
    type Options = Options;
    type Cache = Retries;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::agent_token::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        shared.why_not_beside_upstream::<AgentToken>().await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        let sessions = shared.hcp.sessions()?;
        if sessions.options.beside_hcp_operator {
            tracing::warn!(
                "serving no AgentToken beside HashiCorp's operator, which serves even a paused one"
            );
        }
        Ok(Self {
            sync_period: options.agent_token_sync_period,
            request_deadline: shared.bounds.request_deadline.into(),
            sessions,
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        let options = &self.sessions.options;
        !options.beside_hcp_operator && options.serves(object)
    }

    async fn reconcile(
        &self,
        _: &Shared,
        handle: &mut Handle<AgentToken>,
        retries: &mut Retries,
    ) -> Result<Reconciled, cluster::Error> {
        run_sync(self, handle, retries).await
    }
}

impl Synchronizer for AgentTokens {
    fn period(&self) -> Duration {
        self.sync_period
    }

    async fn sync(&self, handle: &mut Handle<AgentToken>) -> Result<Condition, Error> {
        let spec = handle.object().spec.clone();
        let last_secret = (handle.status.secret_name)
            .get_or_insert(spec.secret_name.clone())
            .clone();
        handle.object().validate()?;
        let (session, here) = (
            self.sessions.open(handle).await?,
            self.sessions.location(handle.object()),
        );
        // Tokens on another server could not be revoked from here.
        if let Some(last) = &handle.status.location
            && !is_same_server(handle, last, &here.host)
        {
            check_location("agent pool", last, &here)?;
        }
        let lookup = session
            .names
            .lookup(handle.cause, self.sync_period)
            .recent();
        let pool = lookup
            .confirm(Catalog::AgentPools, &spec.agent_pool)
            .await?;
        let last_pool = deletion::pool_of(handle).unwrap_or(pool.id.clone());
        // Nor could tokens in an organization that this API token does not see.
        if let Some(last) = handle
            .status
            .location
            .clone()
            .filter(|it| it.organization != here.organization)
        {
            match TokenKeeper::new(handle, &session.client)
                .list(&last_pool)
                .await
            {
                Err(Error::Condition(why)) if why.reason == Reason::FeatureUnavailable => {
                    check_location("agent pool", &last, &here)?;
                }
                listed => drop(listed?),
            }
        }
        session.keep_token(handle, true).await?;
        if handle.status.tokens.agent_tokens.is_empty() {
            deletion::await_predecessor(handle).await?;
        }

        let earlier = match last_secret == spec.secret_name {
            true => None,
            false => Vault::read(handle, &last_secret).await?,
        };
        let (place, client) = (
            place(&spec.secret_name, &pool),
            session.client_for(handle.cause),
        );
        let mut vault = Vault::open(handle, &place, earlier.as_ref()).await?;
        TokenKeeper::new(handle, &client)
            .catch_up(Some(&mut vault), &last_pool)
            .await?;
        // From here on the Secret says which pool each token is in.
        vault.save(&place).await?;
        if let Some(earlier) = earlier {
            earlier.delete().await?;
        }
        let status = &mut handle.status;
        (status.agent_pool, status.location) = (Some(pool.clone().into()), Some(here));
        status.secret_name = Some(spec.secret_name.clone());

        let mut keeper = TokenKeeper::new(handle, &client);
        keeper
            .sync(&mut vault, &place, self.request_deadline)
            .await?;
        if spec.management_policy == ManagementPolicy::Owner {
            keeper.revoke_others(&pool.id).await?;
        }
        deletion::keep_values(handle, &vault).await?;
        let message = format!(
            "Secret {} holds the tokens of agent pool {}.",
            place.secret, pool.id
        );
        Ok(Condition::ready(Reason::Settled, message))
    }

    async fn finalize(&self, handle: &mut Handle<AgentToken>) -> Result<(), Error> {
        deletion::finalize(handle, &self.sessions).await
    }
}

fn place(secret: &str, pool: &Named) -> Place {
    let annotations = [
        ("app.terraform.io/agent-pool-id".to_owned(), pool.id.clone()),
        (
            "app.terraform.io/agent-pool-name".to_owned(),
            pool.name.clone(),
        ),
    ];
    Place {
        secret: secret.to_owned(),
        pool: pool.id.clone(),
        marks: ObjectMeta {
            annotations: Some(annotations.into()),
            ..ObjectMeta::default()
        },
    }
}

//! Carries out an AgentToken's `deletionPolicy`.

use kube::ResourceExt;
use kube::api::ListParams;

use crate::api::agent_token::AgentToken;
use crate::api::hcp::HcpObject;
use crate::cluster::{self, Handle, Severity};
use crate::hcp::agent_tokens::{self, TokenKeeper, Vault};
use crate::hcp::client::{Entry, Request};
use crate::hcp::link::check_location;
use crate::hcp::owned::deletion::{check_crd_stays, way_out};
use crate::hcp::{Error, Session, Sessions};
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::{Condition, Reason};

const KEPT_AS: &str = "agent-tokens";

/// Succeeds once the finalizer may be removed.
pub async fn finalize(handle: &mut Handle<AgentToken>, sessions: &Sessions) -> Result<(), Error> {
    let secret = handle.status.secret_name.clone();
    let secret = secret.unwrap_or(handle.object().spec.secret_name.clone());
    if handle.object().needs_token_to_delete()
        && handle.annotation(ABANDON) != Some("true")
        && !has_successor(handle, &secret).await?
    {
        return destroy(handle, sessions, &secret).await;
    }
    agent_tokens::release(handle, sessions, &secret).await?;
    match (
        Vault::read(handle, &secret).await?,
        handle.recall(KEPT_AS).await?,
    ) {
        (Some(vault), _) => vault.disown().await?,
        (None, kept) => {
            let copy = kept.and_then(|it| serde_json::from_slice(it.get(KEPT_AS)?).ok());
            let Some(copy) = copy else { return Ok(()) };
            Vault::restore(handle, &copy).await?;
        }
    }
    let message = format!("Let the object go. Its tokens remain, in Secret {secret}.");
    (handle.event(Severity::Normal, "AgentTokenRetained", &message)).await;
    Ok(())
}

/// Fails while an object that is being deleted may still bring back the Secret that this one names.
pub async fn await_predecessor(handle: &Handle<AgentToken>) -> Result<(), Error> {
    let secret = &handle.object().spec.secret_name;
    let is_going =
        |it: &&AgentToken| it.metadata.deletion_timestamp.is_some() && !it.needs_token_to_delete();
    match namesakes(handle, secret).await?.iter().find(is_going) {
        Some(other) => {
            let message = format!(
                "Waiting for AgentToken {} to let go of Secret {secret}.",
                other.name_any()
            );
            Err(Condition::reconciling(Reason::BackendBusy, message).into())
        }
        None => Ok(()),
    }
}

/// After a rename, the new object takes the Secret over with its tokens.
async fn has_successor(handle: &Handle<AgentToken>, secret: &str) -> Result<bool, cluster::Error> {
    let pool = &handle.object().spec.agent_pool;
    let is_successor =
        |it: &AgentToken| it.metadata.deletion_timestamp.is_none() && it.spec.agent_pool == *pool;
    Ok(namesakes(handle, secret).await?.iter().any(is_successor)
        && Vault::holds_any(handle, secret, &handle.status.tokens.agent_tokens).await?)
}

/// The other AgentTokens that name this Secret.
async fn namesakes(
    handle: &Handle<AgentToken>,
    secret: &str,
) -> Result<Vec<AgentToken>, cluster::Error> {
    let listed = handle
        .api::<AgentToken>()
        .list(&ListParams::default())
        .await;
    let mut all = listed
        .map_err(cluster::Error::attempting("list AgentTokens"))?
        .items;
    all.retain(|it| it.spec.secret_name == secret && it.uid().as_deref() != Some(handle.uid()));
    Ok(all)
}

/// Under `retain`, keeps a copy of the Secret. A foreground deletion, which is Argo CD's default,
/// deletes the Secret before the operator can take its owner away.
pub async fn keep_values(
    handle: &mut Handle<AgentToken>,
    vault: &Vault,
) -> Result<(), cluster::Error> {
    if handle.object().needs_token_to_delete() {
        handle.common().kept.remove(KEPT_AS);
        return Ok(());
    }
    let copy = serde_json::to_vec(&vault.copy()).unwrap_or_default();
    handle
        .keep(KEPT_AS, [(KEPT_AS.to_owned(), copy)].into())
        .await
}

/// The id of the pool that has the object's tokens.
pub fn pool_of(handle: &Handle<AgentToken>) -> Option<String> {
    handle.status.agent_pool.as_ref()?.id.clone()
}

async fn destroy(
    handle: &mut Handle<AgentToken>,
    sessions: &Sessions,
    secret: &str,
) -> Result<(), Error> {
    let mut vault = Vault::read(handle, secret).await?;
    let Some(pool) = pool_of(handle).or(vault.as_ref().and_then(Vault::pool)) else {
        return Ok(());
    };
    check_crd_stays(handle, "each token").await?;
    if let Some(last) = &handle.status.location {
        check_location("agent pool", last, &sessions.location(handle.object()))?;
    }
    let session = sessions.open(handle).await?;
    let mut keeper = TokenKeeper::new(handle, &session.client);
    // A 404 for a token says that it is gone only to someone who could have seen it.
    match keeper.list(&pool).await {
        Err(Error::Condition(why)) if why.reason == Reason::FeatureUnavailable => {
            return prove_pool_gone(&session, &pool).await;
        }
        listed => listed?,
    };
    keeper.catch_up(vault.as_mut(), &pool).await?;
    keeper.revoke_all().await
}

/// A pool's tokens go with it.
async fn prove_pool_gone(session: &Session, pool: &str) -> Result<(), Error> {
    let request = Request::get(&["organizations", &session.organization, "agent-pools"]);
    let pools: Vec<Entry> = match session.client.list(request).await {
        Ok(pools) => pools,
        Err(error) if error.is_denied() => return Err(unreadable(pool)),
        Err(error) => return Err(error.into()),
    };
    match pools.iter().any(|it| it.id == pool) {
        true => Err(unreadable(pool)),
        false => Ok(()),
    }
}

fn unreadable(pool: &str) -> Error {
    let why = format!(
        "This token cannot read the tokens of agent pool {pool}, so it cannot revoke them."
    );
    Condition::stalled(
        Reason::NotFound,
        format!("{why} Use a token that can, or {}.", way_out()),
    )
    .into()
}

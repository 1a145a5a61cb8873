//! Creates and revokes an object's tokens.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::neighbours::Neighbours;
use super::vault::{Place, Vault};
use crate::api::agents::{CreatingToken, HoldsTokens, TokenEntry};
use crate::cluster::{self, Handle, Severity};
use crate::hcp::client::{self, Client, Entry, Failure, Request};
use crate::hcp::{Error, Sessions};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Health, Reason};

const TOKENS: &str = "authentication-tokens";
const NEEDS: &str = "a token that may manage the organization's agent pools";

/// Works on one object's tokens during one reconcile.
pub struct TokenKeeper<'a, K: HoldsTokens> {
    handle: &'a mut Handle<K>,
    client: &'a Client,
    in_use: Option<String>,
}

impl<'a, K: HoldsTokens> TokenKeeper<'a, K> {
    /// For the object of this reconcile.
    pub fn new(handle: &'a mut Handle<K>, client: &'a Client) -> Self {
        Self {
            handle,
            client,
            in_use: None,
        }
    }

    /// Names the token that running agents have. If it is replaced, it stays valid until
    /// [`Self::revoke_retiring`].
    pub fn sparing(self, in_use: Option<String>) -> Self {
        Self { in_use, ..self }
    }

    /// Revokes the tokens that were spared.
    pub async fn revoke_retiring(&mut self) -> Result<(), Error> {
        for id in self.retiring().clone() {
            self.revoke(&id, "whose agents have stopped").await?;
            self.retiring().retain(|it| *it != id);
        }
        Ok(())
    }

    /// Makes status and the Secret name the same tokens, and ends an earlier request to create one.
    /// `last_pool` is the pool of the tokens that only status names.
    pub async fn catch_up(
        &mut self,
        vault: Option<&mut Vault>,
        last_pool: &str,
    ) -> Result<(), Error> {
        if let Some(vault) = vault {
            vault.inherit(self.recorded(), last_pool);
            for (name, record) in &vault.records {
                self.record(TokenEntry {
                    name: name.clone(),
                    id: record.id.clone(),
                    created_at: record.created_at,
                    last_used_at: None,
                })
                .await?;
            }
        }
        self.end_intent().await
    }

    /// Makes the pool and the Secret hold the spec's tokens. Call [`Self::catch_up`] first.
    pub async fn sync(
        &mut self,
        vault: &mut Vault,
        place: &Place,
        request_deadline: Duration,
    ) -> Result<(), Error> {
        let listed = self.list(&place.pool).await?;
        let wanted = self.handle.object().wanted_tokens().iter();
        let wanted = Vec::from_iter(wanted.map(|token| token.name.clone()));
        for name in &wanted {
            if vault.has_unrecorded(name) {
                self.adopt(vault, place, name, &listed).await?;
            }
        }
        vault.save(place).await?;
        for name in &wanted {
            let held = vault.held(name).filter(|it| it.pool == place.pool);
            let is_valid = match held {
                Some(held) => {
                    listed.iter().any(|it| it.id == held.id) || self.exists(&held.id).await?
                }
                None => false,
            };
            if !is_valid {
                let earlier = listed.iter().filter(|it| it.text("description") == name);
                let intent = CreatingToken {
                    name: name.clone(),
                    pool: place.pool.clone(),
                    deadline: Timestamp::now() + request_deadline,
                    earlier: earlier.map(|it| it.id.clone()).collect(),
                };
                self.create(vault, intent).await?;
            }
        }
        for token in self.recorded().clone() {
            if !wanted.contains(&token.name) {
                self.revoke_own(&token).await?;
                vault.remove(&token.name).await?;
                self.recorded().retain(|it| it.name != token.name);
            }
        }
        Ok(())
    }

    /// Revokes the pool's tokens that no object has.
    pub async fn revoke_others(&mut self, pool: &str) -> Result<(), Error> {
        let others = self.unrecorded(pool).await?;
        if others.is_empty() {
            return Ok(());
        }
        let neighbours = Neighbours::read(self.handle).await?;
        if let Some(name) = &neighbours.unreported {
            let message =
                format!("Revoking no other token until {name} has a status that lists its own.");
            return Err(Condition::reconciling(Reason::BackendBusy, message).into());
        }
        for Entry { id, .. } in others.iter().filter(|it| {
            !neighbours.have(&it.id) && !neighbours.are_creating(pool, it.text("description"))
        }) {
            self.revoke(id, "which no object manages").await?;
        }
        Ok(())
    }

    /// Revokes all of the object's tokens. The caller has shown that this token can see their pool.
    pub async fn revoke_all(&mut self) -> Result<(), Error> {
        for token in self.recorded().clone() {
            self.revoke_own(&token).await?;
        }
        Ok(())
    }

    /// Lists a pool's tokens.
    pub async fn list(&self, pool: &str) -> Result<Vec<Entry>, Error> {
        let listed = self
            .client
            .list(Request::get(&["agent-pools", pool, TOKENS]));
        Ok(listed.await.map_err(refusal)?)
    }

    /// A Secret that HashiCorp's operator left has values and no ids, so only the name links them.
    async fn adopt(
        &mut self,
        vault: &mut Vault,
        place: &Place,
        name: &str,
        listed: &[Entry],
    ) -> Result<(), Error> {
        let neighbours = Neighbours::read(self.handle).await?;
        let is_match = |it: &&Entry| it.text("description") == name && !neighbours.have(&it.id);
        match Vec::from_iter(listed.iter().filter(is_match))[..] {
            [] => Ok(()),
            [only] => {
                let token = entry(name, only);
                vault.inherit(std::slice::from_ref(&token), &place.pool);
                self.record(token).await
            }
            _ => {
                let message = format!(
                    "Key {name} of Secret {} may hold any of several tokens with that name. Revoke the others, or remove the key to get a new token.",
                    place.secret
                );
                Err(Condition::stalled(Reason::BackendRefused, message).into())
            }
        }
    }

    async fn create(&mut self, vault: &mut Vault, intent: CreatingToken) -> Result<(), Error> {
        let CreatingToken {
            name,
            pool,
            deadline,
            ..
        } = intent.clone();
        K::tokens(&mut self.handle.status).creating_token = Some(intent);
        self.handle.save_as_precondition().await?;
        // The documents give the path's word as the type. Some servers take only that of HashiCorp's client.
        let body = json!({"data": {"type": "agent-tokens", "attributes": {"description": name}}});
        let request = Request::post(&["agent-pools", &pool, TOKENS]).body(body);
        let created: Entry = match self.client.one(request.clone().before(deadline)).await {
            Ok(created) => created,
            Err(error) => {
                let intent = &mut K::tokens(&mut self.handle.status).creating_token;
                intent.take_if(|_| !error.may_have_happened());
                return Err(refusal(error).into());
            }
        };
        if created.text("token").is_empty() {
            let empty = Failure::Malformed("the token has no value".into());
            return Err(client::Error::new(request, empty).into());
        }
        let token = entry(&name, &created);
        vault.insert(&token, &pool, created.text("token")).await?;
        let message = format!("Created token {} ({}).", token.name, token.id);
        (self
            .handle
            .event(Severity::Normal, "TokenCreated", &message))
        .await;
        self.record(token).await?;
        K::tokens(&mut self.handle.status).creating_token = None;
        Ok(self.handle.save_result().await?)
    }

    /// Puts a token that is in the Secret in status. The one that it replaces is revoked first.
    async fn record(&mut self, token: TokenEntry) -> Result<(), Error> {
        let Some(index) = self.recorded().iter().position(|it| it.name == token.name) else {
            self.recorded().push(token);
            return Ok(());
        };
        let before = self.recorded()[index].clone();
        if before.id != token.id {
            self.revoke_own(&before).await?;
            self.recorded()[index] = token;
        }
        Ok(())
    }

    /// Revokes the token of an earlier request, if its value did not reach the Secret. Fails while
    /// that token may still appear.
    async fn end_intent(&mut self) -> Result<(), Error> {
        let Some(intent) = K::tokens(&mut self.handle.status).creating_token.clone() else {
            return Ok(());
        };
        let is_conclusive = Timestamp::now() > intent.deadline;
        let request = Request::get(&["agent-pools", &intent.pool, TOKENS]);
        let mut new: Vec<Entry> = match self.client.list(request).await {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        new.retain(|it| it.text("description") == intent.name && !intent.earlier.contains(&it.id));
        let is_stored = (self.recorded().iter()).any(|own| new.iter().any(|it| it.id == own.id));
        if !is_stored {
            let neighbours = Neighbours::read(self.handle).await?;
            new.retain(|it| !neighbours.have(&it.id));
            if new.is_empty() && !is_conclusive
                || neighbours.are_creating(&intent.pool, &intent.name)
            {
                let message = format!("Waiting to see whether token {} was created.", intent.name);
                return Err(Condition::reconciling(Reason::BackendBusy, message).into());
            }
            for token in new {
                self.revoke(&token.id, "whose value was lost").await?;
            }
        }
        K::tokens(&mut self.handle.status).creating_token = None;
        Ok(())
    }

    /// A copy of an object may record the same token as its original, and must leave it alone.
    async fn revoke_own(&mut self, token: &TokenEntry) -> Result<(), Error> {
        if token.id.is_empty() || Neighbours::read(self.handle).await?.have(&token.id) {
            return Ok(());
        }
        if self.in_use.as_ref() == Some(&token.id) {
            self.retiring().retain(|it| *it != token.id);
            self.retiring().push(token.id.clone());
            return Ok(self.handle.save_as_precondition().await?);
        }
        let which = format!("which was {}", printable(&token.name, 253));
        self.revoke(&token.id, &which).await
    }

    async fn revoke(&mut self, id: &str, which: &str) -> Result<(), Error> {
        self.handle.save_as_precondition().await?;
        match self
            .client
            .send(Request::delete(&[TOKENS, id]).repeatable())
            .await
        {
            // If the token can still be read, the 404 was a refusal.
            Err(error) if error.is_not_found() && !self.exists(id).await? => return Ok(()),
            sent => sent.map_err(refusal)?,
        }
        let message = format!("Revoked token {id}, {which}.");
        (self
            .handle
            .event(Severity::Normal, "TokenRevoked", &message))
        .await;
        Ok(())
    }

    /// A list may lag behind a token that was just created.
    async fn exists(&self, id: &str) -> Result<bool, Error> {
        let found: Option<Entry> = self.client.optional(Request::get(&[TOKENS, id])).await?;
        Ok(found.is_some())
    }

    async fn unrecorded(&mut self, pool: &str) -> Result<Vec<Entry>, Error> {
        let mut listed = self.list(pool).await?;
        let own = BTreeSet::from_iter(self.recorded().iter().map(|it| &it.id));
        listed.retain(|it| !own.contains(&it.id));
        Ok(listed)
    }

    fn retiring(&mut self) -> &mut Vec<String> {
        &mut K::tokens(&mut self.handle.status).retiring_tokens
    }

    fn recorded(&mut self) -> &mut Vec<TokenEntry> {
        &mut K::tokens(&mut self.handle.status).agent_tokens
    }
}

/// Before an object goes and leaves its tokens: revokes one whose value was lost, if there may be
/// one. If that cannot be done, an Event says so, and the object may go all the same.
pub async fn release<K: HoldsTokens>(
    handle: &mut Handle<K>,
    sessions: &Sessions,
    secret: &str,
) -> Result<(), Error> {
    let Some(intent) = K::tokens(&mut handle.status).creating_token.clone() else {
        return Ok(());
    };
    let is_late = Timestamp::now() > intent.deadline;
    let ended = async {
        let (session, mut vault) = (
            sessions.open(handle).await?,
            Vault::read(handle, secret).await?,
        );
        let mut keeper = TokenKeeper::new(handle, &session.client);
        keeper.catch_up(vault.as_mut(), &intent.pool).await
    };
    match ended.await {
        Err(Error::Condition(why)) if is_late || why.health == Health::Stalled => {
            let (pool, name) = (intent.pool, intent.name);
            let message = format!(
                "Pool {pool} may have a token {name} that nobody has the value of. {}",
                why.message
            );
            (handle.event(Severity::Warning, "TokenLeft", &message)).await;
            Ok(())
        }
        Err(Error::Cluster(cluster::Error::OutdatedCrd(_))) => Ok(()),
        ended => ended,
    }
}

fn entry(name: &str, token: &Entry) -> TokenEntry {
    let created_at = token.text("created-at").parse::<Timestamp>();
    TokenEntry {
        name: name.to_owned(),
        id: token.id.clone(),
        created_at: created_at.ok().map(|at| at.as_second()),
        last_used_at: None,
    }
}

fn refusal(error: client::Error) -> Condition {
    error.condition_needing(NEEDS)
}

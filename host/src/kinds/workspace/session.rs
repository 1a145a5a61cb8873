//! An object's token, and what all objects with that token and organization share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::client::{Client, Server};
use super::options::without_bom;
use super::poller::Poller;
use super::sync;
use super::trouble::Trouble;
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::{self, Handle};
use crate::lifecycle::{Reason, digest};

/// One token's access to one organization.
pub struct Session {
    /// Sends at the highest priority; see [`Client::at`].
    pub client: Client,
    /// The organization's name.
    pub organization: String,
    /// The token, for redaction and for its kept copy.
    pub token: SecretString,
    /// Polls the organization.
    pub poller: Arc<Poller>,
    /// The names that have been looked up, and the pace of periodic checks.
    pub sync: sync::Shared,
}

/// Every session of this process.
pub struct Sessions {
    server: Arc<Server>,
    poll_interval: Duration,
    sync_period: Duration,
    /// By the token's digest and the organization, with when each was last asked for.
    open: Mutex<BTreeMap<(String, String), Opened>>,
}

type Opened = (Arc<Session>, Instant);

/// Longer than any rate limit's window, so that a token's budget is never started afresh within one.
const LINGER: Duration = Duration::from_secs(120);
const KEPT_AS: &str = "token";

impl Sessions {
    pub fn new(server: Server, poll_interval: Duration, sync_period: Duration) -> Self {
        Self {
            server: Arc::new(server),
            poll_interval,
            sync_period,
            open: Mutex::default(),
        }
    }

    /// The server's name, as objects are pinned to it.
    pub fn host(&self) -> &str {
        self.server.address.authority()
    }

    /// The session for the object's token and organization.
    pub async fn open(&self, handle: &Handle<Workspace>) -> Result<Arc<Session>, Trouble> {
        let spec = &handle.object().spec;
        let (name, key) = (
            &spec.token.secret_key_ref.name,
            &spec.token.secret_key_ref.key,
        );
        let unusable = |why: &str| {
            Trouble::stalled(
                Reason::TokenMissing,
                format!("Key {key:?} of Secret {name:?} {why}."),
            )
        };
        let live = super::inputs::secret_value(handle, &spec.token.secret_key_ref).await?;
        let bytes = match live {
            Some((bytes, _)) => Some(bytes),
            None => handle
                .recall(KEPT_AS)
                .await?
                .and_then(|mut copy| copy.remove(KEPT_AS)),
        };
        let bytes = bytes.ok_or_else(|| unusable("does not exist"))?;
        let session = str::from_utf8(without_bom(&bytes))
            .ok()
            .and_then(|token| self.share(token.trim(), &spec.organization));
        session.ok_or_else(|| unusable("is empty or holds something other than a token"))
    }

    fn share(&self, token: &str, organization: &str) -> Option<Arc<Session>> {
        let id = (digest([token]), organization.to_owned());
        let mut open = self.open.lock();
        if let Some((session, used)) = open.get_mut(&id) {
            *used = Instant::now();
            return Some(Arc::clone(session));
        }
        let client = match open.iter().find(|((token, _), _)| *token == id.0) {
            Some((_, (sibling, _))) => sibling.client.clone(),
            None => Client::new(Arc::clone(&self.server), token)?,
        };
        open.retain(|_, (session, used)| Arc::strong_count(session) > 1 || used.elapsed() < LINGER);
        let session = Arc::new(Session {
            poller: Poller::new(client.clone(), organization, self.poll_interval),
            sync: sync::Shared::new(self.poll_interval, self.sync_period),
            client,
            organization: organization.to_owned(),
            token: token.into(),
        });
        open.insert(id, (Arc::clone(&session), Instant::now()));
        Some(session)
    }
}

impl Session {
    /// Keeps a copy of the token if deletion will need one. A token that has not been `proven` to
    /// work does not replace an earlier copy.
    pub async fn keep_token(
        &self,
        handle: &mut Handle<Workspace>,
        proven: bool,
    ) -> Result<(), cluster::Error> {
        let needed = handle.object().spec.deletion_policy != DeletionPolicy::Retain;
        if !needed && !handle.is_deleting() {
            handle.common().kept.remove(KEPT_AS);
        }
        if !needed || (!proven && handle.common().kept.contains_key(KEPT_AS)) {
            return Ok(());
        }
        let copy = [(KEPT_AS.to_owned(), self.token.expose_secret().into())];
        match handle.keep(KEPT_AS, copy.into()).await {
            // A terminating namespace takes no new Secret, and the token at hand still works.
            Err(_) if handle.is_deleting() => Ok(()),
            kept => kept,
        }
    }
}

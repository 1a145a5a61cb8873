//! An object's token, and what all objects with that token and organization share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::backlog::Backlog;
use super::claims::Occupants;
use super::client::{Client, Priority, Server};
use super::names::Names;
use super::poller::Poller;
use super::{Error, Options};
use crate::api::hcp::{HcpObject, KeyRef, Location};
use crate::cluster::{self, Cause, Handle, Holder};
use crate::files;
use crate::lifecycle::{Reason, digest};

/// Holds the one [`Sessions`] of this process.
pub struct Hcp {
    options: Options,
    sessions: Mutex<Option<Arc<Sessions>>>,
}

/// Every open session.
pub struct Sessions {
    /// The flags that apply to all of HashiCorp's kinds.
    pub options: Options,
    /// The objects that have runs in each workspace.
    pub occupants: Occupants,
    server: Arc<Server>,
    /// By the token's digest and the organization.
    open: Mutex<BTreeMap<(String, String), LastUsed>>,
}

type LastUsed = (Arc<Session>, Instant);

/// One token's access to one organization.
pub struct Session {
    /// Sends at the highest priority; see [`Client::at`].
    pub client: Client,
    /// The organization's name.
    pub organization: String,
    /// The token, for redaction and for its kept copy.
    pub token: SecretString,
    /// Polls the organization's workspaces.
    pub poller: Arc<Poller>,
    /// Looks up ids by name.
    pub names: Names,
    /// The organization's unfinished runs.
    pub backlog: Backlog,
}

/// How long an unused session is kept. It is longer than any rate limit's window, so a token's
/// budget is never reset within one.
const LINGER: Duration = Duration::from_secs(120);
const KEPT_AS: &str = "token";

impl Hcp {
    /// The options are checked only when a kind asks for [`Hcp::sessions`], so a bad `TFE_ADDRESS`
    /// does not stop an operator that serves none of HashiCorp's kinds.
    pub fn new(options: Options) -> Self {
        let sessions = Mutex::default();
        Self { options, sessions }
    }

    /// Reads this workspace now, with each token that is polling it.
    pub fn look_at(&self, workspace: &str) {
        for sessions in self.sessions.lock().iter() {
            let open = sessions.open.lock();
            (open.values()).for_each(|(session, _)| session.poller.look_at(workspace));
        }
    }

    /// The sessions that all kinds share. Fails if the options are not valid.
    pub fn sessions(&self) -> anyhow::Result<Arc<Sessions>> {
        match &mut *self.sessions.lock() {
            Some(sessions) => Ok(Arc::clone(sessions)),
            none => Ok(Arc::clone(none.insert(Arc::new(Sessions {
                server: Arc::new(self.options.endpoint.server()?),
                occupants: Occupants::default(),
                options: self.options.clone(),
                open: Mutex::default(),
            })))),
        }
    }
}

impl Sessions {
    /// The server's host name, with its port if that is not the default.
    pub fn host(&self) -> &str {
        self.server.address.authority()
    }

    /// The server's address.
    pub fn address(&self) -> &reqwest::Url {
        &self.server.address
    }

    /// Where the object's requests go.
    pub fn location(&self, object: &impl HcpObject) -> Location {
        Location {
            host: self.host().to_owned(),
            organization: object.organization().to_owned(),
        }
    }

    /// The session for the object's token and organization. If the token's Secret is gone, the
    /// copy that [`Session::keep_token`] made is used.
    pub async fn open<K: HcpObject>(&self, handle: &Handle<K>) -> Result<Arc<Session>, Error> {
        let KeyRef { name, key, .. } = &handle.object().token().secret_key_ref;
        let unusable = |why: &str| {
            let message = format!("Key {key:?} of Secret {name:?} {why}.");
            Error::stalled(Reason::TokenMissing, message)
        };
        let secret = handle.lookup(Holder::Secret, name).await?;
        let bytes = match secret.and_then(|mut secret| secret.data.remove(key)) {
            None => (handle.recall(KEPT_AS).await?).and_then(|mut copy| copy.remove(KEPT_AS)),
            live => live,
        };
        let bytes = bytes.ok_or_else(|| unusable("does not exist"))?;
        (files::text(&bytes).ok())
            .and_then(|token| self.get_or_create(token.trim(), handle.object().organization()))
            .ok_or_else(|| unusable("is empty or holds something other than a token"))
    }

    fn get_or_create(&self, token: &str, organization: &str) -> Option<Arc<Session>> {
        let id = (digest([token]), organization.to_owned());
        let mut open = self.open.lock();
        if let Some((session, used)) = open.get_mut(&id) {
            *used = Instant::now();
            return Some(Arc::clone(session));
        }
        // A token has one budget, in however many organizations it is used.
        let client = match open.iter().find(|((token, _), _)| *token == id.0) {
            Some((_, (sibling, _))) => sibling.client.clone(),
            None => Client::new(Arc::clone(&self.server), token)?,
        };
        open.retain(|_, (session, used)| Arc::strong_count(session) > 1 || used.elapsed() < LINGER);
        let session = Arc::new(Session {
            poller: Poller::new(client.clone(), organization, self.options.poll_interval),
            names: Names::new(client.clone(), organization, self.options.poll_interval),
            backlog: Backlog::new(client.clone(), organization),
            client,
            organization: organization.to_owned(),
            token: token.into(),
        });
        open.insert(id, (Arc::clone(&session), Instant::now()));
        Some(session)
    }
}

impl Session {
    /// The client for a reconcile with this cause. Periodic checks give way to everything else.
    pub fn client_for(&self, cause: Cause) -> Client {
        self.client.at(match cause {
            Cause::Routine => Priority::Slow,
            Cause::Progress | Cause::Edited => Priority::Urgent,
        })
    }

    /// Keeps a copy of the token if the object's deletion will need one.
    ///
    /// Call it before the first write to the server, and again with `proven` once a request has
    /// succeeded. A token that is not proven to work never replaces an earlier copy.
    pub async fn keep_token<K: HcpObject>(
        &self,
        handle: &mut Handle<K>,
        proven: bool,
    ) -> Result<(), cluster::Error> {
        let needed = handle.object().needs_token_to_delete();
        if !needed && !handle.is_deleting() {
            handle.common().kept.remove(KEPT_AS);
        }
        if !needed || (!proven && handle.common().kept.contains_key(KEPT_AS)) {
            return Ok(());
        }
        let copy = [(KEPT_AS.to_owned(), self.token.expose_secret().into())];
        match handle.keep(KEPT_AS, copy.into()).await {
            // A terminating namespace accepts no new Secret, and the token in memory still works.
            Err(_) if handle.is_deleting() => Ok(()),
            kept => kept,
        }
    }
}

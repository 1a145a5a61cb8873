//! The API's requests about one type of owned thing, for one object during one reconcile.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::hcp::Location;
use crate::api::owning::{Owning, Thing};
use crate::cluster::{Cause, Handle};
use crate::hcp::client::{Client, Entry, Error, Request};
use crate::hcp::{self, Session, Sessions};

/// An object's access to its organization.
pub struct Remote {
    /// The session of the object's token.
    pub session: Arc<Session>,
    /// The server and organization that the requests go to.
    pub location: Location,
    /// The client for requests that give way during a periodic check.
    pub client: Client,
    /// Why the object is being reconciled.
    pub cause: Cause,
    thing: Thing,
    /// How long a create or a delete may take to arrive.
    request_deadline: Duration,
}

/// Which of the organization's things a token can see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    All,
    /// Only those to which it has been given access.
    Granted,
    /// None, because it cannot see the organization.
    Nothing,
}

impl Remote {
    /// Opens the session of the object's token.
    pub async fn open<K: Owning>(
        sessions: &Sessions,
        handle: &Handle<K>,
        request_deadline: Duration,
    ) -> Result<Self, hcp::Error> {
        let session = sessions.open(handle).await?;
        Ok(Self {
            location: sessions.location(handle.object()),
            client: session.client_for(handle.cause),
            cause: handle.cause,
            thing: K::THING,
            request_deadline,
            session,
        })
    }

    /// The deadline for a create or a delete that is decided now.
    pub(super) fn deadline(&self) -> Timestamp {
        Timestamp::now() + self.request_deadline
    }

    /// The one with this id. `None` means that it is either gone or hidden from the token.
    pub(super) async fn get(&self, id: &str) -> Result<Option<Entry>, Error> {
        (self
            .client
            .optional(Request::get(&[self.thing.collection, id])))
        .await
    }

    /// The one with this name, which the server compares without regard to case.
    pub(super) async fn named(&self, name: &str) -> Result<Option<Entry>, Error> {
        let request = self.list().query(self.thing.name_filter, name);
        let found: Vec<Entry> = self.client.list(request).await?;
        Ok((found.into_iter()).find(|it| it.text("name").eq_ignore_ascii_case(name)))
    }

    /// Whether the organization's list has this id.
    pub(super) async fn is_listed(&self, id: &str) -> Result<bool, Error> {
        let all: Vec<Entry> = self.client.list(self.list()).await?;
        Ok(all.iter().any(|it| it.id == id))
    }

    pub(super) async fn visibility(&self) -> Result<Visibility, Error> {
        let request = Request::get(&["organizations", &self.session.organization]);
        let Some(organization) = self.client.optional::<Value>(request).await? else {
            return Ok(Visibility::Nothing);
        };
        let may = |permission| organization.attributes["permissions"][permission] == true;
        Ok(match may(self.thing.permission) || may("can-update") {
            true => Visibility::All,
            false => Visibility::Granted,
        })
    }

    pub(super) async fn create(
        &self,
        attributes: Value,
        deadline: Timestamp,
    ) -> Result<Entry, Error> {
        let organization = &self.session.organization;
        let request = Request::post(&["organizations", organization, self.thing.collection]);
        (self
            .client
            .one(request.body(self.body(attributes)).before(deadline)))
        .await
    }

    pub(super) async fn rename(&self, id: &str, name: &str) -> Result<(), Error> {
        let request = Request::patch(&[self.thing.collection, id]);
        let request = request.body(self.body(json!({"name": name})));
        self.client.send(request.repeatable()).await
    }

    /// The server refuses to delete one that is in use.
    pub(super) async fn delete(&self, id: &str, deadline: Timestamp) -> Result<(), Error> {
        let request = Request::delete(&[self.thing.collection, id]).before(deadline);
        self.session.client.send(request).await
    }

    fn list(&self) -> Request {
        Request::get(&[
            "organizations",
            &self.session.organization,
            self.thing.collection,
        ])
    }

    fn body(&self, attributes: Value) -> Value {
        json!({"data": {"type": self.thing.collection, "attributes": attributes}})
    }
}

//! The API's requests about projects, for one object during one reconcile.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::hcp::Location;
use crate::cluster::Cause;
use crate::hcp::Session;
use crate::hcp::client::{Client, Error, Priority, Request, Resource, null_as_default};
use crate::hcp::names::Lookup;

/// An object's access to its organization.
pub struct Remote<'a> {
    pub session: Arc<Session>,
    /// The server's host name.
    pub host: &'a str,
    /// Why the object is being reconciled.
    pub cause: Cause,
    pub sync_period: Duration,
    /// How long a create or a delete may take to arrive.
    pub request_deadline: Duration,
}

/// A project as the server shows it.
pub type RemoteProject = Resource<Attributes>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Attributes {
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub description: String,
    /// Zero if the server does not say.
    #[serde(default, deserialize_with = "null_as_default")]
    pub workspace_count: u64,
}

/// Which of the organization's projects a token can see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    All,
    /// Only those to which it has been given access.
    Granted,
    /// None, because it cannot see the organization.
    Nothing,
}

impl Remote<'_> {
    /// The token's client. Periodic checks give way to everything else in the token's budget.
    pub fn client(&self) -> Client {
        self.session.client.at(match self.cause {
            Cause::Routine => Priority::Slow,
            Cause::Progress | Cause::Edited => Priority::Urgent,
        })
    }

    /// Looks up teams by name.
    pub fn lookup(&self) -> Lookup<'_> {
        self.session.names.lookup(self.cause, self.sync_period)
    }

    /// The server and organization that the requests go to.
    pub fn location(&self) -> Location {
        Location {
            host: self.host.to_owned(),
            organization: self.session.organization.clone(),
        }
    }

    /// The deadline for a create or a delete that is decided now.
    pub fn deadline(&self) -> Timestamp {
        Timestamp::now() + self.request_deadline
    }

    /// The project with this id. `None` means that it is either gone or hidden from the token.
    pub async fn get(&self, id: &str) -> Result<Option<RemoteProject>, Error> {
        match self.client().one(Request::get(&["projects", id])).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// The project with this name, which the server compares without regard to case.
    pub async fn named(&self, name: &str) -> Result<Option<RemoteProject>, Error> {
        let request = self.list().query("filter[names]", name);
        let found: Vec<RemoteProject> = self.client().list(request).await?;
        Ok((found.into_iter()).find(|it| it.attributes.name.eq_ignore_ascii_case(name)))
    }

    /// Whether the organization's list of projects has this id.
    pub async fn is_listed(&self, id: &str) -> Result<bool, Error> {
        let all: Vec<RemoteProject> = self.client().list(self.list()).await?;
        Ok(all.iter().any(|project| project.id == id))
    }

    /// Creating projects takes the organization's "manage projects" permission, which shows them all.
    pub async fn visibility(&self) -> Result<Visibility, Error> {
        let request = Request::get(&["organizations", &self.session.organization]);
        let organization = match self.client().one::<Value>(request).await {
            Err(error) if error.is_not_found() => return Ok(Visibility::Nothing),
            found => found?,
        };
        let may = |permission| organization.attributes["permissions"][permission] == true;
        Ok(match may("can-create-project") || may("can-update") {
            true => Visibility::All,
            false => Visibility::Granted,
        })
    }

    pub async fn create(
        &self,
        name: &str,
        description: &str,
        deadline: Timestamp,
    ) -> Result<RemoteProject, Error> {
        let request = Request::post(&["organizations", &self.session.organization, "projects"]);
        let request = request.body(body(json!({"name": name, "description": description})));
        self.client().one(request.before(deadline)).await
    }

    pub async fn rename(&self, id: &str, name: &str) -> Result<(), Error> {
        let request = Request::patch(&["projects", id]).body(body(json!({"name": name})));
        self.client().send(request.repeatable()).await
    }

    /// The server refuses to delete a project that holds workspaces or stacks.
    pub async fn delete(&self, id: &str, deadline: Timestamp) -> Result<(), Error> {
        let request = Request::delete(&["projects", id]).before(deadline);
        self.session.client.send(request).await
    }

    fn list(&self) -> Request {
        Request::get(&["organizations", &self.session.organization, "projects"])
    }
}

fn body(attributes: Value) -> Value {
    json!({"data": {"type": "projects", "attributes": attributes}})
}

//! Gets a workspace for an object that has none: creates one, adopts one, or finds the one that an
//! earlier create made.

use jiff::Timestamp;

use super::cache::Cache;
use super::context::Context;
use super::owners::Ownership;
use super::placement::Placement;
use super::settings::Settings;
use super::{adoption, attachments, marker};
use crate::api::hcp::{ADOPT, Creating, HcpObject, Location};
use crate::api::workspace::Workspace;
use crate::cluster::{Handle, Severity};
use crate::hcp::client::{Request, Resource};
use crate::hcp::link::Identity;
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::Attributes;
use crate::hcp::runs::not_found::{self, Search};
use crate::hcp::{Error, Session};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// Stores the workspace's id in status. Returns false if the object is being deleted and has no workspace.
pub async fn find_or_create(
    context: &Context,
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
    session: &Session,
) -> Result<bool, Error> {
    (cache.runs, cache.attachments) = Default::default();
    let mut creator = Creator {
        context,
        handle,
        cache,
        session,
    };
    if creator.handle.is_deleting() {
        return creator.find_for_deletion().await;
    }
    match creator.handle.annotation(ADOPT).map(str::to_owned) {
        Some(id) => creator.adopt(&id).await?,
        None => creator.find_or_create().await?,
    }
    Ok(true)
}

struct Creator<'a> {
    context: &'a Context,
    handle: &'a mut Handle<Workspace>,
    cache: &'a mut Cache,
    session: &'a Session,
}

impl Creator<'_> {
    async fn find_or_create(&mut self) -> Result<(), Error> {
        let name = self.handle.object().spec.name.clone();
        let creating = self.handle.status.creating.clone();
        if let Some(earlier) = creating.as_ref().filter(|earlier| earlier.name != name) {
            let past_deadline = check_deadline(earlier);
            if self.recover(&earlier.name).await? {
                return Ok(());
            }
            past_deadline?;
        }
        // The first attempt assumes that the name is free, which saves a request.
        let is_first_attempt = self.cache.failures == 0 && creating.is_none();
        if !is_first_attempt && let Some(found) = self.named(&name).await? {
            return self.claim(found).await;
        }
        self.create(&name).await
    }

    async fn create(&mut self, name: &str) -> Result<(), Error> {
        self.handle.object().validate()?;
        let placement = self.placement().await?;
        let settings = Settings::new(&self.handle.object().spec, &placement, None);
        let body = settings.creation(&marker::source_url(self.handle)).body();

        let deadline = Timestamp::now() + self.context.periods.request_deadline;
        let (location, status) = (self.location(), &mut self.handle.status);
        let creating = Creating {
            name: name.to_owned(),
            deadline,
        };
        let before = (
            status.creating.replace(creating),
            status.location.replace(location),
        );
        self.handle.save_as_precondition().await?;

        let organization = &self.session.organization;
        let request = Request::post(&["organizations", organization, "workspaces"]);
        let request = request.body(body).before(deadline);
        let error = match self.session.client.one::<Attributes>(request).await {
            Ok(created) => {
                self.cache.attachments = attachments::Cache::for_new_workspace();
                return self.store(&created.id, "WorkspaceCreated", "Created").await;
            }
            Err(error) if error.may_have_happened() => return Err(error.into()),
            Err(error) => error,
        };
        (self.handle.status.creating, self.handle.status.location) = before;
        if error.is_name_taken() {
            let hidden = format!("A workspace that this token cannot see is already named {name}.");
            let found = self.named(name).await?;
            return self
                .claim(found.ok_or(Error::stalled(Reason::NameTaken, hidden))?)
                .await;
        }
        if error.is_not_found() {
            let message = format!(
                "Organization {organization} does not exist, or this token may not create a workspace there."
            );
            return Err(Condition::stalled(Reason::BackendRefused, message).into());
        }
        Err(error.into())
    }

    /// Takes the workspace that has the spec's name, if it was created for this object. That
    /// happens when the reply to a create is lost.
    async fn claim(&mut self, found: Resource<Attributes>) -> Result<(), Error> {
        let (owners, id) = (&self.context.owners, &found.id);
        if self.is_marked(&found) {
            let own = Identity::of(self.handle);
            owners.check_taking(self.handle, id, Some(&own)).await?;
            return self.store(id, "WorkspaceFound", "Found").await;
        }
        let marked = marker::created_for(&found.attributes);
        let whose = match (owners.holder(self.handle, id), marked) {
            (Some(holder), _) => format!("is managed by {holder}"),
            (_, Some(creator)) => format!("was created for {}", creator.object()),
            _ => "was not created for this object".to_owned(),
        };
        let name = &found.attributes.name;
        let message = format!("Workspace {name} ({id}) exists and {whose}.");
        Err(Error::stalled(Reason::NameTaken, message))
    }

    async fn adopt(&mut self, id: &str) -> Result<(), Error> {
        let refuse = |why: &str| {
            let message = format!("Workspace {} {why}.", printable(id, 64));
            Err(Error::stalled(Reason::AdoptionRefused, message))
        };
        let (owners, session) = (&self.context.owners, self.session);
        let request = Request::get(&["workspaces", id]);
        let Some(found) = session.client.optional(request).await? else {
            return refuse("does not exist, or this token cannot see it");
        };
        let wanted = &session.organization;
        if !found.is_in(wanted) {
            return refuse(&format!("is not in organization {wanted}"));
        }
        // A workspace's marker cannot be changed. So an object with the creator's namespace and
        // name must be able to adopt it, even from a new cluster.
        let (id, marked) = (&found.id, marker::created_for(&found.attributes));
        if let Some(creator) = marked.as_ref().filter(|it| it.key != self.handle.key) {
            let which = match owners.ownership(self.handle, creator, id).await? {
                Ownership::Released => None,
                Ownership::Held => Some(
                    "still has it. To hand it over, delete that object under `deletionPolicy: retain`",
                ),
                Ownership::Unknown => Some(
                    "this operator cannot see. If that object is gone, patch the id into this one's `status.workspaceID`",
                ),
            };
            if let Some(which) = which {
                let creator = creator.object();
                return refuse(&format!("was created for {creator}, which {which}"));
            }
        }
        owners
            .check_taking(self.handle, id, marked.as_ref())
            .await?;
        self.handle.object().validate()?;
        let subscription = Subscription::new(&session.poller, id, || {});
        let snapshot = subscription.snapshot(Freshness::Fresh).await?;
        let (placement, period) = (self.placement().await?, self.context.periods.sync);
        adoption::check(self.handle, session, period, &snapshot, &placement).await?;
        drop(subscription);
        self.store(id, "WorkspaceAdopted", "Adopted").await
    }

    async fn find_for_deletion(&mut self) -> Result<bool, Error> {
        let Some(creating) = self.handle.status.creating.clone() else {
            let name = self.handle.object().spec.name.clone();
            return self.recover(&name).await;
        };
        let name = &creating.name;
        if self.recover(name).await? {
            return Ok(true);
        }
        check_deadline(&creating)?;
        let has_name = |_: &str, found: &str| found.eq_ignore_ascii_case(name);
        match not_found::search(self.session, name, has_name).await? {
            Search::Unlisted { sees_all: true } => Ok(false),
            Search::Unlisted { .. } | Search::OrganizationHidden => {
                let message = format!(
                    "Workspace {name} may have been created, and this token cannot show that it was not."
                );
                Err(Error::stalled(Reason::WorkspaceNotFound, message))
            }
            // Either someone else has the name, or this object's workspace has only just appeared.
            Search::Listed => match self.named(name).await? {
                Some(found) if !self.is_marked(&found) => Ok(false),
                _ => Err(create_is_pending(&creating)),
            },
        }
    }

    /// Returns whether a workspace with this name was created for the object. If so, it is taken.
    async fn recover(&mut self, name: &str) -> Result<bool, Error> {
        match self.named(name).await? {
            Some(found) if self.is_marked(&found) => self.claim(found).await.map(|()| true),
            _ => Ok(false),
        }
    }

    async fn named(&self, name: &str) -> Result<Option<Resource<Attributes>>, Error> {
        let organization = &self.session.organization;
        let request = Request::get(&["organizations", organization, "workspaces", name]);
        Ok(self.session.client.optional(request).await?)
    }

    async fn placement(&mut self) -> Result<Placement, Condition> {
        let failures = &mut self.cache.placement_failures;
        Placement::resolve(self.handle, self.session, self.context.periods, failures).await
    }

    async fn store(&mut self, id: &str, reason: &str, verb: &str) -> Result<(), Error> {
        self.handle.status.location = Some(self.location());
        self.handle.status.workspace_id = id.to_owned();
        self.handle.status.creating = None;
        let message = format!("{verb} workspace {id}.");
        self.handle.event(Severity::Normal, reason, &message).await;
        Ok(self.handle.save_result().await?)
    }

    fn is_marked(&self, found: &Resource<Attributes>) -> bool {
        found.attributes.source_url == Some(marker::source_url(self.handle))
    }

    fn location(&self) -> Location {
        self.context.sessions.location(self.handle.object())
    }
}

/// Fails while the create may still arrive. A search that began before then proves nothing.
fn check_deadline(creating: &Creating) -> Result<(), Error> {
    if Timestamp::now() <= creating.deadline {
        return Err(create_is_pending(creating));
    }
    Ok(())
}

fn create_is_pending(Creating { name, .. }: &Creating) -> Error {
    let message = format!("Waiting to see whether workspace {name} was created.");
    Condition::reconciling(Reason::BackendBusy, message).into()
}

//! Ties an object to exactly one workspace: remembers it, finds it by its marker, or creates it.

use std::time::Duration;

use jiff::Timestamp;
use runwarden_sdk::time::Duration as Seconds;

use super::absence::{self, Evidence};
use super::identity::{Identity, Link};
use super::owners::{Owners, Tenure};
use super::settings::Settings;
use super::{served, sync};
use crate::api::workspace::annotations::{ADOPT, SERVED, WORKSPACE};
use crate::api::workspace::{Creating, Location, Workspace, WorkspaceStatus};
use crate::cluster::{self, Handle, Severity};
use crate::hcp::Error as Trouble;
use crate::hcp::Session;
use crate::hcp::client::{Request, Resource};
use crate::hcp::resources::{Attributes, Snapshot};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason, errors};

/// Finds or makes the workspace of an object that has no id.
pub struct Linker<'a> {
    pub handle: &'a mut Handle<Workspace>,
    pub session: &'a Session,
    pub shared: &'a sync::Shared,
    pub owners: &'a Owners,
    pub notes: &'a mut sync::Notes,
    /// The server's name.
    pub host: &'a str,
    /// How long a create may take to arrive.
    pub patience: Seconds,
    /// Whether no earlier pass of this process has tried. Then the name is presumed free.
    pub first_try: bool,
}

impl Linker<'_> {
    /// Stores the id in status. False if the object is being deleted and has no workspace.
    pub async fn link(&mut self) -> Result<bool, Trouble> {
        self.notes.forget_workspace();
        if self.handle.is_deleting() {
            return self.find_for_deletion().await;
        }
        if let Some(id) = annotation(self.handle, ADOPT) {
            return self.adopt(&id).await.map(|()| true);
        }
        let name = self.handle.object().spec.name.clone();
        if let Some(earlier) = self
            .handle
            .status
            .creating
            .clone()
            .filter(|earlier| earlier.name != name)
        {
            let in_time = self.outwait(&earlier);
            if self.recover(&earlier.name).await? {
                return Ok(true);
            }
            in_time?;
        }
        let presumed_free = self.first_try && self.handle.status.creating.is_none();
        if !presumed_free && let Some(found) = self.named(&name).await? {
            return self.claim(found).await.map(|()| true);
        }
        self.create(&name).await.map(|()| true)
    }

    async fn create(&mut self, name: &str) -> Result<(), Trouble> {
        let spec = self.handle.object().spec.clone();
        if let Some(invalid) = invalid_spec(self.handle) {
            return Err(Trouble::Condition(invalid));
        }
        let placement = sync::placement(self.shared, self.handle, self.notes).await?;
        let settings = Settings::new(&spec, &placement, None);
        let body = settings.creation(&identity(self.handle).marker()).body();

        let deadline = Timestamp::now() + Duration::from_secs(self.patience.as_secs());
        let location = self.location();
        let status = &mut self.handle.status;
        let before = (
            status.creating.replace(Creating {
                name: name.to_owned(),
                deadline,
            }),
            status.location.replace(location),
        );
        self.handle.save_as_precondition().await?;

        let request = Request::post(&["organizations", &self.session.organization, "workspaces"]);
        let error = match self
            .session
            .client
            .one::<Attributes>(request.body(body).before(deadline))
            .await
        {
            Ok(created) => {
                *self.notes = sync::Notes::blank();
                return self.store(&created.id, "WorkspaceCreated", "Created").await;
            }
            Err(error) if error.may_have_happened() => return Err(error.into()),
            Err(error) => error,
        };
        (self.handle.status.creating, self.handle.status.location) = before;
        if error.mentions("already been taken") {
            let hidden = format!("A workspace that this token cannot see is already named {name}.");
            let found = self
                .named(name)
                .await?
                .ok_or(Trouble::stalled(Reason::NameTaken, hidden))?;
            return self.claim(found).await;
        }
        if error.is_not_found() {
            let message = format!(
                "Organization {} does not exist, or this token may not create a workspace there.",
                spec.organization
            );
            return Err(Trouble::Condition(Condition::stalled(
                Reason::BackendRefused,
                message,
            )));
        }
        Err(error.into())
    }

    /// Takes the workspace that has our name if it is ours, as after a lost reply.
    async fn claim(&mut self, found: Resource<Attributes>) -> Result<(), Trouble> {
        if self.is_marked(&found) {
            let own = identity(self.handle);
            (self.owners)
                .check_taking(self.handle, &found.id, Some(&own))
                .await?;
            return self.store(&found.id, "WorkspaceFound", "Found").await;
        }
        let whose = match (
            self.owners.holder(self.handle, &found.id),
            Identity::marked_on(&found.attributes),
        ) {
            (Some(holder), _) => format!("is managed by {holder}"),
            (_, Some(creator)) => format!("was created for {}", creator.object()),
            _ => "was not created for this object".to_owned(),
        };
        let message = format!(
            "Workspace {} ({}) exists and {whose}.",
            found.attributes.name, found.id
        );
        Err(Trouble::stalled(Reason::NameTaken, message))
    }

    async fn adopt(&mut self, id: &str) -> Result<(), Trouble> {
        let refuse = |why: String| {
            Trouble::stalled(
                Reason::AdoptionRefused,
                format!("Workspace {} {why}.", errors::printable(id, 64)),
            )
        };
        let found = match self
            .session
            .client
            .one::<Attributes>(Request::get(&["workspaces", id]))
            .await
        {
            Err(error) if error.is_not_found() => {
                return Err(refuse("does not exist, or this token cannot see it".into()));
            }
            found => found?,
        };
        let organization = &self.session.organization;
        if found
            .related_id("organization")
            .is_some_and(|actual| !actual.eq_ignore_ascii_case(organization))
        {
            return Err(refuse(format!("is not in organization {organization}")));
        }
        // A marker cannot be changed, so the same object in a new cluster must be able to adopt.
        let marked = Identity::marked_on(&found.attributes);
        if let Some(creator) = marked.as_ref().filter(|it| it.key != self.handle.key) {
            let which = match self.owners.tenure(self.handle, creator, &found.id).await? {
                Tenure::Ended => None,
                Tenure::Lasts => Some(
                    "still has it. To hand it over, delete that object under `deletionPolicy: retain`",
                ),
                Tenure::Unknown => Some(
                    "this operator cannot see. If that object is gone, patch the id into this one's `status.workspaceID`",
                ),
            };
            if let Some(which) = which {
                return Err(refuse(format!(
                    "was created for {}, which {which}",
                    creator.object()
                )));
            }
        }
        (self.owners)
            .check_taking(self.handle, &found.id, marked.as_ref())
            .await?;
        sync::clear_adoption(self.shared, self.handle, self.notes, &found.id).await?;
        self.store(&found.id, "WorkspaceAdopted", "Adopted").await
    }

    async fn find_for_deletion(&mut self) -> Result<bool, Trouble> {
        let Some(creating) = self.handle.status.creating.clone() else {
            let name = self.handle.object().spec.name.clone();
            return self.recover(&name).await;
        };
        if self.recover(&creating.name).await? {
            return Ok(true);
        }
        self.outwait(&creating)?;
        match absence::evidence(self.session, &creating.name).await? {
            Evidence::Unlisted { sees_all: true } => Ok(false),
            Evidence::Unlisted { .. } | Evidence::None(_) => Err(Trouble::stalled(
                Reason::WorkspaceNotFound,
                format!(
                    "Workspace {} may have been created, and this token cannot show that it was not.",
                    creating.name
                ),
            )),
            // The name is someone else's, or ours has only just appeared.
            Evidence::Listed
                if self
                    .named(&creating.name)
                    .await?
                    .is_some_and(|found| !self.is_marked(&found)) =>
            {
                Ok(false)
            }
            Evidence::Listed => Err(self.undecided(&creating)),
        }
    }

    async fn recover(&mut self, name: &str) -> Result<bool, Trouble> {
        match self
            .named(name)
            .await?
            .filter(|found| self.is_marked(found))
        {
            Some(found) => self.claim(found).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// A search proves nothing unless it began after the create could last have arrived.
    fn outwait(&self, creating: &Creating) -> Result<(), Trouble> {
        if Timestamp::now() <= creating.deadline {
            return Err(self.undecided(creating));
        }
        Ok(())
    }

    fn undecided(&self, creating: &Creating) -> Trouble {
        let message = format!(
            "Waiting to see whether workspace {} was created.",
            creating.name
        );
        Trouble::Condition(Condition::reconciling(Reason::BackendBusy, message))
    }

    async fn named(&self, name: &str) -> Result<Option<Resource<Attributes>>, Trouble> {
        let request = Request::get(&[
            "organizations",
            &self.session.organization,
            "workspaces",
            name,
        ]);
        match self.session.client.one(request).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn store(&mut self, id: &str, reason: &str, verb: &str) -> Result<(), Trouble> {
        self.handle.status.location = Some(self.location());
        self.handle.status.workspace_id = id.to_owned();
        self.handle.status.creating = None;
        self.handle
            .event(Severity::Normal, reason, &format!("{verb} workspace {id}."))
            .await;
        Ok(self.handle.save_result().await?)
    }

    fn is_marked(&self, found: &Resource<Attributes>) -> bool {
        found.attributes.source_url == Some(identity(self.handle).marker())
    }

    fn location(&self) -> Location {
        Location {
            host: self.host.to_owned(),
            organization: self.session.organization.clone(),
        }
    }
}

/// Why the spec cannot be written to a workspace.
pub fn invalid_spec(handle: &Handle<Workspace>) -> Option<Condition> {
    let problems = handle.object().spec.problems();
    (!problems.is_empty())
        .then(|| Condition::stalled(Reason::InvalidSpec, format!("{}.", problems.join("; "))))
}

/// Whether the object has no workspace, and no request to create one can have arrived.
pub fn was_never_made(handle: &Handle<Workspace>) -> bool {
    handle.status.workspace_id.is_empty() && handle.status.creating.is_none()
}

/// Restores a lost status from the link, unless that was copied from another object or cluster.
/// Returns whether the object has such a link.
pub fn recall(handle: &mut Handle<Workspace>) -> bool {
    let link = annotation(handle, WORKSPACE).and_then(|text| Link::parse(&text));
    let Some(link) = link.filter(|link| link.owner == identity(handle)) else {
        return false;
    };
    if handle.status.workspace_id.is_empty() {
        handle.status.workspace_id = link.id;
        handle.status.location = Some(link.location);
    }
    true
}

/// Gives up the claim to another object's workspace, so that it cannot prevail once that object has gone.
pub async fn renounce(handle: &mut Handle<Workspace>) -> Result<(), cluster::Error> {
    handle.annotate(&[(WORKSPACE, None)]).await?;
    handle.status.workspace_id.clear();
    handle.status.creating = None;
    Ok(())
}

/// Whether the object is pinned to another server or organization than it now names.
pub fn moved(handle: &Handle<Workspace>, host: &str) -> Option<Trouble> {
    let (pin, organization) = (
        handle.status.location.as_ref()?,
        &handle.object().spec.organization,
    );
    (pin.host != host || !pin.organization.eq_ignore_ascii_case(organization)).then(|| {
        let message = format!(
            "The workspace is in {}/{}, not in {host}/{organization}.",
            pin.host, pin.organization
        );
        Trouble::stalled(Reason::LocationChanged, message)
    })
}

/// Whether a workspace that has [`moved`] may be looked for by id: its organization may have been
/// renamed, but only a person can say that another server is the same one.
pub fn may_follow(handle: &Handle<Workspace>, host: &str) -> bool {
    let same_server = handle
        .status
        .location
        .as_ref()
        .is_none_or(|pin| pin.host == host);
    !handle.status.workspace_id.is_empty()
        && (same_server || annotation(handle, ACKNOWLEDGE).as_deref() == Some(host))
}

/// Records where the workspace was just seen, in status and in the annotation.
pub async fn pin(
    handle: &mut Handle<Workspace>,
    host: &str,
    snapshot: &Snapshot,
) -> Result<(), Trouble> {
    let organization = snapshot
        .organization
        .clone()
        .unwrap_or_else(|| handle.object().spec.organization.clone());
    let location = Location {
        host: host.to_owned(),
        organization,
    };
    handle.status.location = Some(location.clone());
    let (id, owner) = (snapshot.id.clone(), identity(handle));
    let link = Link {
        location,
        id,
        owner,
    }
    .to_string();
    if annotation(handle, WORKSPACE).as_ref() != Some(&link) {
        let served = annotation(handle, SERVED).unwrap_or_else(|| served::NONE.to_owned());
        handle
            .annotate(&[(WORKSPACE, Some(&link)), (SERVED, Some(&served))])
            .await?;
    }
    moved(handle, host).map_or(Ok(()), Err)
}

/// Forgets a workspace that is gone, and all that was remembered of it but the requests served.
pub async fn unlink(handle: &mut Handle<Workspace>) -> Result<(), Trouble> {
    handle.annotate(&[(WORKSPACE, None)]).await?;
    let mut lifecycle = std::mem::take(&mut handle.status.lifecycle);
    lifecycle.memory.tracked = None;
    lifecycle.memory.speculative = None;
    lifecycle.memory.applied = None;
    handle.status = WorkspaceStatus {
        lifecycle,
        ..WorkspaceStatus::default()
    };
    Ok(handle.save().await?)
}

/// A copy of an annotation, for use while the object is being changed.
pub fn annotation(handle: &Handle<Workspace>, key: &str) -> Option<String> {
    handle.annotation(key).map(str::to_owned)
}

fn identity(handle: &Handle<Workspace>) -> Identity {
    Identity::new(&handle.cluster.installation, &handle.key)
}

//! Ties an object to exactly one workspace: remembers it, finds it by its marker, or creates it.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use runwarden_sdk::time::Duration as Seconds;

use super::absence::{self, Evidence};
use super::client::{Request, Resource};
use super::remote::{Attributes, Snapshot};
use super::session::Session;
use super::settings::Settings;
use super::sync;
use super::trouble::Trouble;
use crate::api::workspace::annotations::{ADOPT, WORKSPACE};
use crate::api::workspace::{Creating, Location, Workspace, WorkspaceStatus};
use crate::cluster::{Handle, Severity};
use crate::lifecycle::annotations::{self, ACKNOWLEDGE};
use crate::lifecycle::{Reason, Standing, errors};

/// Finds or makes the workspace of an object that has no id.
pub struct Linker<'a> {
    pub handle: &'a mut Handle<Workspace>,
    pub session: &'a Session,
    pub notes: &'a mut sync::Notes,
    /// The server's name.
    pub host: &'a str,
    /// How long a create may take to arrive.
    pub patience: Seconds,
    /// Whether no earlier pass of this process has tried. Then the name is presumed free.
    pub first_try: bool,
}

/// The reserved `.invalid` domain makes it a URL that leads nowhere.
const MARKER: &str = "https://runwarden.invalid/";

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
            return Err(Trouble::Unknown(invalid));
        }
        let placement = sync::placement(self.session, self.handle, self.notes).await?;
        let settings = Settings::new(&spec, &placement, None);
        let body = settings.creation(&marker(self.handle)).body();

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
        self.handle.fence().await?;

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
            return Err(Trouble::Unknown(Standing::stalled(
                Reason::BackendRefused,
                message,
            )));
        }
        Err(error.into())
    }

    /// Takes the workspace that has our name if it is ours, as after a lost reply.
    async fn claim(&mut self, found: Resource<Attributes>) -> Result<(), Trouble> {
        if self.is_marked(&found) {
            return self.store(&found.id, "WorkspaceFound", "Found").await;
        }
        let whose = owner(&found.attributes)
            .map_or("was not created for this object".into(), |owner| {
                format!("was created for {owner}")
            });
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
        if let Some(owner) =
            owner(&found.attributes).filter(|owner| *owner != object_name(self.handle))
        {
            return Err(refuse(format!("was created for {owner}")));
        }
        sync::clear_adoption(self.session, self.handle, self.notes, &found.id).await?;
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
        Trouble::Unknown(Standing::reconciling(Reason::BackendBusy, message))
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
        found.attributes.source_url == Some(marker(self.handle))
    }

    fn location(&self) -> Location {
        Location {
            host: self.host.to_owned(),
            organization: self.session.organization.clone(),
        }
    }
}

/// Why the spec cannot be written to a workspace.
pub fn invalid_spec(handle: &Handle<Workspace>) -> Option<Standing> {
    let problems = handle.object().spec.problems();
    (!problems.is_empty())
        .then(|| Standing::stalled(Reason::InvalidSpec, format!("{}.", problems.join("; "))))
}

/// Whether the object has no workspace, and no request to create one can have arrived.
pub fn was_never_made(handle: &Handle<Workspace>) -> bool {
    handle.status.workspace_id.is_empty() && handle.status.creating.is_none()
}

/// Restores a lost status from the annotation, unless that was copied from another object or cluster.
pub fn recall(handle: &mut Handle<Workspace>) {
    if !handle.status.workspace_id.is_empty() {
        return;
    }
    let text = annotation(handle, WORKSPACE).unwrap_or_default();
    let link = text
        .strip_suffix(&format!(" for {}", identity(handle)))
        .unwrap_or_default();
    if let [host, organization, id] = link.split('/').collect::<Vec<_>>()[..] {
        handle.status.workspace_id = id.to_owned();
        handle.status.location = Some(Location {
            host: host.to_owned(),
            organization: organization.to_owned(),
        });
    }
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
    let link = format!(
        "{host}/{organization}/{} for {}",
        snapshot.id,
        identity(handle)
    );
    handle.status.location = Some(Location {
        host: host.to_owned(),
        organization,
    });
    handle.annotate(&[(WORKSPACE, Some(&link))]).await?;
    moved(handle, host).map_or(Ok(()), Err)
}

/// Forgets a workspace that is gone, and all that was remembered of it but the requests served.
pub async fn unlink(handle: &mut Handle<Workspace>) -> Result<(), Trouble> {
    handle.annotate(&[(WORKSPACE, None)]).await?;
    let mut common = std::mem::take(handle.common());
    common.lifecycle.tracked = None;
    common.lifecycle.speculative = None;
    common.lifecycle.applied = None;
    handle.status = WorkspaceStatus {
        common,
        ..WorkspaceStatus::default()
    };
    Ok(handle.save().await?)
}

/// One of the object's annotations, unless it is blank.
pub fn annotation(handle: &Handle<Workspace>, key: &str) -> Option<String> {
    annotations::value(handle.object().annotations(), key).map(str::to_owned)
}

fn object_name(handle: &Handle<Workspace>) -> String {
    format!("{}/{}", handle.key.namespace, handle.key.name)
}

fn identity(handle: &Handle<Workspace>) -> String {
    format!("{}/{}", handle.cluster.installation, object_name(handle))
}

fn marker(handle: &Handle<Workspace>) -> String {
    format!("{MARKER}{}", identity(handle))
}

/// The `namespace/name` that a workspace's marker names, in whichever installation.
fn owner(workspace: &Attributes) -> Option<String> {
    let mut parts = workspace
        .source_url
        .as_ref()?
        .strip_prefix(MARKER)?
        .rsplit('/');
    let (name, namespace) = (parts.next()?, parts.next()?);
    Some(errors::printable(&format!("{namespace}/{name}"), 320))
}

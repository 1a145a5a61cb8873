//! Gets a project for an object that has none: recovers, adopts or creates it.
//!
//! A project that the operator creates has a marker in its description. The marker tells it from
//! someone else's project of the same name, after a lost reply or when the object is applied anew.

use jiff::Timestamp;

use super::owners::Owners;
use super::remote::{Remote, RemoteProject};
use super::{sync, team_access};
use crate::api::hcp::{ADOPT, Creating};
use crate::api::project::Project;
use crate::cluster::{Handle, Severity};
use crate::hcp::Error;
use crate::hcp::attachments::{Plan, Step};
use crate::hcp::link::Identity;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

/// Links the object to a project, and stores its id in status.
pub async fn find_or_create(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    owners: &Owners,
) -> Result<RemoteProject, Error> {
    let (project, how) = match recover(handle, remote).await? {
        Some(project) => (project, "Found"),
        None => acquire(handle, remote, owners).await?,
    };
    store(handle, remote, &project, how).await?;
    // Another object may have taken the project at the same moment.
    owners.check(handle).await?;
    Ok(project)
}

/// Looks for the project of a create whose reply was lost. `None` means that none can still appear.
pub async fn recover(
    handle: &Handle<Project>,
    remote: &Remote<'_>,
) -> Result<Option<RemoteProject>, Error> {
    let Some(Creating { name, deadline }) = &handle.status.creating else {
        return Ok(None);
    };
    // A search proves nothing unless it began after the create could last have arrived.
    let is_conclusive = Timestamp::now() > *deadline;
    let found = remote.named(name).await?;
    let found = found.filter(|project| is_marked(handle, project));
    if found.is_none() && !is_conclusive {
        let message = format!("Waiting to see whether project {name:?} was created.");
        return Err(Condition::reconciling(Reason::BackendBusy, message).into());
    }
    Ok(found)
}

/// Stores the project's id. `how` is `Created`, `Found` or `Adopted`, for the Event.
pub async fn store(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    project: &RemoteProject,
    how: &str,
) -> Result<(), Error> {
    let status = &mut handle.status;
    (status.id, status.name) = (project.id.clone(), project.attributes.name.clone());
    (status.location, status.creating) = (Some(remote.location()), None);
    let message = format!("{how} project {}.", project.id);
    (handle.event(Severity::Normal, &format!("Project{how}"), &message)).await;
    Ok(handle.save_result().await?)
}

async fn acquire(
    handle: &mut Handle<Project>,
    remote: &Remote<'_>,
    owners: &Owners,
) -> Result<(RemoteProject, &'static str), Error> {
    // No create is under way, so nothing ties the object to a location.
    (handle.status.creating, handle.status.location) = (None, None);
    sync::validate(&handle.object().spec)?;
    if let Some(id) = handle.annotation(ADOPT) {
        return Ok((adopt(handle, remote, owners, id).await?, "Adopted"));
    }
    let found = remote.named(&handle.object().spec.name).await;
    let needs = "an organization that exists, and a token that may list its projects";
    let Some(found) = found.map_err(|error| error.condition_needing(needs))? else {
        return Ok((create(handle, remote).await?, "Created"));
    };
    owners.check_taking(handle, &found.id).await?;
    if !is_marked(handle, &found) {
        let (name, id) = (&found.attributes.name, &found.id);
        let message =
            format!("Project {name:?} ({id}) exists and was not created for this object.");
        return Err(Error::stalled(Reason::NameTaken, message));
    }
    Ok((found, "Found"))
}

/// Stores the intent, and then sends the request once.
async fn create(handle: &mut Handle<Project>, remote: &Remote<'_>) -> Result<RemoteProject, Error> {
    let (name, deadline) = (handle.object().spec.name.clone(), remote.deadline());
    let description = description(handle);
    handle.status.location = Some(remote.location());
    handle.status.creating = Some(Creating {
        name: name.clone(),
        deadline,
    });
    handle.save_as_precondition().await?;

    let error = match remote.create(&name, &description, deadline).await {
        Ok(project) => return Ok(project),
        Err(error) if error.may_have_happened() => return Err(error.into()),
        Err(error) => error,
    };
    (handle.status.creating, handle.status.location) = (None, None);
    if error.mentions("already been taken") {
        let message = format!("Another project is already named {name:?}.");
        return Err(Error::stalled(Reason::NameTaken, message));
    }
    let needs = "a token that may manage the organization's projects";
    Err(error.condition_needing(needs).into())
}

async fn adopt(
    handle: &Handle<Project>,
    remote: &Remote<'_>,
    owners: &Owners,
    id: &str,
) -> Result<RemoteProject, Error> {
    let refuse = |why: &str| {
        let message = format!("Project {} {why}.", printable(id, 64));
        Error::stalled(Reason::AdoptionRefused, message)
    };
    let found = remote.get(id).await?;
    let project = found.ok_or_else(|| refuse("does not exist, or this token cannot see it"))?;
    let (actual, wanted) = (
        project.related_id("organization"),
        &remote.session.organization,
    );
    if actual.is_some_and(|actual| !actual.eq_ignore_ascii_case(wanted)) {
        return Err(refuse(&format!("is not in organization {wanted}")));
    }
    owners.check_taking(handle, &project.id).await?;
    require_consent(handle, remote, &project.id).await?;
    Ok(project)
}

/// Succeeds if adopting the project removes no access, or exactly what a person has acknowledged.
async fn require_consent(
    handle: &Handle<Project>,
    remote: &Remote<'_>,
    id: &str,
) -> Result<(), Error> {
    let plan = team_access::plan(remote, id, &handle.object().spec.team_access).await?;
    let (removes, remedy) = match plan.as_ref().map(removed_teams) {
        Some(teams) if teams.is_empty() => return Ok(()),
        Some(teams) => (
            format!("the access of {teams}"),
            "Add the teams that should stay to spec.teamAccess",
        ),
        None => (
            "any team's access, as soon as the token can read it".to_owned(),
            "Use a token that may read the project's teams",
        ),
    };
    // Never the project's id, because acknowledging that says that the project is gone.
    let consent = format!("adopt-{:.10}", digest([id, &removes]));
    if handle.annotation(ACKNOWLEDGE) == Some(&consent) {
        return Ok(());
    }
    let message = format!(
        "Adopting project {id} would remove {}. {remedy}, or set the annotation `{ACKNOWLEDGE}` to `{consent}` to go ahead.",
        printable(&removes, 1000)
    );
    let pending = Condition::stalled(Reason::AdoptionPending, message);
    Err(pending.asking_for(Some(consent)).into())
}

fn removed_teams(plan: &Plan) -> String {
    let removed = plan.steps.iter().filter_map(|step| match step {
        Step::Remove(found) => Some(found),
        _ => None,
    });
    let mut teams = Vec::from_iter(removed.chain(&plan.spared).map(|it| it.label.as_str()));
    teams.sort_unstable();
    teams.join(", ")
}

/// A description holds at most 256 characters, which an object's name alone can exceed.
fn description(handle: &Handle<Project>) -> String {
    let object = format!("{}/{}", handle.key.namespace, handle.key.name);
    format!("Created by Runwarden for {object:.200} {}", marker(handle))
}

fn is_marked(handle: &Handle<Project>, project: &RemoteProject) -> bool {
    project.attributes.description.contains(&marker(handle))
}

fn marker(handle: &Handle<Project>) -> String {
    let identity = Identity::of(handle);
    format!("({:.16})", digest([identity.to_string()]))
}

//! Chooses the configuration version for a run. It must hold the code that the spec names.
//!
//! After a change of repository or branch, the server goes on offering the old code until it has
//! fetched the new.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::workspace::{VersionControl, Workspace};
use crate::cluster::Handle;
use crate::hcp::client::{Client, Document, Request, Resource};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    status: Option<String>,
}

/// Where a version was fetched from. Whatever the server leaves out is unknown.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Ingress {
    identifier: Option<String>,
    branch: Option<String>,
    on_default_branch: Option<bool>,
}

/// The id of the version to run, or why there is none yet. `None` leaves the choice to the server.
pub async fn to_run(
    client: &Client,
    handle: &Handle<Workspace>,
) -> Result<Option<String>, Condition> {
    let vcs = handle.object().spec.version_control.as_ref();
    let outdated = handle.status.outdated_configuration_version.as_ref();
    // A deletion writes no settings, so its destroy uses the current code.
    if handle.is_deleting() || vcs.is_none() && outdated.is_none() {
        return Ok(None);
    }
    let request = Request::get(&["workspaces", &handle.status.workspace_id]);
    let read = client.document_including(request, SIDELOADS).await;
    let Document::<Resource<IgnoredAny>> { data, included, .. } =
        read.map_err(|error| error.condition())?;
    let Some(current) = data.related("current-configuration-version") else {
        return Ok(None);
    };
    let version = included.get::<Version>(&current);
    let ingress = (version.as_ref())
        .and_then(|version| included.get::<Ingress>(&version.related("ingress-attributes")?))
        .map_or_else(Ingress::default, |ingress| ingress.attributes);
    let fits = vcs.and_then(|vcs| ingress.is_of(vcs, outdated == Some(&current.id)));
    let status = version.and_then(|version| version.attributes.status);
    let id = current.id;
    match (fits.unwrap_or(outdated != Some(&id)), status.as_deref()) {
        (false, _) => Err(waiting(vcs, &id)),
        (_, Some("pending" | "fetching")) => Err(Condition::reconciling(
            Reason::BackendBusy,
            format!("The server is still fetching configuration version {id}."),
        )),
        (_, Some("errored")) => Err(Condition::stalled(
            Reason::SourceUnavailable,
            format!(
                "The server could not fetch configuration version {id}. Correct `spec.versionControl`, or push a commit."
            ),
        )),
        _ => Ok(Some(id)),
    }
}

const SIDELOADS: &str =
    "current_configuration_version,current_configuration_version.ingress_attributes";

impl Ingress {
    /// Whether it is the spec's repository and branch; `None` if the server does not say enough.
    fn is_of(&self, vcs: &VersionControl, is_outdated: bool) -> Option<bool> {
        let branch = match vcs.branch.as_deref().filter(|name| !name.is_empty()) {
            Some(wanted) => self.branch.as_ref().map(|found| found == wanted),
            // Nothing promises that every provider sets this flag, so the flag alone never blocks a run.
            None => self.on_default_branch.filter(|on| *on || is_outdated),
        };
        let repositories = self.identifier.as_ref().zip(vcs.repository.as_ref());
        let repository = repositories.map(|(found, wanted)| found.eq_ignore_ascii_case(wanted));
        match (repository, branch) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (repository, branch) => repository.and(branch),
        }
    }
}

fn waiting(vcs: Option<&VersionControl>, old: &str) -> Condition {
    let Some(vcs) = vcs else {
        let message = format!(
            "The repository was disconnected, and configuration version {old} still holds its code. \
             Upload a configuration, or set `spec.versionControl`."
        );
        return Condition::stalled(Reason::SourceUnavailable, message);
    };
    let branch = match vcs.branch.as_deref() {
        None | Some("") => "the default branch".to_owned(),
        Some(name) => format!("branch {}", printable(name, 200)),
    };
    let repository = printable(vcs.repository.as_deref().unwrap_or("the repository"), 200);
    let message = format!(
        "Waiting for a configuration version from {branch} of {repository}, since {old} holds other code. \
         If none comes, push a commit to that branch."
    );
    Condition::reconciling(Reason::BackendBusy, message)
}

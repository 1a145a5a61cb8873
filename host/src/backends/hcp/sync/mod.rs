//! Keeps what is attached to a workspace, and the names in its spec, in line with the organization.

use std::time::Duration;

use super::inputs::Inputs;
use super::remote::Snapshot;
use super::session::Session;
use super::trouble::Trouble;
use crate::api::workspace::{Reference, Workspace};
use crate::cluster::{self, Handle};
use crate::lifecycle::{Reason, Standing};

/// What is held in memory for one object. It starts afresh when the token or the workspace changes.
#[derive(Default)]
pub struct Notes {}

/// The ids of where the workspace belongs; `None` leaves it where it is.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub project_id: Option<String>,
    pub agent_pool_id: Option<String>,
}

/// One pass over one workspace, whose spec is valid.
#[expect(dead_code, reason = "nothing is attached yet")]
pub struct Scope<'a> {
    pub handle: &'a mut Handle<Workspace>,
    pub session: &'a Session,
    pub snapshot: &'a Snapshot,
    pub inputs: &'a Inputs,
    /// How often to check what no snapshot shows.
    pub period: Duration,
}

/// What a pass came to.
#[derive(Default)]
pub struct Report {
    /// Whether it wrote anything that a snapshot shows, so that the next must be fresh.
    pub wrote: bool,
    /// Why no run may start yet.
    pub not_startable: Option<Standing>,
    /// A failure that stops nothing else.
    pub degraded: Option<Standing>,
}

/// Resolves the project and agent pool. Called before a create and on every pass but a deletion's.
pub async fn placement(
    _session: &Session,
    handle: &mut Handle<Workspace>,
    _notes: &mut Notes,
) -> Result<Placement, Trouble> {
    let spec = &handle.object().spec;
    let id = |field: &str, reference: &Option<Reference>| match reference {
        Some(Reference { id: None, .. }) => Err(Trouble::stalled(
            Reason::InvalidSpec,
            format!("spec.{field} needs an id."),
        )),
        given => Ok(given.as_ref().and_then(|reference| reference.id.clone())),
    };
    Ok(Placement {
        project_id: id("project", &spec.project)?,
        agent_pool_id: id("agentPool", &spec.agent_pool)?,
    })
}

/// Called on every pass, a deletion's too.
pub async fn attachments(scope: Scope<'_>, _notes: &mut Notes) -> Result<Report, cluster::Error> {
    let unwritten = Standing::stalled(
        Reason::InvalidSpec,
        "Variables are not written to the workspace yet.",
    );
    Ok(Report {
        not_startable: (!scope.inputs.variables.is_empty()).then_some(unwritten),
        ..Report::default()
    })
}

//! Supports `run-new`, the annotation with which HashiCorp's operator is asked for a run.

use kube::ResourceExt;

use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::{RUN_NEW, RUN_TYPE};
use crate::cluster::{Error, Handle};
use crate::lifecycle::annotations::{self, RUN_REQUEST};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// Turns `run-new: "true"` into a request for the lifecycle. The same write resets the annotation,
/// so a crash neither loses the run nor starts two. Returns why the request is invalid, if it is.
pub async fn translate(handle: &mut Handle<Workspace>) -> Result<Option<Condition>, Error> {
    let all = handle.object().annotations();
    if all.get(RUN_NEW).is_none_or(|value| value != "true") {
        return remove_served(handle).await.map(|()| None);
    }
    let run_type = handle.annotation(RUN_TYPE).unwrap_or("plan");
    if !matches!(run_type, "plan" | "apply" | "refresh") {
        let run_type = printable(run_type, 40);
        let message = format!("{RUN_TYPE} asks for a run of type `{run_type}`.");
        let invalid = Condition::stalled(Reason::InvalidRequest, message);
        return Ok(Some(invalid.with_exit()));
    }
    let served = handle.memory().served.get(RUN_REQUEST).map(String::as_str);
    let waiting = annotations::requests(all).any(|request| {
        let open = request.annotation == RUN_REQUEST && served != Some(request.token);
        open && request.operation().is_some() && request.run_type != run_type
    });
    if !waiting {
        let version = handle.object().resource_version().unwrap_or_default();
        let request = format!("{run_type}{TRANSLATED}{version}");
        let changes = [(RUN_NEW, Some("false")), (RUN_REQUEST, Some(&request))];
        handle.annotate(&changes).await?;
    }
    Ok(None)
}

/// Marks a request as made from `run-new`.
const TRANSLATED: &str = ":run-new-";

/// Removes a translated request once it is served. Otherwise it would be served again if status were lost.
async fn remove_served(handle: &mut Handle<Workspace>) -> Result<(), Error> {
    let request = (handle.annotation(RUN_REQUEST)).filter(|it| it.contains(TRANSLATED));
    if request.is_some() && request == handle.memory().served.get(RUN_REQUEST).map(String::as_str) {
        handle.annotate(&[(RUN_REQUEST, None)]).await?;
    }
    Ok(())
}

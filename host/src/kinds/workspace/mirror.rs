//! The annotations and status fields that HashiCorp's operator has, kept as it would keep them.

use kube::ResourceExt;

use super::link::annotation;
use super::observe::Sight;
use crate::api::workspace::annotations::{RUN_NEW, RUN_TYPE};
use crate::api::workspace::{PlanStatus, Workspace, WorkspaceStatus};
use crate::cluster::{Error, Handle};
use crate::hcp::resources::Run;
use crate::lifecycle::annotations::{self, RUN_REQUEST};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// Turns `run-new: "true"` into a request of the lifecycle's, in the same write that resets it, so
/// that no crash loses the run or starts two. Returns what is wrong with it, if anything is.
pub async fn run_new(handle: &mut Handle<Workspace>) -> Result<Option<Condition>, Error> {
    if handle
        .object()
        .annotations()
        .get(RUN_NEW)
        .is_none_or(|value| value != "true")
    {
        return withdraw_served(handle).await.map(|()| None);
    }
    let run_type = annotation(handle, RUN_TYPE).unwrap_or_else(|| "plan".into());
    if !matches!(run_type.as_str(), "plan" | "apply" | "refresh") {
        let message = format!(
            "{RUN_TYPE} asks for a run of type `{}`.",
            printable(&run_type, 40)
        );
        return Ok(Some(
            Condition::stalled(Reason::InvalidRequest, message).with_exit(),
        ));
    }
    let served = handle.memory().served.get(RUN_REQUEST).map(String::as_str);
    let waiting = annotations::requests(handle.object().annotations()).any(|request| {
        let open = request.annotation == RUN_REQUEST && served != Some(request.token);
        open && request.operation().is_some() && request.run_type != run_type
    });
    if !waiting {
        let request = format!(
            "{run_type}{TRANSLATED}{}",
            handle.object().resource_version().unwrap_or_default()
        );
        handle
            .annotate(&[(RUN_NEW, Some("false")), (RUN_REQUEST, Some(&request))])
            .await?;
    }
    Ok(None)
}

/// Marks a request as made from `run-new`.
const TRANSLATED: &str = ":run-new-";

/// Left in place, the request would be served again if status were ever lost.
async fn withdraw_served(handle: &mut Handle<Workspace>) -> Result<(), Error> {
    let request = annotation(handle, RUN_REQUEST).filter(|request| request.contains(TRANSLATED));
    if request.is_some() && request.as_ref() == handle.memory().served.get(RUN_REQUEST) {
        handle.annotate(&[(RUN_REQUEST, None)]).await?;
    }
    Ok(())
}

/// Fills in `runStatus`, `plan` and `destroyRunID`.
pub fn runs(status: &mut WorkspaceStatus, sight: &Sight, deleting: bool) {
    let memory = &status.lifecycle.memory;
    let in_sight = |id: &String| {
        sight
            .runs
            .iter()
            .chain(&sight.speculative)
            .find(|run| run.id == *id)
    };
    let current = sight.snapshot.current_run.as_ref();
    let destroy = memory
        .tracked
        .as_ref()
        .filter(|run| deleting && run.is_full_destroy());
    let tracked = memory.tracked.as_ref().and_then(|run| in_sight(&run.id));
    let shown = match destroy {
        Some(_) => tracked,
        None => tracked
            .into_iter()
            .chain(current)
            .max_by_key(|run| run.created_at),
    };
    let plan = memory
        .speculative
        .as_ref()
        .and_then(in_sight)
        .or(sight.speculative.as_ref());
    if let Some(destroy) =
        destroy.filter(|run| !run.phase.has_ended() || status.destroy_run_id.is_some())
    {
        status.destroy_run_id = Some(destroy.id.clone());
    }
    if let Some(run) = shown {
        let mirrored = status.run_status.get_or_insert_default();
        mirrored.id = Some(run.id.clone());
        mirrored.status = Some(run.status.clone());
        mirrored
            .configuration_version
            .clone_from(&run.configuration_version);
    }
    if let Some(Run {
        id,
        status: progress,
        terraform_version,
        ..
    }) = plan
    {
        let terraform_version = exact_version(terraform_version.as_deref());
        status.plan = Some(PlanStatus {
            id: Some(id.clone()),
            status: Some(progress.clone()),
            terraform_version,
        });
    }
}

/// The version, if HashiCorp's CRD would store it in status: a constraint or pre-release it would not.
pub fn exact_version(version: Option<&str>) -> Option<String> {
    let digits = |part: &str, most| {
        (1..=most).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let parts: Vec<&str> = version?.split('.').collect();
    let exact = matches!(parts[..], [major, minor, patch] if digits(major, 1) && digits(minor, 2) && digits(patch, 2));
    version.filter(|_| exact).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_version_is_mirrored() {
        assert_eq!(exact_version(Some("1.12.3")).as_deref(), Some("1.12.3"));
        for version in ["~> 1.9.0", "1.10.0-rc1", "latest", "1.9", ""] {
            assert_eq!(exact_version(Some(version)), None);
        }
    }
}

//! The status fields about runs that HashiCorp's operator has, with the values that it would give them.

use super::observed::Observed;
use crate::api::workspace::{PlanStatus, Workspace};
use crate::cluster::Handle;

/// Fills in `runStatus`, `plan` and `destroyRunID`.
pub fn report_runs(handle: &mut Handle<Workspace>, observed: &Observed) {
    let (deleting, status) = (handle.is_deleting(), &mut handle.status);
    let (memory, speculative) = (&status.lifecycle.memory, observed.speculative.as_ref());
    let find = |id: &String| observed.run(id).or(speculative.filter(|run| run.id == *id));
    let destroy = (memory.tracked.as_ref()).filter(|run| deleting && run.is_full_destroy());
    let tracked = memory.tracked.as_ref().and_then(|run| find(&run.id));
    let current = (observed.snapshot.current_run.as_ref()).filter(|_| destroy.is_none());
    if let Some(destroy) =
        destroy.filter(|run| !run.phase.has_ended() || status.destroy_run_id.is_some())
    {
        status.destroy_run_id = Some(destroy.id.clone());
    }
    if let Some(run) = (tracked.into_iter().chain(current)).max_by_key(|run| run.created_at) {
        let shown = status.run_status.get_or_insert_default();
        shown.id = Some(run.id.clone());
        shown.status = Some(run.status.clone());
        (shown.configuration_version).clone_from(&run.configuration_version);
    }
    if let Some(run) = memory.speculative.as_ref().and_then(find).or(speculative) {
        status.plan = Some(PlanStatus {
            id: Some(run.id.clone()),
            status: Some(run.status.clone()),
            terraform_version: exact_version(run.terraform_version.as_deref()),
        });
    }
}

/// The version, unless it is a constraint or a pre-release. HashiCorp's CRD refuses those in status.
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
    fn only_an_exact_version_is_shown_in_status() {
        assert_eq!(exact_version(Some("1.12.3")).as_deref(), Some("1.12.3"));
        for version in ["~> 1.9.0", "1.10.0-rc1", "latest", "1.9", ""] {
            assert_eq!(exact_version(Some(version)), None);
        }
    }
}

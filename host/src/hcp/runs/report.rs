//! The status fields about runs that HashiCorp's operator has, with the values that it would give them.

use super::observed::Observed;
use crate::api::remote_runs::{PlanStatus, RemoteRuns};
use crate::cluster::Handle;

/// Fills in `plan` and `destroyRunID`.
pub fn report<K: RemoteRuns>(handle: &mut Handle<K>, observed: &Observed) {
    let (memory, speculative) = (handle.memory(), observed.speculative.as_ref());
    let destroy =
        (memory.tracked.as_ref()).filter(|run| handle.is_deleting() && run.is_full_destroy());
    let destroy = destroy.map(|run| (run.id.clone(), run.phase));
    let plan = memory.speculative.as_ref().and_then(|id| observed.run(id));
    let status = K::remote_mut(&mut handle.status);
    if let Some((id, phase)) = destroy
        && (!phase.has_ended() || status.destroy_run_id.is_some())
    {
        status.destroy_run_id = Some(id);
    }
    if let Some(run) = plan.or(speculative) {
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

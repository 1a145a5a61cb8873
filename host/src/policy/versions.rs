//! Which of a policy's two versions counts for an object.

use std::time::Instant;

use runwarden_sdk::Object;

use super::chain::{Member, Readiness};

/// The versions of one policy, as members of one object's chain.
pub(super) struct Versions {
    /// The version whose answers count.
    pub counting: Member,
    /// The other one, which is asked as a shadow.
    pub standby: Option<Member>,
    /// Until this time the reconcile is postponed, because the candidate is about to count.
    pub awaited_until: Option<Instant>,
}

impl Versions {
    /// `candidate` is the version that the rollout of `stable` names, if that exists.
    ///
    /// It counts only while it is loaded, so one of the two always answers.
    pub fn choose(stable: &Member, candidate: Option<&Member>, object: &Object) -> Self {
        let mut versions = Self {
            counting: stable.clone(),
            standby: None,
            awaited_until: None,
        };
        let rollout = stable.role.rollout().filter(|it| it.candidate.is_some());
        let Some((rollout, candidate)) = rollout.zip(candidate) else {
            return versions;
        };
        let mut other = candidate.clone();
        other.candidate = Some(std::mem::replace(&mut other.name, stable.name.clone()));

        let is_silent = other.config.mode.would_silence(stable.config.mode);
        let version = other.version.as_deref().unwrap_or_default();
        if rollout.chooses(object) && rollout.objection(version, is_silent).is_none() {
            match other.readiness {
                Readiness::Ready(_) => std::mem::swap(&mut versions.counting, &mut other),
                // After a restart, the order in which the two compile must not decide which counts.
                Readiness::Loading => versions.awaited_until = other.awaited_until,
                Readiness::Unusable(_) => {}
            }
        }
        other.is_standby = true;
        versions.standby = Some(other);
        versions
    }
}

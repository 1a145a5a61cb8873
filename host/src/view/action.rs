//! What exactly a person would act on: one run, plan, lock or loss, and never a later one.

use anyhow::{Context, Result, bail, ensure};
use runwarden_sdk::Phase;
use serde::Deserialize;

use super::object::{Object, OpenRun};
use crate::lifecycle::Reason;

/// What a person can do about an object's run or state.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// Speak for a plan.
    Approve,
    /// Speak against a plan.
    Reject,
    /// Set aside a policy's refusal.
    Override,
    /// Drop a plan.
    Discard,
    /// Interrupt a run.
    Cancel,
    /// Release a lock.
    Unlock,
    /// Accept a loss or a doubt.
    Acknowledge,
}

/// What a verb acts on.
pub struct Subject {
    /// The annotation's value.
    pub id: String,
    /// The digest of the run's plan, for an Approval.
    pub digest: Option<String>,
    /// Such as `the apply run run-1`.
    pub name: String,
    /// A warning to show before the confirmation.
    pub caution: Option<String>,
}

impl Verb {
    /// All of them.
    pub const ALL: [Self; 7] = [
        Self::Approve,
        Self::Reject,
        Self::Override,
        Self::Discard,
        Self::Cancel,
        Self::Unlock,
        Self::Acknowledge,
    ];

    /// Whether a person should read the object's plan first.
    pub fn is_about_plan(self, object: &Object) -> bool {
        matches!(self, Self::Approve | Self::Reject | Self::Discard)
            || self == Self::Override && object.awaiting().is_some()
    }

    /// `wanted` is the id of the only run or lock that it may act on. The error completes a sentence
    /// that begins with the object's name.
    pub fn subject(self, object: &Object, wanted: Option<&str>) -> Result<Subject> {
        let overridable = object.head().filter(|run| run.is(Phase::AwaitingOverride));
        let (runs, state) = match self {
            Self::Unlock => return lock(object, wanted),
            Self::Override => return refusal(object, wanted),
            Self::Acknowledge => return acknowledgement(object, wanted),
            Self::Approve | Self::Reject => ([object.awaiting(), None], "that awaits confirmation"),
            Self::Discard => ([object.awaiting(), overridable], "that awaits confirmation"),
            Self::Cancel => ([object.head(), object.unfinished()], "under way"),
        };
        let mut runs = runs.into_iter().flatten().peekable();
        let first = runs.peek().copied();
        match (runs.find(|run| wanted.is_none_or(|id| id == run.id)), first) {
            (Some(run), _) => Ok(self.about(object, run)),
            (None, Some(other)) => {
                let wanted = wanted.unwrap_or_default();
                bail!("has no run {wanted} {state}, but has {}", other.id)
            }
            (None, None) => bail!("has no run {state}"),
        }
    }

    /// The subject, if it is still what a person was shown.
    pub fn still(self, object: &Object, id: &str, digest: Option<&str>) -> Result<Subject> {
        let subject = self.subject(object, Some(id))?;
        let is_same = subject.digest.as_deref() == digest;
        ensure!(is_same, "has another plan under the name {id}");
        Ok(subject)
    }

    fn about(self, object: &Object, run: OpenRun<'_>) -> Subject {
        let caution = match self {
            Self::Approve if run.is_destroy() => Some("This is a destroy."),
            Self::Cancel if run.is(Phase::Applying) => {
                Some("It is applying. What it has changed so far stays changed.")
            }
            _ => None,
        };
        let review = (object.review()).filter(|_| matches!(self, Self::Approve | Self::Reject));
        let against = review.filter(|it| self == Self::Approve && !it.rejected_by.is_empty());
        let against = against.map(|it| {
            format!(
                "It is rejected by {}, and is held until they approve it.",
                it.rejected_by.join(", ")
            )
        });
        let cautions = Vec::from_iter(caution.map(str::to_owned).into_iter().chain(against));
        Subject {
            id: run.id.to_owned(),
            digest: review.map(|it| it.plan_digest.clone()),
            name: format!("the {} run {}", run.operation, run.id),
            caution: (!cautions.is_empty()).then(|| cautions.join(" ")),
        }
    }
}

/// The value stands for one plan or one question, so an override never passes to the next.
fn refusal(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let id = (object.overridable()).context("is not blocked by a policy that can be overridden")?;
    if let Some(wanted) = wanted.filter(|wanted| *wanted != id) {
        bail!("has no refusal of {wanted} to override, but has one of {id}");
    }
    let policy = object.status.policy.as_deref().unwrap_or_default();
    let (name, then) = match object.awaiting().filter(|run| run.id == id) {
        Some(run) => (
            format!("policy {policy} for the {} run {id}", run.operation),
            "Unless the plan needs an approval, it is applied at once.",
        ),
        None => (
            format!("policy {policy}"),
            "What it holds back goes ahead at once.",
        ),
    };
    let caution = format!(
        "{} This overrides every overridable policy that refuses the same. {then}",
        object.short_message()
    );
    Ok(Subject {
        id: id.to_owned(),
        name,
        caution: Some(caution),
        digest: None,
    })
}

fn lock(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let locks = &object.status.locks;
    let ids: Vec<_> = locks.iter().map(|lock| lock.id.as_str()).collect();
    let lock = match (wanted, locks.as_slice()) {
        (_, []) => bail!("is not locked"),
        (None, [only]) => only,
        (None, _) => bail!("has the locks {}: choose with --lock", ids.join(", ")),
        (Some(id), _) => (locks.iter().find(|lock| lock.id == id))
            .with_context(|| format!("has no lock {id}, but has {}", ids.join(", ")))?,
    };
    let holder = &lock.holder;
    ensure!(
        lock.alive != Some(true),
        "is locked by {holder}, which is alive"
    );
    let caution = format!(
        "Nothing proves that {holder} has stopped. Two writers at once can corrupt the state."
    );
    Ok(Subject {
        id: lock.id.clone(),
        name: format!("lock {}", lock.id),
        caution: lock.alive.is_none().then_some(caution),
        digest: None,
    })
}

/// Each id stands for exactly what the user is shown, so a different id needs a new confirmation.
fn acknowledgement(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let (status, reason) = (&object.status, object.reason());
    let lost = [Some(Reason::WorkspaceLost), Some(Reason::WorkspaceNotFound)].contains(&reason);
    let workspace = object.field("/status/workspaceID").filter(|_| lost);
    let (suspect, protections) = (status.memory.suspect_run(), &status.memory.protections);
    let (id, name, caution) = if reason == Some(Reason::AdoptionPending) {
        let consent = status.common.consent.clone();
        (consent, "the adoption".to_owned(), object.short_message())
    } else if let Some(id) = workspace {
        (
            Some(id.to_owned()),
            format!("the loss of the workspace {id}"),
            "The operator will treat the workspace as gone. A new workspace begins with an empty state, so its first apply builds everything again.",
        )
    } else if let Some(id) = suspect.filter(|_| reason != Some(Reason::PolicyMissing)) {
        (
            Some(id.to_owned()),
            format!("the interrupted run {id}"),
            "The run may have made resources that the state does not record. A new run would make them again, and a destroy would leave them behind.",
        )
    } else {
        let names = protections.missing().join(", ");
        (
            protections.consent(&object.uid),
            format!("the loss of the protection {names}"),
            "A platform policy guarded this object and has gone, perhaps by mistake. Whatever it held back, such as a destroy or an apply, will go ahead at once.",
        )
    };
    let id = id.context("has nothing to acknowledge")?;
    ensure!(
        wanted.is_none_or(|wanted| wanted == id),
        "now has something else to acknowledge"
    );
    let caution = Some(caution.to_owned());
    Ok(Subject {
        id,
        name,
        caution,
        digest: None,
    })
}

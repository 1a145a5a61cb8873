//! Tells people what a reconcile did: in the log, the metrics, the record of decisions and Events.

use super::policies::USABLE;
use crate::api::{CommonStatus, LifecycleStatus, Managed, Runnable, Status};
use crate::cluster::{self, Error, Handle, Severity, decisions};
use crate::lifecycle::annotations::{ACKNOWLEDGE, OVERRIDE};
use crate::lifecycle::{Condition, Decision, Effect, Expiry, Failure, Outcome, Reason};
use crate::metrics::METRICS;

/// Logs and records the reconcile's decisions. A record that cannot be written stops nothing.
pub async fn decisions<K: Managed>(handle: &Handle<K>, outcome: &Outcome) {
    for decision in &outcome.decisions {
        METRICS.decided(decision);
        let (step, policy) = (decision.input.step.as_str(), decision.policy.as_str());
        tracing::info!(step, policy, answer = %decision.answer, guard = ?decision.guard, "decided");
        overrides(handle, decision).await;
    }
    if outcome.decisions.is_empty() || matches!(outcome.effect, Some(Effect::Release { .. })) {
        return;
    }
    if let Err(error) = decisions::append(handle, &outcome.decisions).await {
        tracing::warn!(%error, "a decision is only in this log");
    }
}

/// Raises an Event for each refusal that a person has overridden.
async fn overrides<K: Managed>(handle: &Handle<K>, decision: &Decision) {
    let (step, said) = (decision.input.step, handle.annotation(OVERRIDE));
    for vote in (decision.votes.iter()).filter(|vote| vote.overridden && !vote.shadow) {
        let (policy, answer, said) = (&vote.policy, &vote.answer, said.unwrap_or_default());
        let message = format!(
            "A person overrode policy {policy} for {said}. At {step} it answered {answer}."
        );
        (handle.event(Severity::Warning, "PolicyOverridden", &message)).await;
    }
}

/// Raises an Event for an effect that was carried out. A failure shows in the conditions.
pub async fn effect<K: Managed>(
    handle: &Handle<K>,
    effect: &Effect,
    outcome: &Outcome,
    result: &Result<(), Failure>,
) {
    METRICS.acted(K::KIND, effect, result);
    if let Err(failure) = result {
        return tracing::info!(%failure, "could not {effect}");
    }
    let (severity, reason, what) = match effect {
        Effect::Start(intent) => (
            Severity::Normal,
            "RunStarted",
            format!("Started {} ({})", intent.want, intent.want.trigger),
        ),
        Effect::Approve { run } => {
            let people = outcome.review.iter().map(|it| it.approved_by.join(", "));
            let people = people.filter(|names| !names.is_empty());
            let by = String::from_iter(people.map(|names| format!(" for {names}")));
            (
                Severity::Normal,
                "RunApproved",
                format!("Approved {run}{by}"),
            )
        }
        Effect::Discard { run } => (Severity::Normal, "RunDiscarded", format!("Discarded {run}")),
        Effect::Cancel { run } => (Severity::Normal, "RunCancelled", format!("Cancelled {run}")),
        Effect::Supersede { run } => (
            Severity::Normal,
            "RunSuperseded",
            format!("Superseded {run}, whose inputs have changed"),
        ),
        Effect::Unlock { locks } => (
            Severity::Warning,
            "Unlocked",
            format!("Released lock {}", locks.join(", ")),
        ),
        Effect::SafeDelete => (
            Severity::Normal,
            "StateDeleted",
            "Deleted the empty state".to_owned(),
        ),
        Effect::ForceDelete => (
            Severity::Warning,
            "StateForceDeleted",
            "Deleted the state, whatever it held".to_owned(),
        ),
        Effect::Expire => (
            Severity::Warning,
            "Expired",
            "Began to delete the object".to_owned(),
        ),
        Effect::Release {
            leaves_resources: false,
        } => (Severity::Normal, "Released", "Let the object go".to_owned()),
        Effect::Release {
            leaves_resources: true,
        } => (
            Severity::Warning,
            "ResourcesRetained",
            "Let the object go; its state and any resources remain".to_owned(),
        ),
    };
    let decision = outcome
        .decisions
        .last()
        .filter(|decision| Some(&decision.policy) == outcome.policy.as_ref());
    let why = decision.map_or_else(String::new, |decision| {
        format!(": policy {} answered {}", decision.policy, decision.answer)
    });
    handle
        .event(severity, reason, &format!("{what}{why}."))
        .await;
}

/// Raises an Event for each change in status that a person would want to hear of.
pub async fn lifecycle_changes<K: Runnable>(handle: &Handle<K>, before: &LifecycleStatus) {
    let after = handle.status.as_ref();
    if let Some(run) = &after.run {
        let earlier = before.run.as_ref().filter(|earlier| earlier.id == run.id);
        let name = format!("{} run {}", run.operation, run.id);
        if earlier.is_none() && run.started_by != "operator" {
            handle
                .event(
                    Severity::Normal,
                    "RunAttached",
                    &format!("Following the {name}, which someone else started."),
                )
                .await;
        }
        if run.phase == "succeeded" && earlier.is_none_or(|earlier| earlier.phase != run.phase) {
            handle
                .event(
                    Severity::Normal,
                    "RunSucceeded",
                    &format!("The {name} succeeded."),
                )
                .await;
        }
    }
    policies(handle, before).await;
    expiry(handle, before).await;
    let run_changed =
        before.run.as_ref().map(|run| &run.id) != after.run.as_ref().map(|run| &run.id);
    condition_changes(handle, &before.common, run_changed).await;
}

/// Stores the condition of an object that has no runs, and raises an Event if it has newly stalled.
pub async fn set_status<K: Managed>(
    handle: &mut Handle<K>,
    condition: &Condition,
) -> Result<(), Error> {
    let before = handle.common().clone();
    handle.common().set_health(condition, cluster::now());
    METRICS.set_condition(&handle.key, condition, handle.deleting_since());
    handle.save().await?;
    condition_changes(handle, &before, false).await;
    Ok(())
}

async fn condition_changes<K: Managed>(
    handle: &Handle<K>,
    before: &CommonStatus,
    run_changed: bool,
) {
    for condition in handle
        .status
        .common()
        .conditions
        .iter()
        .filter(|condition| condition.is_true())
    {
        let severity = match (condition.r#type.as_str(), Reason::named(&condition.reason)) {
            ("Stalled" | "Drifted", _) | ("Reconciling", Some(Reason::RetryScheduled)) => {
                Severity::Warning
            }
            ("Reconciling", Some(Reason::AwaitingApproval | Reason::AwaitingOverride)) => {
                Severity::Normal
            }
            _ => continue,
        };
        let earlier = before
            .condition(&condition.r#type)
            .filter(|earlier| earlier.is_true());
        if run_changed || earlier.is_none_or(|earlier| earlier.reason != condition.reason) {
            handle
                .event(severity, &condition.reason, &condition.message)
                .await;
        }
    }
}

/// Raises an Event when an expiry is announced, put off or called off.
async fn expiry<K: Runnable>(handle: &Handle<K>, before: &LifecycleStatus) {
    let after = handle.status.as_ref();
    match &after.memory.idle.expiry {
        _ if after.expires_at == before.expires_at || handle.is_deleting() => {}
        Some(Expiry { policy, at, .. }) => {
            let exit = Reason::Expiring.exit();
            let message = format!("Policy {policy} will delete this object at {at}. {exit}");
            (handle.event(Severity::Warning, Reason::Expiring.as_str(), &message)).await;
        }
        None => {
            let message = "The object is no longer due to be deleted.";
            (handle.event(Severity::Normal, "ExpiryCalledOff", message)).await;
        }
    }
}

/// Raises an Event when a policy breaks or goes missing, or when a person chooses to go on without
/// it. The object may still be ready in each case.
async fn policies<K: Runnable>(handle: &Handle<K>, before: &LifecycleStatus) {
    let (after, lost) = (handle.status.as_ref(), &before.memory.protections);
    let said = handle.annotation(ACKNOWLEDGE);
    let is_served = after.memory.protections != *lost;
    if said.is_some() && lost.consent(handle.uid()).as_deref() == said && is_served {
        let names = lost.missing().join(", ");
        let message = format!("A person chose to go on without the platform's {names}.");
        (handle.event(Severity::Warning, "PolicyLossAcknowledged", &message)).await;
    }
    let told_as_stall = |reason: &str| {
        (after.common.condition("Stalled")).is_some_and(|it| it.is_true() && it.reason == reason)
    };
    let earlier = before
        .common
        .condition(USABLE)
        .map(|earlier| &earlier.reason);
    if let Some(now) = after.common.condition(USABLE)
        && earlier != Some(&now.reason)
        && !told_as_stall(&now.reason)
    {
        (handle.event(Severity::Warning, &now.reason, &now.message)).await;
    }
}

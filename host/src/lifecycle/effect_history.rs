//! When each type of effect was last sent and how that went, so that repeats back off.

use std::collections::BTreeMap;
use std::time::Duration;

use runwarden_sdk::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Condition, Effect, Failure, ObservedRun, Reason, backoff};

/// An accepted request takes a while to show. It is not sent again for this long.
const AFTER_SUCCESS: Duration = Duration::from_secs(10);
const FIRST_WHEN_BUSY: Duration = Duration::from_secs(2);
const LONGEST_WHEN_BUSY: Duration = Duration::from_secs(30);
const FIRST_WHEN_REFUSED: Duration = Duration::from_secs(5);
const LONGEST_WHEN_REFUSED: Duration = Duration::from_secs(5 * 60);

/// The last attempt at each type of effect, by [`Effect::name`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct EffectHistory(BTreeMap<String, Attempt>);

/// An effect that was sent, or was about to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Attempt {
    /// The effect as it displays, which tells it from others of its type.
    effect: String,
    at: Timestamp,
    /// How many times in a row it has failed.
    #[serde(default)]
    failures: u32,
    failure: Option<Failure>,
}

impl EffectHistory {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records that the effect is about to be sent. Returns the object's condition meanwhile.
    pub fn begin(&mut self, effect: &Effect, now: Timestamp) -> Condition {
        let earlier = self.last(effect);
        // A repeat keeps the failure's condition, so that status does not flicker.
        let condition = condition(effect, earlier.and_then(|it| it.failure.as_ref()));
        let attempt = Attempt {
            effect: effect.to_string(),
            at: now,
            failures: earlier.map_or(0, |it| it.failures),
            failure: None,
        };
        self.0.insert(effect.name().to_owned(), attempt);
        condition
    }

    /// Records the effect's result. Returns false if no effect of its type was begun.
    pub fn finish(&mut self, effect: &Effect, result: &Result<(), Failure>) -> bool {
        let Some(last) = self.0.get_mut(effect.name()) else {
            return false;
        };
        last.failure = result.clone().err();
        last.failures = (last.failure.as_ref()).map_or(0, |_| last.failures.saturating_add(1));
        true
    }

    /// If it is too soon to send this effect again: when it may be, and the condition until then.
    pub fn too_soon(&self, effect: &Effect, now: Timestamp) -> Option<(Timestamp, Condition)> {
        let last = self.last(effect)?;
        let earlier = last.failures.saturating_sub(1);
        let pause = match &last.failure {
            // The intent stops a start from being repeated, and after a release the object is gone.
            None if matches!(effect, Effect::Start(_) | Effect::Release { .. }) => return None,
            None => AFTER_SUCCESS,
            Some(Failure::Refused(_)) => backoff(FIRST_WHEN_REFUSED, LONGEST_WHEN_REFUSED, earlier),
            Some(_) => backoff(FIRST_WHEN_BUSY, LONGEST_WHEN_BUSY, earlier),
        };
        let until = last.at + pause.into();
        (now < until).then(|| (until, condition(effect, last.failure.as_ref())))
    }

    /// When we last asked to confirm this run's plan, whatever the result.
    pub fn approved_at(&self, run: &ObservedRun) -> Option<Timestamp> {
        let run = run.id.clone();
        self.last(&Effect::Approve { run }).map(|it| it.at)
    }

    /// Whether the last effect of this type was sent and is not known to have failed.
    pub fn may_have_happened(&self, effect: &Effect) -> bool {
        let last = self.0.get(effect.name());
        last.is_some_and(|it| matches!(it.failure, None | Some(Failure::Uncertain(_))))
    }

    fn last(&self, effect: &Effect) -> Option<&Attempt> {
        (self.0.get(effect.name())).filter(|it| it.effect == effect.to_string())
    }
}

/// The object's condition while the effect is under way, or after it has failed.
fn condition(effect: &Effect, failure: Option<&Failure>) -> Condition {
    match failure {
        None => Condition::reconciling(effect.reason(), format!("Sent a request to {effect}.")),
        Some(Failure::Refused(why)) => Condition::stalled(
            Reason::BackendRefused,
            format!("The request to {effect} was refused: {why}"),
        ),
        Some(failure) => Condition::reconciling(
            Reason::BackendBusy,
            format!("Could not {effect} yet: {failure}"),
        ),
    }
}

//! What policies have arranged for an idle object: the slots that got their runs, and its expiry.

use runwarden_sdk::time::{Duration, Timestamp, hours, minutes, seconds};
use runwarden_sdk::{Answer, Idleness, RunType, ServedSlot};
use serde::{Deserialize, Serialize};

/// An idle object is asked about again after this long, unless every policy gives another time.
pub(super) const ASK_WHEN_IDLE: Duration = minutes(5);
/// The least time between one policy's runs of one type, whatever its slots. A slot that is made
/// from the time therefore cannot use up the object's hourly runs.
const BETWEEN_RUNS: Duration = minutes(5);
const USUAL_WARNING: Duration = hours(1);
const SHORTEST_WARNING: Duration = seconds(10);
/// How many served slots are remembered.
const MAX_SERVED: usize = 32;

/// The part of the memory that the `idle` step keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Arrangements {
    /// For each policy and type of run, the last slot that got its run. The oldest is first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) served: Vec<ServedSlot>,
    /// The expiry that the object's owner has been warned of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Expiry>,
}

/// A deletion that has been announced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Expiry {
    /// The policy that asks for it.
    pub policy: String,
    /// When it happens.
    pub at: Timestamp,
    pub(super) warned_at: Timestamp,
    /// The run that was tracked at that time.
    pub(super) after_run: Option<String>,
}

impl Arrangements {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Records that a policy's `run` has been acted on.
    pub(super) fn serve(&mut self, policy: &str, answer: &Answer, now: Timestamp) {
        let mut served = ServedSlot::default();
        (served.policy, served.r#type) = (policy.to_owned(), run_type(answer));
        (served.slot, served.served_at) = (answer.slot.clone().unwrap_or_default(), now);
        (self.served).retain(|it| (&it.policy, it.r#type) != (&served.policy, served.r#type));
        self.served.push(served);
        // Forgetting a slot that was served just now would have it served again without end.
        while self.served.len() > MAX_SERVED && self.served[0].served_at + BETWEEN_RUNS <= now {
            self.served.remove(0);
        }
    }
}

/// The type of run that a `run` asks for.
pub(super) fn run_type(answer: &Answer) -> RunType {
    answer.r#type.unwrap_or_default()
}

/// How long the warning of an `expire` lasts.
pub(super) fn warning(answer: &Answer) -> Duration {
    answer.after.unwrap_or(USUAL_WARNING).max(SHORTEST_WARNING)
}

/// If a policy's `run` asks for nothing new yet: how long until the policy is asked again.
pub(super) fn not_due_for(
    policy: &str,
    answer: &Answer,
    idle: &Idleness,
    now: Timestamp,
) -> Option<Duration> {
    let is_same = |it: &&ServedSlot| it.policy == policy && it.r#type == run_type(answer);
    let last = idle.served.iter().find(is_same)?;
    if answer.slot.as_ref() == Some(&last.slot) {
        return Some(answer.after.unwrap_or(ASK_WHEN_IDLE));
    }
    let free_at = last.served_at + BETWEEN_RUNS;
    (now < free_at).then(|| free_at.since(now))
}

//! Makes a decision on the fleet's counts, so that no two decisions take the same place under a cap.
//!
//! No lock is held while a policy runs. A decision is made on the counts as they are. If it starts
//! or approves a run, and another object has taken a place meanwhile, it is made once more, this
//! time with a place reserved first.

use std::sync::Arc;
use std::time::Duration;

use runwarden_sdk::time::Timestamp;

use crate::api::{Runnable, Status};
use crate::cluster::{Cluster, Handle, Key, Stored};
use crate::lifecycle::{Effect, Observation, Outcome};

/// How soon an object is tried again while the fleet is still being counted, after a start.
pub const UNTIL_COUNTED: Duration = Duration::from_millis(500);

/// Ends an object's reservation when its reconcile ends, however that does.
pub struct Reservation(Arc<Cluster>, Key);

impl Reservation {
    pub fn of<K: Runnable>(handle: &Handle<K>) -> Self {
        Self(handle.cluster.clone(), handle.key.clone())
    }

    /// Has the object count as it is now stored, which the watch may not show yet.
    pub fn settle<K: Runnable>(self, handle: &Handle<K>) {
        let memory = handle.object().status().and_then(Status::memory);
        let activity = memory.map(|memory| memory.activity.clone());
        let stored = Stored::new(handle.object().meta(), K::FINALIZER, activity);
        self.0.fleet.written(&self.1, stored, &self.0.queue);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fleet.release(&self.1, &self.0.queue);
    }
}

/// Calls `decide` once or twice. Returns `None` if a policy was asked before every object was counted.
pub fn decide(
    (cluster, key): (&Cluster, &Key),
    seen: &mut Observation,
    now: Timestamp,
    mut decide: impl FnMut(&Observation) -> Outcome,
) -> Option<Outcome> {
    let (fleet, queue) = (&cluster.fleet, &cluster.queue);
    let is_complete = fleet.is_complete();
    seen.fleet = fleet.others(key, now);
    let mut outcome = decide(seen);
    if outcome.reliance.namespace && !is_complete {
        return None;
    }
    if takes_a_place(&outcome) && !fleet.confirm(key, (&seen.fleet, outcome.reliance), now, queue) {
        seen.fleet = fleet.reserve(key, now, queue);
        outcome = decide(seen);
        if !takes_a_place(&outcome) {
            fleet.release(key, queue);
        }
    }
    fleet.decided(key, (&seen.fleet, outcome.reliance), queue);
    Some(outcome)
}

fn takes_a_place(outcome: &Outcome) -> bool {
    match &outcome.effect {
        Some(Effect::Start(intent)) => !intent.want.plan_only,
        effect => matches!(effect, Some(Effect::Approve { .. })),
    }
}

//! What one object adds to the counts in `fleet`.

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{ErrorClass, Fleet, FleetCounts};
use serde::{Deserialize, Serialize};

/// An object's run at work and its recent failures. It is part of the stored memory, so that an
/// operator can count the fleet from a list of the objects, before it has reconciled any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Activity {
    /// Since when the object has had a run at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_since: Option<Timestamp>,
    /// When each of its recent runs failed, and how. Those that have left the window stay until the
    /// next failure, so that the passing of time writes nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<(Timestamp, ErrorClass)>,
}

impl Activity {
    /// Whether it adds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The failures that are within the window.
    pub fn recent(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, ErrorClass)> {
        let all = self.failures.iter().copied();
        all.filter(move |(at, _)| is_recent(*at, now))
    }

    /// Adds it to the counts of other objects.
    pub fn add_to(&self, counts: &mut FleetCounts, now: Timestamp) {
        if let Some(age) = self.running_since.map(|since| now.since(since).as_secs()) {
            counts.running = counts.running.saturating_add(1);
            counts.last_start_seconds =
                Some(counts.last_start_seconds.map_or(age, |it| it.min(age)));
        }
        (self.recent(now)).for_each(|(_, class)| counts.failures.add(class, 1));
    }

    pub(super) fn set_running(&mut self, is_running: bool, now: Timestamp) {
        self.running_since = is_running.then(|| self.running_since.unwrap_or(now));
    }

    pub(super) fn set_failures(
        &mut self,
        all: impl Iterator<Item = (Timestamp, ErrorClass)>,
        now: Timestamp,
    ) {
        let recent = Vec::from_iter(all.filter(|(at, _)| is_recent(*at, now)));
        if !self.recent(now).eq(recent.iter().copied()) {
            self.failures = recent;
        }
    }
}

/// Whether a failure at this time is within the window.
pub fn is_recent(at: Timestamp, now: Timestamp) -> bool {
    now < at + Fleet::WINDOW
}

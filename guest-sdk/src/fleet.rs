//! Facts about all the Workspaces, Modules and Stacks around an object.

use crate::Failures;
use crate::time::{Duration, minutes};

facts! {
    /// What all Workspaces, Modules and Stacks are doing, this one included.
    pub struct Fleet {
        /// How long a failure counts as recent.
        pub window_seconds: u64,
        /// The counts for the object's namespace.
        pub namespace: FleetCounts,
        /// The counts for every namespace that the operator serves; `null` for a tenant policy.
        pub cluster: Option<FleetCounts>,
    }

    /// The runs of many objects. Plan-only runs do not count.
    pub struct FleetCounts {
        /// How many objects have a run at work: queued, planning or applying. A run counts from the
        /// moment that it is started or approved, and not while its plan waits for an approval.
        pub running: u32,
        /// Seconds since the latest of those objects went to work; `null` when there is none.
        pub last_start_seconds: Option<u64>,
        /// The runs that failed within the window.
        pub failures: Failures,
    }
}

impl Fleet {
    /// How long a failure counts as recent in this release.
    pub const WINDOW: Duration = minutes(10);
}

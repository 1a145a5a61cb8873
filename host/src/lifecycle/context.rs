//! The time, randomness and limits that a decision is given, so that it can stay pure.

use runwarden_sdk::time::{Duration, Timestamp, minutes};

/// What a decision needs from the world besides the observation.
#[derive(Clone, Debug)]
pub struct Context {
    /// The time, read before the observation was made.
    pub now: Timestamp,
    /// A fresh random string. If a run is started, its intent gets this nonce.
    pub nonce: String,
    /// The operator's limits.
    pub bounds: Bounds,
}

/// The limits that no policy can lift.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How many runs the operator may start for one object in an hour.
    pub runs_per_hour: u32,
    /// How long after an intent is made its request may still arrive and create a run.
    pub request_deadline: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            runs_per_hour: 30,
            request_deadline: minutes(1),
        }
    }
}

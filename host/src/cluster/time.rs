//! Converts clock readings to the lifecycle's timestamps.

use runwarden_sdk::time::Timestamp;

/// The current time, in whole seconds.
pub fn now() -> Timestamp {
    timestamp(jiff::Timestamp::now())
}

/// Truncates an instant to whole seconds.
pub fn timestamp(instant: jiff::Timestamp) -> Timestamp {
    Timestamp::from_unix(instant.as_second().try_into().unwrap_or_default())
}

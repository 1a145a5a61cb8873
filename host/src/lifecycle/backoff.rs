//! Exponential backoff for waits that are computed from a stored count of failures.

use std::time::Duration;

/// `first`, doubled once for each `earlier` failure, and never more than `longest`.
pub fn backoff(first: Duration, longest: Duration, earlier: u32) -> Duration {
    (first.saturating_mul(2u32.saturating_pow(earlier))).min(longest)
}

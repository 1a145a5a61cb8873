//! HCP's two rate limits.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::hcp::RateLimits;
use crate::hcp::api::document::Reply;

#[derive(Default)]
pub struct Limiter {
    /// When each recently admitted request stops counting, by user and length of window.
    windows: BTreeMap<(String, Duration), VecDeque<Timestamp>>,
}

/// Whether a request is admitted, and what is left of the limit that matters most for it.
pub struct Allowance {
    pub admitted: bool,
    limit: usize,
    remaining: usize,
    reset: f64,
}

impl Limiter {
    pub fn admit(
        &mut self,
        limits: RateLimits,
        user: &str,
        run_list: bool,
        now: Timestamp,
    ) -> Allowance {
        let general = self.take(user, limits.per_second, Duration::from_secs(1), now);
        if general.admitted && run_list {
            self.take(
                user,
                limits.run_lists_per_minute,
                Duration::from_mins(1),
                now,
            )
        } else {
            general
        }
    }

    fn take(&mut self, user: &str, limit: usize, window: Duration, now: Timestamp) -> Allowance {
        let expiries = self.windows.entry((user.into(), window)).or_default();
        while expiries.pop_front_if(|expiry| *expiry <= now).is_some() {}
        let admitted = expiries.len() < limit;
        if admitted {
            expiries.push_back(now + window);
        }
        let reset = expiries.front().map_or(window.as_secs_f64(), |next| {
            next.duration_since(now).as_secs_f64()
        });
        Allowance {
            admitted,
            limit,
            remaining: limit.saturating_sub(expiries.len()),
            reset,
        }
    }
}

impl Allowance {
    /// The refusal that an injected 429 carries.
    pub const EXHAUSTED: Self = Self {
        admitted: false,
        limit: 30,
        remaining: 0,
        reset: 0.25,
    };

    pub fn stamp(&self, mut reply: Reply) -> Reply {
        reply.headers.extend([
            ("x-ratelimit-limit", self.limit.to_string()),
            ("x-ratelimit-remaining", self.remaining.to_string()),
            // Rounded up, so that waiting this long is enough.
            (
                "x-ratelimit-reset",
                format!("{:.3}", (self.reset * 1000.0).ceil() / 1000.0),
            ),
        ]);
        reply
    }

    pub fn refusal(&self) -> Reply {
        // Unlike in every other error, `status` is a number.
        let error = json!({"status": 429, "title": "Too many requests", "detail": "You have exceeded the API's rate limit."});
        self.stamp(Reply::json_api(429, &json!({"errors": [error]})))
    }
}

//! Retries the operator's own throttled runs with a doubling delay. Other failures need a person.

use runwarden_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatientRetry {
    limit: u32,
    delay: Duration,
}

impl Policy for PatientRetry {
    fn retry(&self, input: &Input) -> Retry {
        let attempts = input.runs.attempts;
        if !input.is_ours_to_retry() {
            Retry::pass()
        } else if input.error_class() != Some(ErrorClass::Throttled) {
            Retry::hold("only throttling is retried")
        } else if attempts > self.limit {
            Retry::hold(format!("still throttled after {attempts} attempts"))
        } else {
            Retry::after(self.delay.doubled(attempts.saturating_sub(1))).because("throttled")
        }
    }
}

export!(PatientRetry);

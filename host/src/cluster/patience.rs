//! Repeats requests, for the programs that have no reconcile loop to try again for them.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};

use super::status_code;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();

/// How long a request is repeated. The default repeats nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Patience {
    /// While the API server does not answer, or is overloaded.
    outage: Duration,
    /// While it refuses the caller, as it does until it has learned of a new Role.
    refusal: Duration,
}

impl Patience {
    /// A Job holds the only record of what it has done, so it waits long.
    pub const JOB: Self = Self {
        outage: Duration::from_mins(15),
        refusal: Duration::from_secs(20),
    };

    /// A person is waiting.
    pub const COMMAND: Self = Self {
        outage: Duration::from_secs(10),
        refusal: Duration::ZERO,
    };

    /// Sends a request until it succeeds or has failed for too long. The status codes in
    /// `expected` are waited out like an outage.
    pub async fn retry<T, F: Future<Output = kube::Result<T>>>(
        self,
        expected: &[u16],
        request: impl FnMut() -> F,
    ) -> kube::Result<T> {
        let (began, mut refused) = (Instant::now(), None);
        let may_pass = |error: &kube::Error| match status_code(error) {
            Some(401 | 403) => refused.get_or_insert_with(Instant::now).elapsed() < self.refusal,
            Some(code @ ..500) if code != 429 && !expected.contains(&code) => false,
            _ => began.elapsed() < self.outage,
        };
        request.retry(BACKOFF).when(may_pass).await
    }
}

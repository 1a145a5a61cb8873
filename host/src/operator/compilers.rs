//! The queue of modules to compile.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

/// Compiling takes a core and much memory, so only a few modules compile at once.
const PLACES: usize = 4;
/// A compiler cannot be stopped, so after this long it carries on and gives its place to the next.
const LONGEST_STAY: Duration = Duration::from_secs(10);

pub struct Compilers(Semaphore);

impl Compilers {
    pub fn new() -> Self {
        Self(Semaphore::new(PLACES))
    }

    /// Begins `work` once there is a place for it.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let place = self.0.acquire().await;
        let mut work = pin!(work);
        let prompt = timeout(LONGEST_STAY, &mut work).await;
        drop(place);
        match prompt {
            Ok(done) => done,
            Err(_) => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn modules_that_never_finish_compiling_hold_up_the_next_only_for_a_while() {
        let (compilers, began) = (Compilers::new(), Instant::now());
        let endless = join_all((0..PLACES).map(|_| compilers.run(pending::<()>())));
        let next = timeout(LONGEST_STAY * 10, compilers.run(async { began.elapsed() }));
        let waited = tokio::select! {
            biased;
            _ = endless => unreachable!("they never end"),
            waited = next => waited,
        };
        assert_eq!(waited, Ok(LONGEST_STAY));
    }
}

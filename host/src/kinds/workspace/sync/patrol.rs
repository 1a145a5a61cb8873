//! Lists what no poll shows, in the background, and wakes the object only when that is news.
//!
//! A patrol holds no worker and writes nothing. Patrols take turns, so a fleet too large for
//! `--workspace-sync-period` is checked less often rather than with more of the budget.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use super::beats::Beats;
use super::census::Census;
use super::features;
use crate::hcp::client::Priority;

/// The checks of one workspace. Dropping it ends them.
pub struct Patrol {
    pub beats: Arc<Beats>,
    _task: AbortOnDropHandle<()>,
}

/// The turns that all patrols of one token and organization take.
pub struct Turns(Semaphore);

impl Patrol {
    /// Starts at a random moment, so that a fleet's checks are spread over the period.
    pub fn start(
        session: &Arc<Shared>,
        workspace: &str,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let beats = Arc::new(Beats::new(wake));
        Census::enrol(session, workspace, &beats);
        let (session, workspace) = (Arc::clone(session), workspace.to_owned());
        let shared = Arc::clone(&beats);
        let task = tokio::spawn(async move {
            let period = session.period;
            sleep(period.mul_f64(0.5 + fastrand::f64())).await;
            loop {
                let began = Instant::now();
                // Boxed, so that a sleeping patrol is small.
                Box::pin(round(&session, &workspace, &shared)).await;
                sleep(period.saturating_sub(began.elapsed())).await;
            }
        });
        Self {
            beats,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

/// Together at most 12 listings a second: with a large fleet's polls, that leaves a quarter of
/// the usual limit of 30 free for runs and for the token's other users.
const AT_ONCE: usize = 3;
const SHORTEST_TURN: Duration = Duration::from_millis(250);

async fn round(session: &Shared, workspace: &str, beats: &Beats) {
    let client = &session.session.client.at(Priority::Slow);
    // A census comes once a period, and may be somewhat late.
    let lately = session.period.mul_f64(1.5);
    let _turn = session.turns.0.acquire().await;
    for feature in features::ALL {
        let Some(mentioned) = beats.to_list(feature, lately) else {
            continue;
        };
        let end_of_turn = Instant::now() + SHORTEST_TURN;
        beats.listed(feature, feature.list(client, workspace, mentioned).await);
        sleep_until(end_of_turn).await;
    }
}

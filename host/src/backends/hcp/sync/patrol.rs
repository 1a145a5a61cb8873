//! Lists what no poll shows, in the background, and wakes the object only when that is news.
//!
//! A patrol holds no worker and writes nothing. Patrols take turns, so a fleet too large for
//! `--workspace-sync-period` is checked less often rather than with more of the budget.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::diff::Found;
use super::features::{self, Feature};
use super::survey::Site;
use crate::backends::hcp::client::{Error, Priority};
use crate::backends::hcp::session::Session;
use crate::mutex::lock;

/// The checks of one workspace. Dropping it ends them.
pub struct Patrol {
    beats: Arc<Beats>,
    _task: AbortOnDropHandle<()>,
}

/// The turns that all patrols of one token and organization take.
pub struct Turns(Semaphore);

/// A listing that is not known to be in step with the spec, or a refusal to give one.
pub type News = Result<Vec<Found>, Error>;

impl Patrol {
    /// Starts at a random moment, so that a fleet's checks are spread over the period.
    pub fn start(
        session: &Arc<Session>,
        workspace: &str,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let beats = Arc::<Beats>::default();
        let (session, workspace) = (Arc::clone(session), workspace.to_owned());
        let shared = Arc::clone(&beats);
        let task = tokio::spawn(async move {
            let period = session.sync.period;
            sleep(period.mul_f64(0.5 + fastrand::f64())).await;
            loop {
                let began = Instant::now();
                // Boxed, so that a sleeping patrol is small.
                if Box::pin(round(&session, &workspace, &shared)).await {
                    wake();
                }
                sleep(period.saturating_sub(began.elapsed())).await;
            }
        });
        Self {
            beats,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Puts a feature on the round, and takes the news of it.
    pub fn watch(&self, feature: &Feature, mentioned: bool) -> Option<News> {
        let mut beats = lock(&self.beats);
        let beat = beats.entry(feature.name).or_insert_with(|| Beat {
            settled: (!mentioned).then(|| hash(&[])),
            ..Beat::default()
        });
        beat.mentioned = mentioned;
        beat.news.take().map(|news| *news)
    }

    /// Takes a feature off the round.
    pub fn ignore(&self, feature: &Feature) {
        lock(&self.beats).remove(feature.name);
    }

    /// Says which listing is in step with the spec. With `None`, any is news.
    pub fn expect(&self, feature: &Feature, listing: Option<&[Found]>) {
        if let Some(beat) = lock(&self.beats).get_mut(feature.name) {
            beat.settled = listing.map(hash);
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

type Beats = Mutex<BTreeMap<&'static str, Beat>>;

#[derive(Default)]
struct Beat {
    /// Whether the spec lists anything of this feature.
    mentioned: bool,
    /// The hash of a listing that needs no pass.
    settled: Option<u64>,
    news: Option<Box<News>>,
}

/// Whether there is news.
async fn round(session: &Session, workspace: &str, beats: &Beats) -> bool {
    let (client, mut any) = (&session.client.at(Priority::Slow), false);
    let _turn = session.sync.turns.0.acquire().await;
    for feature in features::ALL {
        let Some(mentioned) = lock(beats).get(feature.name).map(|beat| beat.mentioned) else {
            continue;
        };
        let site = Site {
            feature,
            client,
            workspace,
        };
        let end_of_turn = Instant::now() + SHORTEST_TURN;
        let listing = site.list(mentioned).await;
        any |= report(beats, feature, listing);
        sleep_until(end_of_turn).await;
    }
    any
}

fn report(beats: &Beats, feature: &Feature, listing: News) -> bool {
    let mut beats = lock(beats);
    let Some(beat) = beats.get_mut(feature.name) else {
        return false;
    };
    match &listing {
        Ok(found) if beat.settled == Some(hash(found)) => return false,
        Err(error) if error.is_transient() => {
            tracing::debug!(%error, "a periodic check is put off to the next");
            return false;
        }
        _ => beat.news = Some(Box::new(listing)),
    }
    true
}

fn hash(listing: &[Found]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(listing)
}

//! What the periodic checks of one workspace expect to see of each feature, and what is news.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::features::Feature;
use crate::hcp::attachments::Found;
use crate::hcp::client::Error;

/// The features on one workspace's round.
pub struct Beats {
    /// There are a few, for which a map would take twice the room.
    all: Mutex<Vec<Beat>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// A listing that is not known to be in step with the spec, or a refusal to give one.
pub type News = Result<Vec<Found>, Error>;

/// How a pass left a feature.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// This listing needed no write.
    InStep(&'a [Found]),
    Written,
    Failing,
}

#[derive(Default)]
struct Beat {
    feature: &'static str,
    /// Whether the spec lists anything of this feature.
    mentioned: bool,
    /// The hash of a listing that needs no pass.
    settled: Option<u64>,
    news: Option<Box<News>>,
    /// When a census last showed it.
    counted: Option<Instant>,
    /// The hash of a census's news that has not been borne out. Meanwhile no census is heeded, so
    /// one that is always wrong, or a write that always fails, is tried at the patrol's pace.
    unconfirmed: Option<u64>,
}

impl Beats {
    /// Calls `wake` whenever there is news.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            all: Mutex::default(),
            wake: Box::new(wake),
        }
    }

    /// Puts a feature on the round, and takes the news of it.
    pub fn watch(&self, feature: &Feature, mentioned: bool) -> Option<News> {
        let mut all = self.all.lock();
        if find(&mut all, feature).is_none() {
            all.reserve_exact(1);
            all.push(Beat {
                feature: feature.name,
                settled: (!mentioned).then(|| hash(&[])),
                ..Beat::default()
            });
        }
        let beat = find(&mut all, feature)?;
        beat.mentioned = mentioned;
        beat.news.take().map(|news| *news)
    }

    /// Takes a feature off the round.
    pub fn ignore(&self, feature: &Feature) {
        self.all.lock().retain(|beat| beat.feature != feature.name);
    }

    /// Says what is news from now on: any listing but one that is in step.
    pub fn expect(&self, feature: &Feature, left: Left) {
        let mut all = self.all.lock();
        let Some(beat) = find(&mut all, feature) else {
            return;
        };
        beat.settled = match left {
            Left::InStep(listing) => Some(hash(listing)),
            Left::Written | Left::Failing => None,
        };
        if matches!(left, Left::Written) || beat.unconfirmed == beat.settled {
            beat.unconfirmed = None;
        }
    }

    /// Whether the spec mentions a feature that the patrol has to list. `None` if it need not: the
    /// feature is off the round, or a census has shown it within `lately`.
    pub fn to_list(&self, feature: &Feature, lately: Duration) -> Option<bool> {
        let mut all = self.all.lock();
        let beat = find(&mut all, feature)?;
        let counted = beat.counted.is_some_and(|at| at.elapsed() < lately);
        (!counted || beat.unconfirmed.is_some()).then_some(beat.mentioned)
    }

    /// Takes in the workspace's own listing.
    pub fn listed(&self, feature: &Feature, listing: News) {
        self.report(feature, |beat| match &listing {
            Ok(found) if beat.settled == Some(hash(found)) => {
                beat.unconfirmed = None;
                None
            }
            Err(error) if error.is_transient() => {
                tracing::debug!(%error, "a periodic check is put off to the next");
                None
            }
            _ => Some(listing),
        });
    }

    /// Takes in what a census showed of the workspace.
    pub fn counted(&self, feature: &Feature, listing: Vec<Found>) {
        self.report(feature, |beat| {
            beat.counted = Some(Instant::now());
            let seen = Some(hash(&listing));
            (beat.unconfirmed.is_none() && seen != beat.settled).then(|| {
                beat.unconfirmed = seen;
                Ok(listing)
            })
        });
    }

    fn report(&self, feature: &Feature, judge: impl FnOnce(&mut Beat) -> Option<News>) {
        let mut all = self.all.lock();
        if let Some(beat) = find(&mut all, feature)
            && let Some(news) = judge(beat)
        {
            beat.news = Some(Box::new(news));
            drop(all);
            (self.wake)();
        }
    }
}

fn find<'a>(all: &'a mut [Beat], feature: &Feature) -> Option<&'a mut Beat> {
    all.iter_mut().find(|beat| beat.feature == feature.name)
}

/// The same in any order.
fn hash(listing: &[Found]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let each = listing.iter().map(|found| hasher.hash_one(found));
    each.fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::super::features::VARIABLES;
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    fn listing(ids: &[&str]) -> Vec<Found> {
        ids.iter().map(|id| Found::link(id, id)).collect()
    }

    fn settled_on(ids: &[&str]) -> Beats {
        let beats = Beats::new(|| {});
        beats.watch(&VARIABLES, true);
        beats.expect(&VARIABLES, Left::InStep(&listing(ids)));
        beats
    }

    fn is_news(beats: &Beats, ids: &[&str]) -> bool {
        beats.counted(&VARIABLES, listing(ids));
        beats.watch(&VARIABLES, true).is_some()
    }

    #[test]
    fn a_census_that_agrees_in_any_order_spares_the_patrol_for_a_while() {
        let beats = settled_on(&["a", "b"]);
        assert_eq!(beats.to_list(&VARIABLES, HOUR), Some(true));
        assert!(!is_news(&beats, &["b", "a"]));
        assert_eq!(beats.to_list(&VARIABLES, HOUR), None);
        assert_eq!(beats.to_list(&VARIABLES, Duration::ZERO), Some(true));
    }

    #[test]
    fn the_same_edit_is_news_again_once_it_has_been_undone() {
        let beats = settled_on(&["a"]);
        assert!(is_news(&beats, &["a", "stray"]));
        beats.expect(&VARIABLES, Left::Written);
        assert!(is_news(&beats, &["a", "stray"]));
    }

    #[test]
    fn a_census_that_was_not_borne_out_leaves_the_feature_to_the_patrol() {
        for left in [Left::InStep(&listing(&["a"])), Left::Failing] {
            let beats = settled_on(&["a"]);
            assert!(is_news(&beats, &[]));
            beats.expect(&VARIABLES, left);
            assert!(!is_news(&beats, &[]));
            assert_eq!(beats.to_list(&VARIABLES, HOUR), Some(true));
        }
    }
}

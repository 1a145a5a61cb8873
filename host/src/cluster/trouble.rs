//! Reports a background task's lasting problem in Events, without repeating itself at every try.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;

use super::{Cluster, Severity};

/// The API server drops an Event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);

/// The problem that was last reported on one object.
pub struct Trouble {
    cluster: Arc<Cluster>,
    about: ObjectReference,
    last: Option<(String, Instant)>,
}

impl Trouble {
    /// Nothing is wrong with this object yet.
    pub fn new(cluster: Arc<Cluster>, about: ObjectReference) -> Self {
        let last = None;
        Self {
            cluster,
            about,
            last,
        }
    }

    /// Raises a warning, unless it has lately raised the same.
    pub async fn report(&mut self, reason: &str, message: &str) {
        let is_known =
            |(said, at): &(String, Instant)| said == message && at.elapsed() < REPEAT_AFTER;
        if !self.last.as_ref().is_some_and(is_known) {
            self.last = Some((message.to_owned(), Instant::now()));
            (self
                .cluster
                .raise(self.about.clone(), Severity::Warning, reason, message))
            .await;
        }
    }

    /// Says that the problem is over, if there was one.
    pub async fn end(&mut self, reason: &str, message: &str) {
        if self.last.take().is_some() {
            (self
                .cluster
                .raise(self.about.clone(), Severity::Normal, reason, message))
            .await;
        }
    }
}

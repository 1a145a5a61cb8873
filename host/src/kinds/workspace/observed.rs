//! The workspace as one reconcile has read it.

use std::sync::Arc;

use super::retry::Periods;
use crate::hcp::Session;
use crate::hcp::client::{Error, Request};
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::{Run, Snapshot};

/// A workspace and its runs, with the means to read more and to write.
pub struct Observed {
    pub session: Arc<Session>,
    pub subscription: Arc<Subscription>,
    pub periods: Periods,
    pub snapshot: Arc<Snapshot>,
    /// How old the first snapshot of this reconcile was allowed to be.
    pub freshness: Freshness,
    /// The current run, and every other run that matters to the object.
    pub runs: Vec<Run>,
    /// Whether the server no longer has the tracked run.
    pub tracked_vanished: bool,
    /// The last plan-only run that was requested, until status shows that it has ended.
    pub speculative: Option<Run>,
}

impl Observed {
    /// Reads the workspace again. `self.snapshot` does not change.
    pub async fn read_again(&self) -> Result<Arc<Snapshot>, Error> {
        self.subscription.snapshot(Freshness::Fresh).await
    }

    /// Sends a write to the workspace or one of its runs. The next snapshot is then read afresh.
    pub async fn send(&self, request: Request) -> Result<(), Error> {
        let sent = self.session.client.send(request).await;
        self.subscription.written();
        sent
    }

    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }
}

//! The workspace as one reconcile has read it.

use std::sync::Arc;

use super::retry::Periods;
use crate::api::Managed;
use crate::cluster::{Cause, Handle};
use crate::hcp::Session;
use crate::hcp::client::{Error, Request};
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::{Run, Snapshot};

/// A workspace and its runs, with the means to read more and to write.
pub struct Observed {
    /// The session of the object's token.
    pub session: Arc<Session>,
    /// The subscription to the workspace.
    pub subscription: Arc<Subscription>,
    /// The kind's periods.
    pub periods: Periods,
    /// The workspace.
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
    /// Takes the workspace from the last poll, or reads it if the object has been edited since.
    pub async fn read(
        handle: &Handle<impl Managed>,
        session: &Arc<Session>,
        subscription: &Arc<Subscription>,
        periods: Periods,
    ) -> Result<Self, Error> {
        let freshness = match handle.cause {
            Cause::Edited => Freshness::Since(handle.edited_by),
            _ => Freshness::Polled,
        };
        let queued = handle.cluster.queue.depth();
        Ok(Self {
            snapshot: subscription.snapshot_ahead_of(queued, freshness).await?,
            session: Arc::clone(session),
            subscription: Arc::clone(subscription),
            periods,
            freshness,
            runs: Vec::new(),
            tracked_vanished: false,
            speculative: None,
        })
    }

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

    /// The run with this id, if it has been read.
    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    /// Adds the runs that belong to this workspace and are not there yet.
    pub(super) fn add(&mut self, runs: impl IntoIterator<Item = Run>) {
        for run in runs {
            let belongs = (run.workspace_id.iter()).all(|id| *id == self.snapshot.id);
            if belongs && self.run(&run.id).is_none() {
                self.runs.push(run);
            }
        }
    }

    /// The request that lists the workspace's runs, newest first.
    pub(super) fn listing(&self) -> Request {
        Request::get(&["workspaces", &self.snapshot.id, "runs"])
    }
}

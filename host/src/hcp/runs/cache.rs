//! What is held in memory about one object's runs between reconciles.

use std::sync::Arc;

use super::{details, follow, outputs, search, secrets, state};
use crate::api::Managed;
use crate::cluster::{Cause, Handle};
use crate::hcp::Session;
use crate::hcp::poller::Subscription;

/// It is reset when the object's token or workspace changes.
#[derive(Default)]
pub struct Cache {
    /// The subscription to the workspace, and the session that it belongs to.
    subscription: Option<(Arc<Session>, Arc<Subscription>)>,
    pub(super) details: details::Cache,
    pub(super) followed: follow::Cache,
    pub(super) outputs: outputs::Cache,
    pub(super) search: search::Cache,
    pub(super) secrets: secrets::Cache,
    pub(super) state: state::Cache,
}

impl Cache {
    /// Whether it is about another workspace than this one, or was filled with another token.
    pub fn is_for_another(&self, session: &Arc<Session>, workspace: &str) -> bool {
        (self.subscription.iter())
            .any(|(used, known)| !Arc::ptr_eq(used, session) || known.workspace() != workspace)
    }

    /// The subscription to this workspace. Each change to it requeues the object.
    pub fn subscribe(
        &mut self,
        handle: &Handle<impl Managed>,
        session: &Arc<Session>,
        workspace: &str,
    ) -> Arc<Subscription> {
        if self.is_for_another(session, workspace) {
            *self = Self::default();
        }
        let (_, subscription) = self.subscription.get_or_insert_with(|| {
            let (cluster, key) = (Arc::clone(&handle.cluster), handle.key.clone());
            let requeue = move || cluster.queue.requeue(&key, Cause::Progress);
            let subscription = Subscription::new(&session.poller, workspace, requeue);
            (Arc::clone(session), Arc::new(subscription))
        });
        Arc::clone(subscription)
    }

    /// Records that the server refused to delete the workspace, because it manages resources.
    pub fn record_refusal(&mut self) {
        self.state.record_refusal();
    }
}

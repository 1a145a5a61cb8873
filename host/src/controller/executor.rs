//! Backends: where runs execute and state lives. A backend observes and acts, and never decides.

pub mod hcp;
mod http;
pub mod jobs;

use kube::api::ObjectMeta;

use crate::api::Managed;
use crate::cluster::{self, Handle, Key};
use crate::lifecycle::{Effect, Failure, Observation};

/// The mechanics of one kind of object.
///
/// For one object, the operator makes one call at a time. The lifecycle's memory,
/// with the tracked run and any pending intent, is [`Handle::memory`].
pub trait Backend: Send + Sync + 'static {
    /// The kind that it serves.
    type Object: Managed;
    /// What [`Backend::observe`] passes on to the rest of the same pass, such as a client.
    type Sight: Default + Send + Sync;

    /// Whether the object is ours to touch at all. If not, nothing is read or written for it.
    fn serves(&self, _object: &ObjectMeta) -> bool {
        true
    }

    /// Watches whatever else wakes its objects, for as long as the operator runs.
    fn follow(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Brings about what needs no judgement (the workspace, its variables, the outputs), and reports.
    ///
    /// Changes to `handle.status` are stored after the pass has decided. What must be stored
    /// sooner needs [`Handle::save`] before a request and [`Handle::save_result`] after one.
    /// A backend that cannot be reached is no error, but an [`Observation::unknown`].
    fn observe(
        &self,
        handle: &mut Handle<Self::Object>,
    ) -> impl Future<Output = Result<(Observation, Self::Sight), cluster::Error>> + Send;

    /// Fills in the status fields that depend on what the pass decided.
    fn report(&self, _handle: &mut Handle<Self::Object>, _sight: &Self::Sight) {}

    /// Carries out an effect, whose intent is already stored. Another pass follows.
    ///
    /// [`Effect::Release`] must succeed when nothing could be observed, and then gets a default
    /// `sight`. Any failure of it keeps the finalizer for now.
    fn act(
        &self,
        handle: &mut Handle<Self::Object>,
        sight: &Self::Sight,
        effect: &Effect,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The object is gone, or is no longer ours: drop what is held in memory for it.
    fn forget(&self, key: &Key);
}

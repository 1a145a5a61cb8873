//! The trait that a kind with runs implements, beside [`Reconciler`].

use super::Reconciler;
use crate::api::Runnable;
use crate::cluster::{Error, Handle};
use crate::lifecycle::{Effect, Failure, Observation, ObservedRun, Unavailable};
use crate::runner::details::PackedDetails;

/// The mechanics of a kind's runs. An executor syncs, observes and acts, and never decides.
///
/// Each reconcile calls the methods in this order. [`Handle::memory`] has the tracked run and any
/// pending intent.
pub trait Executor: Reconciler<Object: Runnable> {
    /// What one reconcile has found out so far, such as a client or the list of runs.
    type Observed: Default + Send + Sync;

    /// Makes the writes that need no judgement: the workspace, its variables, Jobs, outputs.
    ///
    /// Changes to `handle.status` are stored after the decision. To store them sooner, call
    /// [`Handle::save`] before a request and [`Handle::save_result`] after one.
    fn sync(
        &self,
        handle: &mut Handle<Self::Object>,
        cache: &mut Self::Cache,
    ) -> impl Future<Output = Result<Self::Observed, Error>> + Send;

    /// Reports the state and the runs. It only reads.
    ///
    /// A server that cannot be reached is not an error, but an [`Observation::unknown`].
    fn observe(
        &self,
        handle: &Handle<Self::Object>,
        cache: &mut Self::Cache,
        observed: &mut Self::Observed,
    ) -> impl Future<Output = Result<Observation, Error>> + Send;

    /// Reads the details of the plan that `run` has made. It is called only if a policy needs them,
    /// and `with_plan` is false if only reports are needed.
    fn plan_details(
        &self,
        handle: &Handle<Self::Object>,
        cache: &mut Self::Cache,
        observed: &Self::Observed,
        run: &ObservedRun,
        with_plan: bool,
    ) -> impl Future<Output = Result<PackedDetails, Unavailable>> + Send;

    /// Fills in the status fields that depend on what was observed and decided.
    fn report(&self, _handle: &mut Handle<Self::Object>, _observed: &Self::Observed) {}

    /// Carries out an effect, whose intent is already stored. Another reconcile follows.
    ///
    /// [`Effect::Release`] must succeed when nothing could be observed, and `observed` is then the
    /// default. If it fails, the finalizer stays for now.
    fn act(
        &self,
        handle: &mut Handle<Self::Object>,
        cache: &mut Self::Cache,
        observed: &Self::Observed,
        effect: &Effect,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

//! Watches one kind and folds its changes into a value, which avoids listing it repeatedly.

use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, watcher as watch};
use kube::{Api, ResourceExt};
use runwarden_tests::{Json, World, block_on, eventually_within};
use tokio::task::AbortHandle;

use super::PATIENCE;

/// What is known of the tenant's objects of one kind.
pub struct Tally<T> {
    value: Arc<Mutex<T>>,
    watch: AbortHandle,
}

/// A value that follows objects.
pub trait Fold: Default + Send + 'static {
    /// The group, version and kind.
    const OF: [&str; 3];

    /// Takes in an object's latest form, or `None` once it is gone.
    fn notice(&mut self, name: String, object: Option<Json>);
}

impl<T: Fold> Tally<T> {
    /// Follows the objects until it is dropped.
    pub fn start(world: &World) -> Self {
        let [group, version, kind] = T::OF;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: Api<DynamicObject> =
            Api::namespaced_with(world.cluster.client(), world.tenant.name(), &resource);
        let value = Arc::<Mutex<T>>::default();
        let shared = Arc::clone(&value);
        let events = watch(api, watcher::Config::default()).default_backoff();
        let following = events.for_each(move |event| {
            let mut value = shared.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    value.notice(object.name_any(), Some(Json(object.data)));
                }
                Ok(Event::Delete(object)) => {
                    value.notice(object.name_any(), None);
                }
                Ok(Event::Init | Event::InitDone) => {}
                Err(error) => eprintln!("the watch on {kind} starts again: {error}"),
            }
            async {}
        });
        let watch = block_on(async { tokio::spawn(following).abort_handle() });
        Self { value, watch }
    }

    pub fn with<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.value.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits until `missing` counts nothing.
    #[track_caller]
    pub fn wait(&self, what: &str, missing: impl Fn(&T) -> usize) {
        eventually_within(PATIENCE, what, || match self.with(|value| missing(value)) {
            0 => Ok(()),
            count => Err(format!("{count} to go")),
        });
    }
}

impl<T> Drop for Tally<T> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

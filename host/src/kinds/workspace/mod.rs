//! The backend for `Workspace`: HCP Terraform and Terraform Enterprise.
//!
//! | Part | Job |
//! |---|---|
//! | `client`, `remote` | requests within a token's budget, and what their replies mean |
//! | `poller`, `session` | one poller for each token and organization |
//! | `link`, `identity`, `absence` | which workspace is the object's, and whether it is really gone |
//! | `owners` | which of several objects has a workspace |
//! | `settings`, `inputs`, `sync` | making the workspace match its spec |
//! | `observe`, `runs`, `state`, `details` | the observation |
//! | `mirror`, `served` | the status fields and annotations that come of it |
//! | `secrets` | what must not be shown of a run |
//! | `outputs` | the state's outputs, published |
//! | `act`, `source` | the lifecycle's effects, and the code that a run is given |

mod absence;
mod act;
pub mod client;
mod details;
mod foreign_flags;
mod identity;
pub mod inputs;
mod link;
mod mirror;
mod observe;
mod options;
mod outputs;
mod owners;
mod poller;
pub mod remote;
mod runs;
mod secrets;
mod served;
mod session;
mod settings;
mod source;
mod state;
mod sync;
mod trouble;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kube::api::ObjectMeta;

use self::observe::{Notes, Sight};
pub use self::options::Options;
use self::owners::Owners;
use self::session::Sessions;
use super::Backend;
use crate::api::workspace::annotations::{PAUSED, TAKE_OVER};
use crate::api::workspace::{LEGACY_FINALIZER, Workspace};
use crate::cluster::{self, Cluster, Handle, Key};
use crate::lifecycle::{Bounds, Effect, Failure, Observation};
use crate::mutex::lock;

/// Serves Workspaces against one server.
pub struct Hcp {
    options: Options,
    bounds: Bounds,
    sessions: Sessions,
    owners: Owners,
    /// With the UID of the object that they are about: a name can be used again.
    notes: Mutex<BTreeMap<Key, (String, SharedNotes)>>,
}

type SharedNotes = Arc<tokio::sync::Mutex<Notes>>;

impl Hcp {
    /// Checks the options. Nothing is sent until an object is observed.
    pub fn new(options: &Options, bounds: Bounds, cluster: Arc<Cluster>) -> anyhow::Result<Self> {
        options.foreign.warn();
        Ok(Self {
            sessions: Sessions::new(
                options.server()?,
                options.poll_interval,
                options.workspace_sync_period,
            ),
            owners: Owners::new(cluster),
            options: options.clone(),
            bounds,
            notes: Mutex::default(),
        })
    }

    fn notes(&self, handle: &Handle<Workspace>) -> SharedNotes {
        let mut all = lock(&self.notes);
        let (uid, notes) = all.entry(handle.key.clone()).or_default();
        if uid != handle.uid() {
            (*uid, *notes) = (handle.uid().to_owned(), Arc::default());
        }
        Arc::clone(notes)
    }
}

impl Backend for Hcp {
    type Object = Workspace;
    type Sight = Option<Sight>;

    fn serves(&self, object: &ObjectMeta) -> bool {
        let is_set = |key| {
            object
                .annotations
                .as_ref()
                .and_then(|all| all.get(key))
                .is_some_and(|value| value == "true")
        };
        let legacy = object
            .finalizers
            .iter()
            .flatten()
            .any(|held| held == LEGACY_FINALIZER);
        !legacy
            && if is_set(PAUSED) {
                is_set(TAKE_OVER)
            } else {
                !self.options.beside_hcp_operator
            }
    }

    async fn follow(&self) {
        self.owners.follow().await;
    }

    async fn observe(
        &self,
        handle: &mut Handle<Workspace>,
    ) -> Result<(Observation, Self::Sight), cluster::Error> {
        let notes = self.notes(handle);
        observe::observe(self, handle, &mut *notes.lock().await).await
    }

    fn report(&self, handle: &mut Handle<Workspace>, sight: &Self::Sight) {
        if let Some(sight) = sight {
            let deleting = handle.is_deleting();
            mirror::runs(&mut handle.status, sight, deleting);
        }
    }

    async fn act(
        &self,
        handle: &mut Handle<Workspace>,
        sight: &Self::Sight,
        effect: &Effect,
    ) -> Result<(), Failure> {
        let notes = self.notes(handle);
        act::act(handle, &mut *notes.lock().await, sight.as_ref(), effect).await
    }

    fn forget(&self, key: &Key) {
        lock(&self.notes).remove(key);
    }
}

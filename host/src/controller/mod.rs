//! Reconciles objects of any kind: the workers, requeues, live policies and leadership.
//!
//! A kind implements [`Reconciler`]. A kind with runs also implements [`Executor`], and hands each
//! reconcile to [`run_lifecycle`]. Any other implements [`Synchronizer`], and calls [`run_sync`].
//!
//! | Watched | As | Requeues |
//! |---|---|---|
//! | the objects of each kind | metadata | the object, unless only its status changed |
//! | policy ConfigMaps | whole | the objects that are asking policies anything, and all when the platform's guards change |
//! | Secrets, ConfigMaps, Namespaces | metadata | the objects that have read them |
//! | Approvals | whole | the object that each names |

mod admission;
mod approvals;
mod artifact_store;
mod artifacts;
mod compilers;
mod details;
mod events;
mod executor;
mod fleet;
mod host;
mod leadership;
mod loader;
mod objects;
mod policies;
mod reconciler;
mod reporter;
mod synchronizer;
pub mod workers;

pub use approvals::Approvals;
pub use artifact_store::ArtifactStore;
pub use artifacts::Artifacts;
pub use details::Details;
pub use events::set_status;
pub use executor::Executor;
pub use host::run_lifecycle;
pub use leadership::Leadership;
pub use loader::Loader;
pub use objects::{AnyController, Controller};
pub use reconciler::{Reconciled, Reconciler, Shared};
pub use synchronizer::{Retries, Synchronizer, run_sync};

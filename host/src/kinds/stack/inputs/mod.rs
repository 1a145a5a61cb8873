//! What a run is made from: the source, the variables and the environment.

mod checkout;
mod credentials;
mod flux;
pub mod kept;
mod listings;
mod poller;
mod reader;
mod repositories;
mod resolve;
mod source;
mod variables;

pub use flux::FluxWatches;
pub use listings::{Listings, Lookup, PATIENCE};
pub use poller::{NextJob, PollCache, Poller};
pub use repositories::Repositories;
pub use resolve::{Resolved, backend, resolve, resolve_preview};

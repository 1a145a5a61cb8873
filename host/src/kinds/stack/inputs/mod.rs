//! What a run is made from: the source, the variables and the environment.

pub mod kept;
mod poller;
mod reader;
mod resolve;
mod source;
mod variables;

pub use poller::{NextJob, Poll, Poller};
pub use resolve::{Resolved, backend, resolve};

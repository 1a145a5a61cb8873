//! The layers between a client and the routes: sockets, rate limits, faults and the request log.

mod faults;
mod limits;
mod log;
mod server;

use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use jiff::Timestamp;

pub use faults::{Fault, Injected};
pub use log::{Request, Traffic};
pub use server::Server;

use super::model::World;
use crate::sync::lock;

/// The state that the server and the handle share.
pub struct Shared {
    state: Mutex<State>,
    started: (Instant, Timestamp),
}

pub struct State {
    pub world: World,
    pub faults: faults::Faults,
    pub log: log::Log,
    limiter: limits::Limiter,
}

impl Shared {
    fn new(world: World) -> Self {
        let started = (Instant::now(), world.now);
        let state = State {
            world,
            faults: Default::default(),
            log: Default::default(),
            limiter: Default::default(),
        };
        Self {
            state: Mutex::new(state),
            started,
        }
    }

    /// Locks the state, after playing the events that have come due.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state
            .world
            .advance_to(self.started.1 + self.started.0.elapsed());
        state
    }
}

//! Admits calls to the instance pool, and advances the timeout clock while any call runs.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::{Condvar, Mutex};
use wasmtime::Engine;

/// How many calls run at once. The pool has as many slots, so it never runs out.
pub const SLOTS: u32 = 32;
const TICK: Duration = Duration::from_millis(50);

/// Owns the thread that advances the engine's epoch. The thread sleeps while nothing runs.
pub struct Watchdog(Arc<Shared>);

/// The right to run one call.
pub struct Permit<'a>(&'a Shared);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    slot_freed: Condvar,
    work_began: Condvar,
}

#[derive(Default)]
struct State {
    running: u32,
    queued: u32,
    asleep: bool,
    closed: bool,
}

impl Watchdog {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let watchdog = Self(shared.clone());
        let thread = thread::Builder::new().name("policy-watchdog".into());
        thread.spawn(move || {
            while shared.await_work() {
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(watchdog)
    }

    /// The number of epochs that last at least `timeout`, even if the call starts just before a
    /// tick.
    pub fn epochs(timeout: Duration) -> u64 {
        let ticks = timeout.as_nanos().div_ceil(TICK.as_nanos());
        u64::from(u32::try_from(ticks).unwrap_or(u32::MAX)) + 1
    }

    /// Waits for a free slot.
    pub fn admit(&self) -> Permit<'_> {
        let mut state = self.0.state.lock();
        state.queued += 1;
        (self.0.slot_freed).wait_while(&mut state, |state| state.running == SLOTS);
        state.queued -= 1;
        state.running += 1;
        // Notifying is a system call, so skip it when the thread is already awake.
        if std::mem::take(&mut state.asleep) {
            self.0.work_began.notify_one();
        }
        Permit(&self.0)
    }

    #[cfg(test)]
    pub fn is_asleep(&self) -> bool {
        self.0.state.lock().asleep
    }
}

impl Shared {
    /// Blocks until a call has begun. Returns `false` once the sandbox has been dropped.
    fn await_work(&self) -> bool {
        let mut state = self.state.lock();
        state.asleep = state.running == 0;
        (self.work_began).wait_while(&mut state, |s| s.asleep && !s.closed);
        !state.closed
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.work_began.notify_one();
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.running -= 1;
        if state.queued > 0 {
            self.0.slot_freed.notify_one();
        }
    }
}

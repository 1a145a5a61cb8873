//! Waiting for something to happen.

use std::time::{Duration, Instant};

/// Generous, because test machines are loaded.
const PATIENCE: Duration = Duration::from_mins(2);

/// Blocks until `look` finds something, or gives up with `None`.
pub fn wait<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = look();
        if found.is_some() || started.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

//! Locks that outlast a failed test.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a test failed while holding it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

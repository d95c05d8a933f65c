//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No state here is left invalid by a panic, and one thread's must not stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

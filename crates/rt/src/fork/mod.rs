//! State that survives `fork`.
//!
//! A child has only the thread that forked, so whatever the others held stays held for ever: a
//! `Mutex`, or a `OnceLock` in mid-initialisation. Shared state takes one of three forms instead:
//!
//! | Type | In the child |
//! |---|---|
//! | [`Lock`] | The parent's data, whole: `fork` waits for critical sections to end. |
//! | [`OnceCell`] | The parent's value, or empty if that was not finished. |
//! | [`PerProcess`] | A fresh value. Ordinary locks, threads and pipes belong in one of these. |

#![allow(unsafe_code)]

mod cell;
mod lock;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use cell::{OnceCell, PerProcess};
pub use lock::Lock;

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// The number of forks between the process that loaded hotloop and this one.
#[inline]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Runs when the library is loaded. Registering on first use would race with a `fork` already under
/// way on another thread, which would then skip the handlers.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER_ON_LOAD: extern "C" fn() = register;

extern "C" fn register() {
    // SAFETY: the handlers take no arguments and do not unwind, and the one for the child uses
    // only atomics, thread-local integers, system calls, and `malloc`, which libc has readied.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

extern "C" fn before() {
    lock::enter();
}

extern "C" fn in_parent() {
    lock::leave();
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    crate::threads::forget_default();
    crate::interrupt::take();
    crate::pool::after_fork();
    crate::perf_map::after_fork();
    lock::leave();
}

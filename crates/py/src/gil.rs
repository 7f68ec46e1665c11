//! When compiled code holds the GIL, and how Ctrl-C reaches code that does not.
//!
//! | The call | Its policy |
//! |---|---|
//! | A function with `nogil=True` | [`GilPolicy::Released`] |
//! | A kernel or a ufunc, a wait for the optimiser, or a function whose effects no other thread could see | [`GilPolicy::ReleasedWhenLong`] |
//! | Any other function | [`GilPolicy::Kept`] |
//!
//! [`Gil::should_stop`] is all that the second row needs: the runtime calls it once a call is
//! expected, or found, to be long. `function::call_guard` carries out the other two. A Cython
//! module needs no policy, since its source says where the GIL is released.

#![allow(unsafe_code)]

use std::ptr;

use hotloop_driver::function::Effects;
use hotloop_rt::sharing::{self, CallerState};
use hotloop_rt::system::{self, interrupt};
use pyo3::ffi;
use pyo3::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum GilPolicy {
    /// The GIL is released before the call starts.
    Released,
    /// A short call keeps the GIL, since taking it back could cost more than the call.
    ReleasedWhenLong,
    /// The GIL is lent only to a thread that cannot go on without it.
    Kept,
}

impl GilPolicy {
    #[inline(always)]
    pub fn of_function(effects: &Effects, nogil: bool) -> Self {
        // Where there is no GIL, a thread that stays attached only holds up the garbage collector.
        let keeps = if cfg!(Py_GIL_DISABLED) {
            guards_containers(effects, nogil)
        } else {
            effects.needs_gil()
        };
        match (nogil, keeps) {
            (true, _) => Self::Released,
            (false, true) => Self::Kept,
            (false, false) => Self::ReleasedWhenLong,
        }
    }
}

/// Whether a call must exclude others that take typed containers or shared structs.
#[inline]
pub fn guards_containers(effects: &Effects, nogil: bool) -> bool {
    if nogil { effects.has_containers_at_risk() } else { !effects.containers.is_empty() }
}

/// Whether this thread holds the GIL. `PyGILState_Check` cannot tell: it always says yes once a
/// subinterpreter has existed.
pub fn is_held() -> bool {
    // SAFETY: any thread may make these calls.
    unsafe {
        let current = ffi::compat::PyThreadState_GetUnchecked();
        !current.is_null() && current == ffi::PyGILState_GetThisThreadState()
    }
}

/// Tells PyO3 that the GIL is held, which it does not know in a call that comes straight from C.
/// Until it knows, it only queues the release of a `Py` or a `PyErr` that is dropped.
pub fn attached<R>(_py: Python<'_>, action: impl FnOnce(Python<'_>) -> R) -> R {
    reattached(action)
}

/// Runs `action` with the GIL, from Rust code that Python has called on this thread and that may
/// have released it since. `Python::attach` would panic while the interpreter shuts down, though
/// destructors still run then.
pub fn reattached<R>(action: impl FnOnce(Python<'_>) -> R) -> R {
    // SAFETY: only Python loads this library, so the interpreter has been initialised. It cannot
    // finish shutting down under the thread that shuts it down, and it stops any other here.
    unsafe { Python::attach_unchecked(action) }
}

/// The GIL, which is released once a call turns out long, and taken again when this is dropped.
pub struct Gil<'py> {
    py: Python<'py>,
    released: *mut ffi::PyThreadState,
}

impl<'py> Gil<'py> {
    #[inline]
    pub fn new(py: Python<'py>) -> Self {
        Self { py, released: ptr::null_mut() }
    }

    /// Releases the GIL, and returns whether a signal handler has raised an exception. In that case
    /// the GIL is held again, unless workers are still running for the call and may need it.
    ///
    /// After the first call the GIL is touched only when SIGINT has come. Python's handler then
    /// runs, and the work goes on if that does not raise.
    pub fn should_stop(&mut self) -> bool {
        if !self.released.is_null() {
            let is_signalled = interrupt::flag().load(std::sync::atomic::Ordering::Relaxed);
            // Python runs its handlers on the main thread, so others leave the flag for that one.
            if !(is_signalled && system::is_main_thread() && interrupt::take()) {
                return false;
            }
            self.take();
        }
        // Armed first, so that a signal is either seen by Python now or by the flag later.
        interrupt::arm();
        let has_raised = self.run_signal_handlers();
        if !has_raised {
            self.release();
        }
        has_raised
    }

    /// Takes the GIL, and returns whether a handler has raised.
    pub fn run_signal_handlers(&mut self) -> bool {
        self.take();
        // SAFETY: this thread holds the GIL.
        let has_raised = unsafe { ffi::PyErr_CheckSignals() } != 0;
        // The call ends only when its workers have, and they may be waiting for the GIL.
        if has_raised && sharing::caller_state() != CallerState::Alone {
            self.release();
        }
        has_raised
    }

    pub fn is_released(&self) -> bool {
        !self.released.is_null()
    }

    /// Releases it without watching for signals, for calls that nothing could interrupt.
    #[inline]
    pub fn release(&mut self) {
        if self.released.is_null() {
            // SAFETY: this thread holds the GIL, and touches no object until it has taken it again.
            self.released = unsafe { ffi::PyEval_SaveThread() };
        }
    }

    #[inline]
    pub fn take(&mut self) -> Python<'py> {
        if !self.released.is_null() {
            // SAFETY: the state is the one that this thread saved.
            unsafe { ffi::PyEval_RestoreThread(std::mem::take(&mut self.released)) };
        }
        self.py
    }
}

impl Drop for Gil<'_> {
    #[inline]
    fn drop(&mut self) {
        self.take();
    }
}

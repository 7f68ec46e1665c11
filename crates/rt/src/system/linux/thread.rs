//! Starting background threads that stay out of the host program's way.
//!
//! These are plain pthreads: starting a `std::thread` takes locks inside the standard library that
//! a `fork` can leave held.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::affinity::{self, CpuSet};

/// Raised by an instruction of the thread itself. Blocking these would bypass crash reporters.
const SYNCHRONOUS_SIGNALS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

type Body = Box<dyn FnOnce() + Send>;

/// A running thread. It is never joined or detached, so its handle stays valid.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Starts `body` with asynchronous signals blocked, or returns `None` if the system refuses.
    pub fn spawn(name: &CStr, stack_bytes: usize, body: Body) -> Option<Self> {
        let body = Box::into_raw(Box::new(body));
        let mut attributes = MaybeUninit::uninit();
        let mut handle = 0;
        // SAFETY: `attributes` is initialised before use and destroyed once. `start` takes over
        // `body`, which is the type that it expects.
        let status = with_signals_blocked(|| unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_bytes);
            let status = libc::pthread_create(&mut handle, attributes.as_ptr(), start, body.cast());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            status
        });
        if status != 0 {
            // SAFETY: no thread started, so the box is still ours.
            drop(unsafe { Box::from_raw(body) });
            return None;
        }
        // SAFETY: the handle is valid, and the name ends in a NUL.
        unsafe { libc::pthread_setname_np(handle, name.as_ptr()) };
        Some(Self(handle))
    }

    /// Keeps the thread on `cpus`. If the system refuses, the thread stays where it is.
    pub fn confine(&self, cpus: &CpuSet) {
        // SAFETY: the handle is valid, and the size is that of the mask.
        unsafe { libc::pthread_setaffinity_np(self.0, size_of::<CpuSet>(), cpus.as_ptr()) };
    }
}

/// The nanoseconds for which the calling thread has run.
pub fn cpu_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// In a child forked from a background thread: takes the parent process's CPUs, and every signal.
pub fn become_main() {
    if let Some(cpus) = affinity::of_process(std::os::unix::process::parent_id()) {
        // SAFETY: the size is that of the mask.
        unsafe { libc::sched_setaffinity(0, size_of::<CpuSet>(), cpus.as_ptr()) };
    }
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}

extern "C" fn start(body: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` passes a leaked `Box<Body>` and does not touch it again.
    let body = unsafe { Box::from_raw(body.cast::<Body>()) };
    body();
    ptr::null_mut()
}

/// A new thread inherits its creator's mask, so blocking here leaves no moment at which it could
/// take a signal meant for the host program.
fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `blocked`, and `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in SYNCHRONOUS_SIGNALS {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let result = action();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}

/// Whether this is the thread that started the process, or that forked it.
pub fn is_main_thread() -> bool {
    // SAFETY: neither call has arguments or can fail.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() }
}

//! `cython.pymutex`: a lock in one word, which is free while that is zero.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::gil::{release_gil_if_held, restore_gil_if_held};

const FREE: u32 = 0;
const HELD: u32 = 1;
/// It is held, and a thread may be waiting for it.
const CONTENDED: u32 = 2;

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    let (operation, forever) = (operation | libc::FUTEX_PRIVATE_FLAG, std::ptr::null::<()>());
    // SAFETY: waiting and waking only read the word, which is alive.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, forever) };
}

/// A thread that must wait lets go of the GIL meanwhile, since the holder may need it.
pub extern "C" fn lock_mutex(word: &AtomicU32) {
    if word.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok() {
        return;
    }
    // SAFETY: nothing of Python's is used until the state is restored.
    unsafe {
        let state = release_gil_if_held();
        while word.swap(CONTENDED, Acquire) != FREE {
            futex(word, libc::FUTEX_WAIT, CONTENDED);
        }
        restore_gil_if_held(state);
    }
}

pub extern "C" fn unlock_mutex(word: &AtomicU32) {
    if word.swap(FREE, Release) == CONTENDED {
        futex(word, libc::FUTEX_WAKE, 1);
    }
}

pub extern "C" fn is_mutex_locked(word: &AtomicU32) -> i32 {
    (word.load(Relaxed) != FREE).into()
}

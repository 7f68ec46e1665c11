//! What compiled Python functions call besides the heap: each thread's state, and the interpreter.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};

use crate::fork;

pub const THREAD_STATE_WORDS: usize = 2048;

/// The words of a thread's state that start out random.
const SEED_WORDS: usize = 4;

thread_local! {
    /// The words, and the generation of the process that they were seeded in.
    static STATE: RefCell<(Vec<u64>, Option<u32>)> = const { RefCell::new((Vec::new(), None)) };
}

/// Words that belong to this thread, for its random numbers. At first, and again in a forked child,
/// the first four are random and the rest are zero.
pub extern "C" fn thread_state() -> *mut u64 {
    STATE.with_borrow_mut(|(words, seeded_in)| {
        if *seeded_in != Some(fork::generation()) {
            seed(words);
            *seeded_in = Some(fork::generation());
        }
        words.as_mut_ptr()
    })
}

#[cold]
fn seed(words: &mut Vec<u64>) {
    words.clear();
    words.resize(THREAD_STATE_WORDS, 0);
    // The hasher's keys come from the system, but a child inherits them.
    let (keys, process) = (RandomState::new(), (std::process::id(), std::time::Instant::now()));
    for (position, word) in words[..SEED_WORDS].iter_mut().enumerate() {
        *word = keys.hash_one((position, process));
    }
}

/// What the host's record of a call back into the interpreter starts with.
pub type Callback = unsafe extern "C" fn(record: *const c_void, words: *mut u64) -> bool;

/// # Safety
/// `record` starts with a [`Callback`], and `words` are what that expects.
pub unsafe extern "C" fn call_python(
    _context: *mut c_void,
    record: *const Callback,
    words: *mut u64,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (*record)(record.cast(), words) }
}

//! What compiled Python functions call besides the heap: each thread's state, the locks of shared
//! random generators, and the interpreter.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::abi::Context;
use crate::fork::{self, PerProcess};
use crate::{parallel, pool};

pub const THREAD_STATE_WORDS: usize = 2048;

/// The words of a thread's state that start out random.
const SEED_WORDS: usize = 4;

thread_local! {
    /// The words, and the generation of the process that they were seeded in.
    static STATE: RefCell<(Vec<u64>, Option<u32>)> = const { RefCell::new((Vec::new(), None)) };
}

/// A sort in NumPy's `PyArray_ArrFuncs`. Those of numbers ignore the array, and cannot fail.
type Sort = unsafe extern "C" fn(data: *mut u8, length: isize, array: *mut u8) -> i32;

/// # Safety
/// `function` is a [`Sort`] of numbers, and `data` has `length` of them, aligned.
pub unsafe extern "C" fn sort(data: *mut u8, length: i64, function: *mut u8) {
    // SAFETY: The caller vouches for the function and for its arguments.
    unsafe {
        std::mem::transmute::<*mut u8, Sort>(function)(data, length as isize, std::ptr::null_mut())
    };
}

/// Only the arguments of its calls matter, which the inspector of parallel loops reads.
pub extern "C" fn describe_access(_: i64, _: i64, _: i64, _: i64, _: i64, _: i64) {}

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

/// A lock on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct SpinLock(AtomicBool);

const LOCK_BITS: u32 = 10;

struct SpinLocks(Vec<SpinLock>);

impl Default for SpinLocks {
    fn default() -> Self {
        Self((0..1 << LOCK_BITS).map(|_| SpinLock::default()).collect())
    }
}

/// The lock for the generator whose state lies at `address`, if a parallel loop may be sharing it.
/// Generators that collide only wait for each other.
fn generator_lock(address: u64) -> Option<&'static AtomicBool> {
    static LOCKS: PerProcess<SpinLocks> = PerProcess::new();
    let hash = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - LOCK_BITS)) as usize;
    parallel::is_in_loop().then(|| &LOCKS.get().0[hash].0)
}

/// Called before one random number is drawn. A draw never blocks, so a spin lock is enough.
pub extern "C" fn lock_generator(address: u64) {
    let Some(lock) = generator_lock(address) else { return };
    while lock.load(Relaxed) || lock.swap(true, Acquire) {
        std::thread::yield_now();
    }
}

pub extern "C" fn unlock_generator(address: u64) {
    generator_lock(address).into_iter().for_each(|lock| lock.store(false, Release));
}

/// What the host's record of a call back into the interpreter starts with.
pub type Callback = unsafe extern "C" fn(record: *const c_void, words: *mut u64) -> bool;

/// # Safety
/// `record` starts with a [`Callback`], and `words` are what that expects: at least one.
pub unsafe extern "C" fn call_python(
    context: Option<&mut Context>,
    record: *const Callback,
    words: *mut u64,
) -> bool {
    // A worker's polls are many calls apart, and Python runs no signal handler there.
    let is_cancelled = pool::on_worker_thread() && context.is_some_and(Context::should_stop);
    // SAFETY: the caller's promise.
    unsafe {
        if is_cancelled {
            words.write(0);
            return false;
        }
        (*record)(record.cast(), words)
    }
}

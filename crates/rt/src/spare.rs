//! Keeps a few large allocations that have been freed, for the next requests of their size.
//!
//! The C library gives such memory back to the system, and the next array then pays for a page fault
//! and a cleared page every 4 KiB. That takes several times as long as computing most temporaries.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;

/// From this size on, glibc may map and unmap an allocation, or trim its heap after it.
pub const LEAST_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 128 << 20;
const MAX_COUNT: usize = 16;
/// There are this many size classes for each power of two.
const CLASSES: usize = 8;

struct Spare {
    allocation: *mut c_void,
    bytes: usize,
}

// SAFETY: nothing else refers to the allocation.
unsafe impl Send for Spare {}

/// Oldest first. Nobody waits for the lock, so a child that is forked while it is held only goes
/// without spares.
static SPARES: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

/// The size to allocate for a request, so that requests of about one size can take each other's.
pub fn size_class(bytes: usize) -> usize {
    match bytes {
        LEAST_BYTES..=MAX_BYTES => bytes.next_multiple_of((1 << bytes.ilog2()) / CLASSES),
        _ => bytes,
    }
}

/// The allocation of this size class that was freed last, and so is the likeliest to be in cache.
pub fn take(bytes: usize) -> Option<*mut c_void> {
    let mut spares = SPARES.try_lock().ok()?;
    let position = spares.iter().rposition(|spare| spare.bytes == bytes)?;
    Some(spares.remove(position).allocation)
}

/// Keeps an allocation, or frees it.
///
/// # Safety
/// It came from `malloc` or `calloc` with this size, and the caller gives it up.
pub unsafe fn keep(allocation: *mut c_void, bytes: usize) {
    let Some(mut spares) = SPARES.try_lock().ok().filter(|_| bytes <= MAX_BYTES) else {
        // SAFETY: the caller's promise.
        return unsafe { libc::free(allocation) };
    };
    spares.push(Spare { allocation, bytes });
    while spares.len() > MAX_COUNT || spares.iter().map(|it| it.bytes).sum::<usize>() > MAX_BYTES {
        // SAFETY: the list owned it.
        unsafe { libc::free(spares.remove(0).allocation) };
    }
}

/// Frees them all, and says whether there were any.
pub fn free_all() -> bool {
    let Ok(mut spares) = SPARES.try_lock() else { return false };
    // SAFETY: the list owned each.
    spares.drain(..).map(|spare| unsafe { libc::free(spare.allocation) }).count() > 0
}

//! Advice to the kernel about memory.

#![allow(unsafe_code)]

use std::ffi::c_void;

pub fn page_bytes() -> usize {
    // SAFETY: this only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Asks for transparent huge pages. The kernel is free to refuse.
///
/// # Safety
/// `allocation` is a live allocation of `bytes`, which is more than a page.
pub unsafe fn advise_huge_pages(allocation: *mut c_void, bytes: usize) {
    let skipped = allocation.align_offset(page_bytes());
    // SAFETY: the range starts inside the allocation, and the advice changes no contents.
    unsafe { libc::madvise(allocation.add(skipped), bytes - skipped, libc::MADV_HUGEPAGE) };
}
